"""Turn parsed arguments into what the workflows take."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..conda_api import prefixes, settings
from ..errors import Alternative, Cause, Refusal, request_as_typed
from ..model import Origin
from ..projects.inputs import Inputs, read_inputs
from ..workflows.options import Options
from . import machines
from .console import Terminal


def inputs(args: Namespace) -> Inputs:
    origin = Origin(tuple(args.project_files), tuple(args.templates), _specs(args), tuple(args.pip), args.nvcc)
    origin = replace(origin, extras=tuple(args.extras), groups=tuple(args.dependency_groups))
    return read_inputs(origin, cpu=args.cpu)


def options(args: Namespace) -> Options:
    """Collect the shared options. One that a command lacks has its default."""
    return Options(
        console=Terminal(),
        machines=machines.options(args),
        index_url=args.index_url,
        vendor_index=args.vendor_index,
        allow_unsupported=getattr(args, "allow_unsupported", False),
        self_test=not getattr(args, "no_check", False),
        kernel=getattr(args, "kernel", False),
    )


def prefix(args: Namespace, inputs: Inputs) -> Path:
    """Return the environment that the command is about. A project file's `name:` stands in for -n."""
    if not (args.name or args.prefix):
        if not (inputs.project and inputs.project.name):
            raise Refusal(Cause.BAD_INPUT, "Name the environment with -n NAME, or its folder with -p PATH.")
        settings.set_arguments(name=inputs.project.name)
    return prefixes.target_prefix()


def _specs(args: Namespace) -> tuple[str, ...]:
    """Return the conda specs, wherever they stand on the command line. Refuse those that may be meant for pip."""
    specs = (*args.gpu_specs, *args.later_specs)
    meant_for_pip = [word for word in args.words_after_pip if word in specs]
    if not any(word in meant_for_pip for word in args.later_specs):
        return specs
    as_wheels = request_as_typed([word for word in specs if word not in meant_for_pip], [*args.pip, *meant_for_pip])
    raise Refusal(
        Cause.BAD_INPUT,
        f"--pip takes one requirement, so it is not clear where to get {', '.join(meant_for_pip)}.",
        [
            Alternative(f"For wheels, repeat --pip: {as_wheels}"),
            Alternative(f"For conda's packages, put them first: {request_as_typed(specs, args.pip)}"),
        ],
    )
