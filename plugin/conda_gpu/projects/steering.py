"""Solve a project within the limits of its code. A limit only narrows what the files and the command line allow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..catalogue import packages
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import ANY, has_no_upper_bound, intersect, overlap, without_labels
from ..conflicts import UNSUPPORTED
from ..errors import Alternative, Cause, Refusal
from ..solver.diagnosis import main_conflict
from ..solver.problem import Solution
from . import limits as rows
from .context import PYTHONS, Context, item_of, versions_of
from .import_limits import ImportLimits
from .limits import Limit, strictest
from .relax import Edit, ProjectOutcome, solve_project

#: How often a plan is made again because its releases turn out to lack something.
MAX_ROUNDS = 4
#: How many packages are freed of their limits in turn, before all are.
MAX_FREED = 3
_SHOWN = 12


def solve_with_code(context: Context, edit: Edit) -> ProjectOutcome:
    _check_something_is_asked(context)
    context = with_known_limits(context)
    solved = _solve_within(context, context.limits, edit)
    imports = None
    if context.project.code:
        targets = [context.problem.target(f"{python}.99") for python in PYTHONS]
        imports = ImportLimits(context.project.code, solved.context.index, targets)
    tried = set(context.limits)
    for rounds_left in range(MAX_ROUNDS, -1, -1):
        if not solved.outcome.solution:
            break
        planned = planned_versions(solved.outcome.solution)
        needed = [*_from_rows(context, planned), *(imports.broken_by(planned) if imports else ())]
        broken = [each for each in needed if each.package in planned and not each.allows(planned[each.package])]
        kept = solved.context.limits
        new = [
            each
            for each in _compatible(context, [*kept, *broken, *_held_frameworks(solved, planned)])
            if each not in tried
        ]
        if not (new and rounds_left):
            return replace(solved, unmet=tuple(strictest(broken)))
        tried.update(new)
        context = replace(context, planned=packages.by_project(solved.outcome.solution.packages))
        solved = _solve_within(context, [*kept, *new], edit, otherwise=solved)
    return solved


def _held_frameworks(solved: ProjectOutcome, planned: Mapping[str, str]) -> Iterator[Limit]:
    """Cap a framework that its CUDA or a companion holds back, so that the project's wheels are of its time too.

    The newest diffusers declares no limit on PyTorch, and cannot be imported with an old one.
    """
    assert solved.outcome.solution
    request = solved.outcome.problem.request
    if not (solved.context.project.code and any(item.entry.dated for item in request.items)):
        return
    for build in solved.outcome.solution.builds:
        framework = build.framework
        own = request.about(framework)
        following = framework.next_release(build.release)
        holding = [item for item in own.of("companion", "cuda") if not has_no_upper_bound(item.versions)]
        if not (following and holding and has_no_upper_bound(own.versions("framework"))):
            continue
        clashes = [each for each in solved.outcome.conflicts if each.cause is Cause.CONFLICT]
        if any(other.release == following for conflict in clashes for other in conflict.builds):
            item = holding[0]
            cause = f"{item.key} {planned.get(item.key, '')}" if item.role == "companion" else item.text
            why = f"the newest that goes with {cause}"
            yield Limit(packages.wheel_name(framework.name), f"<{following.series}", why)


def with_known_limits(context: Context) -> Context:
    """Add the limits that the catalogue alone gives, on Python and on the packages that are asked for by name."""
    named = {"python", *_asked_for(context)}
    known = [limit for limit in _from_rows(context, {}) if _key(limit.package) in named]
    return replace(context, limits=tuple(_compatible(context, known)))


def planned_versions(solution: Solution) -> dict[str, str]:
    """Return each package's version by its name on the wheel index. A framework is there under all of its names."""
    versions = {name: package.version for name, package in packages.by_project(solution.packages).items()}
    for build in solution.builds:
        versions |= dict.fromkeys(map(packages.wheel_name, build.framework.all_names), build.version)
    return versions


def allowed(context: Context, package: str) -> str:
    """Return the range that the command line gives a package, or else the files."""
    return _asked_for(context).get(_key(package), ANY)


def _key(name: str) -> str:
    framework = framework_of(name)
    return framework.name if framework else name


def _asked_for(context: Context) -> dict[str, str]:
    command_line = context.command_line
    named = {item.framework for item in command_line.of("framework")}
    ranges: dict[str, str] = {}
    for entry in context.project.entries:
        if entry.kind in ("source", "constraint") or not context.pythons_for(entry):
            continue
        item = item_of(entry.name)
        moves_with_framework = (named and item.role == "python") or item.framework in named
        key = _key(packages.project_name(entry.name, entry.kind))
        # Lines with markers are alternatives, and do not all hold at once.
        is_open = moves_with_framework or len(context.pythons_for(entry)) < len(PYTHONS)
        ranges[key] = intersect(ranges.get(key, ANY), ANY if is_open else without_labels(versions_of(entry)))
    return ranges | {_key(item.project): without_labels(item.versions) for item in command_line.items}


def _from_rows(context: Context, planned: Mapping[str, str]) -> list[Limit]:
    project = context.project
    from_elsewhere = {entry.name for entry in project.entries if entry.kind == "source" or entry.address}
    versions = _asked_for(context) | {name: f"=={version}" for name, version in planned.items()}
    of_dependencies = rows.of_dependencies({name: versions[name] for name in versions.keys() - from_elsewhere})
    return [*(rows.of_code(project.code) if project.code else ()), *of_dependencies]


def _compatible(context: Context, limits: Iterable[Limit]) -> list[Limit]:
    """Return the limits that go with what is asked for, and with the limits before them."""
    ranges = _asked_for(context)
    kept = []
    for limit in limits:
        key = _key(limit.package)
        if overlap(ranges.get(key, ANY), limit.versions):
            ranges[key] = intersect(*dict.fromkeys([*_clauses(ranges.get(key, ANY)), *_clauses(limit.versions)]))
            kept.append(limit)
    return strictest(kept)


def _clauses(versions: str) -> list[str]:
    return [versions] if "|" in versions else versions.split(",")


def _solve_within(
    context: Context, limits: Sequence[Limit], edit: Edit, otherwise: ProjectOutcome | None = None
) -> ProjectOutcome:
    """Solve with the limits, less those that clash with a pin. `otherwise` is a solution with fewer of them."""

    def solve_with(chosen: Iterable[Limit]) -> ProjectOutcome:
        kept = tuple(chosen)
        narrowing = [each for each in kept if each.narrows(allowed(context, each.package))]
        return solve_project(replace(context, limits=kept, narrowing=tuple(narrowing)), edit)

    solved = solve_with(limits)
    if solved.outcome.solution or not solved.context.narrowing or _machine_is_at_fault(solved):
        return solved
    otherwise = otherwise or solve_with(())
    if not otherwise.outcome.solution:
        return otherwise
    blamed = main_conflict(solved.outcome).packages
    untried = [limit for limit in limits if limit not in otherwise.context.limits]
    suspects = sorted(dict.fromkeys(limit.package for limit in untried), key=lambda package: package not in blamed)
    for package in suspects[:MAX_FREED] if len(suspects) > 1 else ():
        freed = solve_with(limit for limit in limits if limit.package != package or limit not in untried)
        if freed.outcome.solution:
            return freed
    return otherwise


def _machine_is_at_fault(failed: ProjectOutcome) -> bool:
    """Say whether the stack that the code needs does not fit the machine, or cannot be had for it."""
    conflict = main_conflict(failed.outcome)
    if conflict.cause in UNSUPPORTED or conflict.cause is Cause.DOWNLOAD_FAILED:
        return True
    limits_framework = any(item_of(limit.package).framework for limit in failed.context.limits)
    return limits_framework and conflict.cause is not Cause.CONFLICT and not conflict.packages


def _check_something_is_asked(context: Context) -> None:
    code = context.project.code
    if not code or context.project.entries or context.command_line.items:
        return
    modules = list(dict.fromkeys(use.top for use in code.imports() if use.top not in code.own_names))
    more = " and more" if len(modules) > _SHOWN else ""
    imported = f" The code imports {', '.join(modules[:_SHOWN])}{more}." if modules else ""
    advice = Alternative("Name its packages on the command line. The code then chooses their releases.")
    raise Refusal(Cause.BAD_INPUT, " ".join(context.project.choices) + imported, [advice])
