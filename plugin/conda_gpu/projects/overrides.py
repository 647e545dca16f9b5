"""For a project that cannot be solved: the lines at fault, and the smallest override of them that works."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ..catalogue.frameworks import Build, Framework
from ..catalogue.ranges import order
from ..conflicts import UNSUPPORTED, Conflict
from ..errors import Alternative, Cause, Refusal, as_typed
from ..explain.alternatives import summary
from ..model import Request
from ..solver.problem import Outcome
from ..solver.request import entries_of, parse
from ..solver.screening import combinations
from .context import Context, item_of
from .relax import Edit, ProjectOutcome
from .steering import solve_with_code

#: How many sets of releases are planned in search of one that works.
MAX_TRIES = 4
#: How many changed entries an alternative names.
_SHOWN = 8


def lines_at_fault(failed: ProjectOutcome, conflict: Conflict) -> list[str]:
    """Say where the files ask for what a conflict is about."""
    active = [each for each in failed.choices if each.current.text]
    blamed = [each for each in active if each.name in conflict.packages]
    if not conflict.packages:
        blamed = [each for each in active if each.part == "build"]
    lines = [f"{each.entry.name} is asked for in {each.entry.place}." for each in blamed[:3]]
    for limit in failed.context.limits:
        is_of_stack = item_of(limit.package).role != "other"
        is_blamed = limit in failed.context.narrowing and limit.package in conflict.packages
        if is_blamed or (is_of_stack and not conflict.packages):
            lines.append(f"{limit.why}.")
    return list(dict.fromkeys(lines))


def other_card(failed: ProjectOutcome, conflict: Conflict) -> list[Alternative]:
    """Advise an older card, where it is the code that needs a release from before this one."""
    if conflict.cause is Cause.CARD_TOO_NEW and any(item_of(each.package).framework for each in failed.context.limits):
        return [Alternative("To run the code as it is, use a card of its time. --gpu NAME plans for one.")]
    return []


def nearest_override(context: Context, failed: ProjectOutcome, edit: Edit) -> list[Alternative]:
    """Find specs for the command line with which the project solves. `context` is the one that it was solved from."""
    typed = context.command_line.source
    try:
        for specs in islice(_overrides(context, failed.outcome), MAX_TRIES):
            request = parse(replace(typed, entries=entries_of(specs, typed.pip)))
            problem = replace(context.problem, request=request, explain_failures=False)
            solved = solve_with_code(replace(context, problem=problem), edit)
            if solution := solved.outcome.solution:
                note = f"Add {as_typed(specs)} to the command, which gives {summary(solution)}."
                return [Alternative(note + _also_changed(solved) + _code_to_change(solved), specs)]
    except Refusal:  # The index failed while we were only looking for advice.
        pass
    return []


def _also_changed(solved: ProjectOutcome) -> str:
    names = list(dict.fromkeys(each.entry.name for each in solved.choices if each.current.unpinned))
    if not names:
        return ""
    more = " and more" if len(names) > _SHOWN else ""
    return f" It also changes {', '.join(names[:_SHOWN])}{more}."


def _code_to_change(solved: ProjectOutcome) -> str:
    return f" The code must then be changed: {solved.unmet[0].why}." if solved.unmet else ""


def _overrides(context: Context, failed: Outcome) -> Iterator[tuple[str, ...]]:
    """Yield command lines to try. Naming a framework frees the files' other pins, so its own version comes first."""
    request, command_line = failed.problem.request, context.command_line
    kept = [item.text for item in command_line.of("other") if item.spec]
    kept += [item.key for item in command_line.of("companion") if item.spec]
    companions = entries_of(item.key for item in request.of("companion"))
    unpinned = replace(failed.problem, request=parse(Request(companions, cpu=request.cpu), request.frameworks))
    seen = {tuple(sorted(command_line.source.specs))}
    for combination in combinations(unpinned, _starting_versions(failed), []):
        builds = [candidate.build for candidate in combination]
        specs = [_spec(build, request.about(build.framework).versions("framework")) for build in builds]
        key = tuple(sorted([*specs, *kept]))
        if specs and key not in seen:
            seen.add(key)
            yield (*specs, *kept)


def _starting_versions(failed: Outcome) -> dict[Framework, str]:
    """Return each framework's pinned version. One with no pin starts where its companions and Python put it."""
    versions = failed.problem.request.lowest_versions()
    unfit = [build for conflict in failed.conflicts if conflict.cause in UNSUPPORTED for build in conflict.builds]
    for build in sorted(unfit, key=lambda build: order(build.version), reverse=True):
        versions.setdefault(build.framework, build.version)
    return versions


def _spec(build: Build, wanted: str) -> str:
    """Name a build's release, or its very version if that is the one that was pinned."""
    is_pinned = wanted.removeprefix("==").removesuffix(".*") == build.version
    return f"{build.framework.name}={build.version if is_pinned else build.release.series}"
