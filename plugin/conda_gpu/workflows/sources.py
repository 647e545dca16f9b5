"""Open the channels and the wheel indexes of a command, with those that its project files name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from conda.base.context import context

from ..builder.reader import SourceReader
from ..conda_api import settings
from ..conda_api.index import UNREADABLE
from ..conda_api.other_plugins import run_pre_commands
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Machine
from ..projects import indexes, templates
from ..projects.files import Project
from ..projects.inputs import Inputs
from ..scrubbing import expand_conda_variables
from ..wheels import WheelIndex
from ..wheels.routing import Routes
from .options import Options
from .source_planning import SourcePlanner, may_move


@contextmanager
def planner_for(
    inputs: Inputs, options: Options, locks: Sequence[Lock] = (), *, changes_environment: bool = False
) -> Iterator[SourcePlanner]:
    """Open the sources, and give a planner over them.

    `locks` are those that the command starts from. With `changes_environment`, that is the environment's own lock.
    """
    has_index_option = bool(options.index_url)
    routes = Routes()
    if locks and changes_environment:
        routes = indexes.kept_routes(locks[0], inputs, has_index_option=has_index_option)
    with ExitStack() as stack:
        index: WheelIndex = stack.enter_context(
            indexes.open_index(options.index_url, options.vendor_index, locks, routes)
        )
        if inputs.project:
            _add_channels(inputs.project)
            extended = indexes.with_project_indexes(
                inputs.project, index, has_index_option=has_index_option, show=options.console.notice
            )
            index = stack.enter_context(extended)
        # Other plugins' hooks, such as a check of the terms of service, must see the final channels.
        run_pre_commands("install" if changes_environment else "create", [c for lock in locks for c in lock.channels])
        named = filter(may_move, inputs.named_sources())
        try:
            yield SourcePlanner(
                index,
                options.allow_unsupported,
                options.console.progress,
                reader=SourceReader(index, options.console.progress),
                locks=locks,
                # Locking again keeps a repository at its commit, as it keeps a wheel at its version.
                fresh=frozenset(each for each in named if changes_environment or each.is_local),
                vendor_index=options.vendor_index,
            )
        except Refusal as refusal:
            _add_advice(refusal, inputs.project, routes)
            raise


def check_templates(inputs: Inputs, machines: Sequence[Machine]) -> None:
    """Refuse a template that cannot use the GPU on one of the platforms."""
    if not inputs.origin or inputs.request.cpu:
        return
    for name in inputs.origin.templates:
        for machine in machines:
            if refusal := templates.refusal(name, machine.platform):
                raise refusal


def _add_channels(project: Project) -> None:
    named = [expand_conda_variables(channel) for channel in project.channels if channel.lower() != "nodefaults"]
    if project.channels:
        settings.add_channels(named, alone=len(named) < len(project.channels))


def _add_advice(refusal: Refusal, project: Project | None, routes: Routes) -> None:
    notes = []
    if context.offline and refusal.cause is Cause.NOT_IN_CHANNELS:
        notes.append("Drop --offline: with it, only what was fetched before is known.")
    if project:
        indexes.add_advice(refusal, project)
    if project and project.channels and refusal.message.startswith(UNREADABLE):
        notes.append("The files name channels. --override-channels -c conda-forge does without them.")
    for name in sorted(routes.held.intersection(re.findall(r"\w[\w-]*", refusal.message.lower()))):
        notes.append(
            f"{name} came from a source that a project names. Give that file with -f, or name {name} and add -i."
        )
    refusal.alternatives += tuple(map(Alternative, notes))
