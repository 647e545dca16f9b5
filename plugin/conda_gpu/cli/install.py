"""conda gpu-install"""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from conda.base.context import context

from ..conda_api import prefixes
from ..errors import Cause, Refusal
from ..projects.inputs import Inputs
from ..workflows import imports
from ..workflows.going_back import go_back
from ..workflows.install import install, lift_guard
from ..workflows.options import Options
from . import arguments, installs, output, revisions


def run(args: Namespace) -> int:
    inputs = arguments.inputs(args)
    prefix = arguments.prefix(args, inputs)
    options = arguments.options(args)
    if args.lift_guard:
        return _lift_guard(prefix, inputs, options)
    if args.gpu_revision is not None or args.list_revisions:
        if not inputs.is_empty or inputs.request.cpu or options.kernel:
            message = "A revision is installed or listed as it is. Give no packages, files, --cpu or --kernel."
            raise Refusal(Cause.BAD_INPUT, message)
        if args.list_revisions:
            return revisions.report(prefixes.existing_prefix())
        return installs.report(go_back(prefix, args.gpu_revision, options))
    return installs.report(imports.after_install(install(prefix, inputs, options), inputs, options))


def _lift_guard(prefix: Path, inputs: Inputs, options: Options) -> int:
    if not inputs.is_empty:
        raise Refusal(Cause.BAD_INPUT, "--lift-guard takes no packages. Install them with conda or pip afterwards.")
    if options.kernel:
        raise Refusal(Cause.BAD_INPUT, "--kernel puts the guard back. Run it first, and --lift-guard afterwards.")
    lift_guard(prefix, options.console)
    if context.dry_run:
        output.say("Dry run: the guard stays.")
    else:
        output.say(f"The guard is lifted. `conda gpu-install {prefixes.as_option(prefix)}` puts it back.")
    return output.result({"success": True, "prefix": str(prefix), "dry_run": bool(context.dry_run)})
