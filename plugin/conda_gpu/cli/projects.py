"""-f and --template: the request that they make, and the name, channels and indexes that their files bring."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from conda.base.context import context

from ..conda_api import settings
from ..conda_api.index import UNREADABLE
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Machine, Origin
from ..planning.request import Request, parse_request
from ..projects import templates
from ..projects.files import Project, read_project
from ..scrubbing import expanded_channel, scrubbed
from ..wheels import WheelIndex
from ..wheels.routing import Routes
from . import indexes, output


def request(args: Namespace) -> Request:
    asked = Origin(tuple(args.project_files), tuple(args.templates), tuple(args.gpu_specs), tuple(args.pip), args.nvcc)
    return request_of(asked, cpu=args.cpu)


def request_of(origin: Origin, *, cpu: bool) -> Request:
    typed = replace(parse_request(origin.specs, origin.pip, cpu=cpu), nvcc=origin.nvcc)
    if cpu and origin.nvcc:
        raise Refusal(Cause.CONFLICT, "--cpu installs no CUDA, and --nvcc asks for its compiler.")
    if not (origin.files or origin.templates):
        return typed
    project = read_project([*map(templates.path, origin.templates), *origin.files])
    files = tuple(os.path.normpath(Path(name).absolute()) for name in origin.files)
    names = tuple(name.lower() for name in origin.templates)
    origin = Origin(files, names, typed.specs, typed.pip, origin.nvcc, project.digest())
    if context._argparse_args.get("override_channels"):
        project.drop_channels()
    return replace(typed, project=project, origin=origin)


def name_environment(args: Namespace, request: Request) -> None:
    """A file's `name:` stands in for -n."""
    if request.project and request.project.name and not (args.name or args.prefix):
        args.name = request.project.name
        settings.as_if_typed(name=args.name)


def check_templates(request: Request, machines: Sequence[Machine]) -> None:
    for name in request.origin.templates if request.origin and not request.cpu else ():
        for machine in machines:
            if refusal := templates.refusal(name, machine.platform):
                raise refusal


@contextmanager
def sources(args: Namespace, request: Request, locks: Sequence[Lock] = ()) -> Iterator[WheelIndex]:
    """Adds the files' channels to conda's, and gives the wheel index with theirs in it."""
    # gpu-lock and gpu-create start from a request or a lock. The other commands change the environment of `locks`.
    changing = bool(locks) and "lock_output" not in args and "lockfile" not in args
    routes = indexes.kept_routes(locks[0], request, typed=bool(args.index_url)) if changing else Routes()
    with ExitStack() as stack:
        index = stack.enter_context(indexes.wheel_index(args, locks, routes))
        if request.project:
            _add_channels(request.project)
            extended = indexes.with_those_of(request.project, index, typed=bool(args.index_url), show=_show)
            index = stack.enter_context(extended)
        try:
            yield index
        except Refusal as refusal:
            _add_advice(refusal, request.project, routes)
            raise


def _add_advice(refusal: Refusal, project: Project | None, routes: Routes) -> None:
    if project:
        indexes.add_advice(refusal, project)
    if project and project.channels and refusal.message.startswith(UNREADABLE):
        note = "The files name channels. --override-channels -c conda-forge does without them."
        refusal.alternatives += (Alternative(note),)
    words = set(re.findall(r"\w[\w-]*", refusal.message.lower()))
    for name in sorted(routes.held & words):
        note = f"{name} came from a source that a project names. Give that file with -f, or name {name} and add -i."
        refusal.alternatives += (Alternative(note),)


def _add_channels(project: Project) -> None:
    named = [expanded_channel(channel) for channel in project.channels if channel.lower() != "nodefaults"]
    if project.channels:
        settings.add_channels(named, alone=len(named) < len(project.channels))


def _show(line: str) -> None:
    output.say(line)
    if context.json:
        print(scrubbed(line), file=sys.stderr, flush=True)
