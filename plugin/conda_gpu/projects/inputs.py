"""Read what a command line asks for: its own specs, and the project files that it names."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from conda.base.context import context

from ..catalogue.packages import wheel_name
from ..errors import Cause, Refusal
from ..model import Origin, Request, Source
from ..solver.request import parse
from . import templates
from .files import Project, read_project
from .source_entries import project_entry, typed_entries, typed_pip


@dataclass(frozen=True)
class Inputs:
    #: The command line's own specs and options. They override the project's entries.
    request: Request
    #: What the files of -f and --template say. It becomes part of the request once the machine is known.
    project: Project | None = None
    origin: Origin | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.request.entries or self.request.nvcc or self.project)

    def named_packages(self) -> set[str]:
        """Return the packages that the command line and its files name, as pip would spell them."""
        names = {item.project for item in parse(self.request).items}
        if self.project:
            names.update(wheel_name(each.name) if each.kind == "conda" else each.name for each in self.project.entries)
        return names

    def named_sources(self) -> set[Source]:
        """Return the folders, repositories and archives that the command line and its files name."""
        lines = [each for each in self.project.entries if each.kind == "source"] if self.project else []
        entries = [*self.request.entries, *(project_entry(each, each.text) for each in lines if not each.exported)]
        return {entry.source for entry in entries if entry and entry.source}


def read_inputs(origin: Origin, *, cpu: bool) -> Inputs:
    request = Request(typed_entries(origin.specs, origin.pip), cpu=cpu, nvcc=origin.nvcc)
    pip = typed_pip(request)
    if cpu and origin.nvcc:
        raise Refusal(Cause.CONFLICT, "--cpu installs no CUDA, and --nvcc asks for its compiler.")
    if not (origin.files or origin.templates):
        if origin.extras or origin.groups:
            raise Refusal(Cause.BAD_INPUT, "--extra and --group choose among a project's dependencies. Add -f FOLDER.")
        # The request alone does not show how a source was asked for.
        typed = Origin((), (), request.specs, pip, origin.nvcc)
        return Inputs(request, None, typed if pip != request.pip else None)
    project = read_project([*map(templates.path, origin.templates), *origin.files], origin.extras, origin.groups)
    files = tuple(os.path.normpath(Path(name).absolute()) for name in origin.files)
    names = tuple(name.lower() for name in origin.templates)
    origin = Origin(files, names, request.specs, pip, origin.nvcc, project.digest(), origin.extras, origin.groups)
    if context._argparse_args.get("override_channels"):
        project.drop_channels()
    return Inputs(request, project, origin)
