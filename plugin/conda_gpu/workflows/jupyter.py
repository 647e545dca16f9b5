"""--kernel: add the kernel's package to a request, and register the kernel."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..conda_api.configured_variables import configured_variables
from ..environment import kernels
from ..environment.changes import Changes
from ..environment.kernels import PACKAGE, Kernel
from ..environment.layout import Layout
from ..errors import Alternative, Cause, Refusal
from ..projects.inputs import Inputs
from ..solver.request import entries_of, parse
from . import edits


def with_kernel(inputs: Inputs, installed: Collection[str] = ()) -> Inputs:
    """Ask for the kernel's package unless it is there. Naming it again would drop its version."""
    present = {*installed, *(item.name for item in parse(inputs.request).items)}
    if inputs.project:
        # An entry with a marker may not apply here.
        present.update(entry.name for entry in inputs.project.entries if not entry.marker)
    if PACKAGE in present:
        return inputs
    return replace(inputs, request=edits.with_entries(inputs.request, entries_of([PACKAGE])))


def planned(layout: Layout, changes: Changes) -> Kernel:
    """Choose the kernel's name. Refuse a lock that lacks its package, before anything is installed."""
    if not changes.in_place and not any(package.name == PACKAGE for package in layout.lock.packages):
        raise Refusal(
            Cause.CONFLICT,
            f"--kernel needs {PACKAGE}, which this lock does not hold.",
            [
                Alternative(f"Add {PACKAGE} to the request of `conda gpu-lock`."),
                Alternative("Install the lock without --kernel, then run `conda gpu-install --kernel` on it."),
            ],
        )
    return kernels.choose(layout.prefix, layout.python)


def warnings(kernel: Kernel) -> list[str]:
    if not kernel.taken:
        return []
    return [f"Another Jupyter kernel is named {kernel.taken}, and stays. This one is named {kernel.folder.name}."]


def register(kernel: Kernel, prefix: Path) -> None:
    kernels.register(kernel, configured_variables(prefix))
