"""Say how a project's code shaped its plan, and where the plan may still not suit the code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from ..catalogue import exports, packages
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import has_no_upper_bound, lowest_version
from ..errors import Refusal
from ..explain.reasons import Reason
from ..model import Lock
from ..wheels import Unresolvable, Wanted
from . import templates
from .context import item_of, versions_of
from .limits import Limit, title
from .relax import ProjectOutcome
from .steering import allowed, planned_versions

#: A first number from here on is a year, and says nothing of compatibility.
_YEAR = 1990


def reasons(solved: ProjectOutcome, others: Iterable[Reason]) -> tuple[Reason, ...]:
    """Return the plan's rows, with the line of code as the reason for each package that the code limits."""
    assert solved.outcome.solution
    planned = planned_versions(solved.outcome.solution)
    context = solved.context
    by_name: dict[str, list[Limit]] = {}
    for limit in context.limits:
        if limit.package in planned and limit.narrows(allowed(context, limit.package)):
            by_name.setdefault(item_of(limit.package).key, []).append(limit)
    own = {
        name: Reason(name, planned[limits[0].package], "; ".join(limit.why for limit in limits))
        for name, limits in by_name.items()
    }
    rows = []
    for row in others:
        # The solver would quote the limit as if it were a spec that the user wrote.
        cause = next((each for each in own.values() if f"goes with {each.name}" in row.why), None)
        if row.name in own:
            rows.append(own[row.name])
        elif cause:
            rows.append(replace(row, why=f"the newest that goes with {cause.name} {cause.version}"))
        else:
            rows.append(row)
    return (*rows, *(row for row in own.values() if row not in rows))


def advice(lock: Lock, solved: ProjectOutcome) -> Iterator[str]:
    yield from solved.context.project.choices
    if held := _held_back_by_date(lock, solved):
        yield (
            f"Taken from the time of the framework, since the files allow it: {', '.join(held)}. "
            "A newer one fits by what it declares. To get it, name it with --pip."
        )


def warnings(solved: ProjectOutcome) -> Iterator[str]:
    assert solved.outcome.solution
    planned = planned_versions(solved.outcome.solution)
    for limit in solved.unmet:
        has = f"{title(limit.package)} {planned[limit.package]}"
        yield f"{limit.why}. That will fail: the plan has {has}, since the request rules out {limit.specifier}."
    code = solved.context.project.code
    if code:
        yield from code.notes
    if code and not solved.outcome.solution.builds:
        for framework, use in {framework_of(use.top): use for use in reversed(code.imports())}.items():
            if framework:
                yield f"{use.where} imports {use.top}, which no file lists. Add {framework.name} to the command."
    if not (code and code.file_count) and (behind := list(dict.fromkeys(_old_floors(solved, planned)))):
        yield (
            f"The plan is a major version past what the files start from: {', '.join(behind)}. "
            "Code of that time may fail. Give its folder to -f, and the code is read too."
        )


def _old_floors(solved: ProjectOutcome, planned: dict[str, str]) -> Iterator[str]:
    for choice in solved.choices:
        entry = choice.entry
        if (
            choice.current.kind not in ("conda", "pip")
            or choice.name not in planned
            or entry.place.file.parent == templates.FOLDER
        ):
            continue
        if item_of(entry.name).role in ("python", "cuda", "cudnn") or exports.is_kind("plumbing", entry.name):
            continue
        versions = versions_of(entry)
        floor = lowest_version(versions) if has_no_upper_bound(versions) else None
        if floor and floor != "0" and _major(floor) < _major(planned[choice.name]) < _YEAR:
            yield f"{entry.name}{versions} (now {planned[choice.name]})"


def _major(version: str) -> int:
    try:
        return Version(version).major
    except InvalidVersion:
        return _YEAR


def _held_back_by_date(lock: Lock, solved: ProjectOutcome) -> list[str]:
    """Resolve the project's wheels again with no date, around the same stack. Name those that then come out newer."""
    wheels = {package.name: package.version for package in lock.managed_by("pip")}
    free = _dated_wheels(solved) & wheels.keys()
    if not free:
        return []
    items = [item for item in solved.outcome.problem.request.of("other") if item.name in wheels]
    try:
        newest = _newest_that_fit(lock, solved, [Wanted(item.requirement) for item in items if item.requirement])
    except Unresolvable:
        return [f"{name} {wheels[name]}" for name in sorted(free)]
    except Refusal:  # The index failed while we were only looking for advice.
        return []
    later = [name for name in sorted(free) if Version(newest.get(name, "0")) > Version(wheels[name])]
    return [f"{name} {wheels[name]} ({newest[name]} would fit)" for name in later]


def _dated_wheels(solved: ProjectOutcome) -> set[str]:
    """Return the wheels whose version the date of the framework has chosen. An export's belong to that time."""
    problem = solved.outcome.problem
    request = problem.request
    ranges = [request.about(framework).versions("framework") for framework in request.frameworks]
    if not ranges or any(map(has_no_upper_bound, ranges)):
        return set()
    pinned = {item.name for item in request.items if item.versions.startswith("==")}
    exported = {choice.name for choice in solved.choices if choice.entry.exported}
    return {item.name for item in request.items if item.entry.dated} - {*pinned, *exported, *problem.preferred.wheels}


def _newest_that_fit(lock: Lock, solved: ProjectOutcome, wanted: Sequence[Wanted]) -> dict[str, str]:
    problem, solution = solved.outcome.problem, solved.outcome.solution
    assert solution
    fixed = {
        packages.wheel_name(each.name): each.version
        for each in lock.managed_by("conda")
        if "python" in each.dependencies
    }
    limits = [cap.requirement for build in solution.builds for cap in build.caps]
    limits += map(Requirement, lock.request.constraints)
    kept = {package.name for package in lock.packages if package.recipe}
    for build in solution.builds:
        kept.update(map(packages.wheel_name, build.framework.all_names))
        kept.update(companion.name for companion in build.framework.companions)
    fixed |= {name: version for name, version in planned_versions(solution).items() if name in kept}
    for package in lock.managed_by("pip"):
        if package.name in fixed:
            limits += [Requirement(name + limit) for name, limit in package.dependencies.items() if limit != "*"]
    fixed |= dict.fromkeys(lock.request.from_source, "") | packages.BACKPORTS
    found = problem.wheels.resolve(
        problem.target(lock.python), wanted, constraints=limits, provided=fixed, preferred={}
    )
    return {package.name: package.version for package in found}
