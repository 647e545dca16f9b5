"""Choose releases of the GPU wheels that the catalogue has rows for, before any solver runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from .. import fit
from ..catalogue.frameworks import Build
from ..catalogue.gpu_packages import ReleaseRow, gpu_package
from ..catalogue.ranges import ANY, contains, lowest_version, order, overlap
from ..conflicts import Conflict, ConflictError, NotOnIndex, WrongFramework, nearest_miss
from ..errors import Cause, Refusal
from ..model import GpuFacts
from ..wheels import Target, Wanted
from .attempt import Attempt
from .implied import framework_ranges
from .problem import PassedOver, Problem, Runtime

#: Gives the best runtime for the frameworks and these further packages, or raises ConflictError.
RuntimeFor = Callable[[Sequence[GpuFacts]], Runtime]


@dataclass(frozen=True)
class Releases:
    """The versions on the index that one row covers."""

    name: str
    row: ReleaseRow
    #: Newest first.
    versions: tuple[Version, ...]
    #: The facts of the newest.
    facts: GpuFacts


def releases(problem: Problem, name: str, allowed: str = ANY) -> list[Releases]:
    """Group a project's allowed versions by their rows. The preferred version's row comes first, then the newest."""
    known = gpu_package(name)
    if known is None or not known.releases:
        return []
    by_row: dict[ReleaseRow, list[Version]] = {}
    for version in problem.wheels.versions(name):
        row = known.release(str(version), problem.platform)
        if row and not version.is_prerelease and not version.local and contains(allowed, str(version)):
            by_row.setdefault(row, []).append(version)
    cards = [gpu.capability for machine in problem.machines for gpu in machine.gpus]
    found = [Releases(name, row, tuple(own), known.facts(name, str(own[0]), row, cards)) for row, own in by_row.items()]
    preferred = problem.preferred.wheels.get(name)
    return sorted(found, key=lambda each: preferred not in [str(version) for version in each.versions])


def wheel_conflict(problem: Problem, facts: GpuFacts, builds: Sequence[Build] = ()) -> Conflict | None:
    """Return what rules a wheel out whichever runtime it gets, unless the user allows what is unsupported."""
    if problem.allow_unsupported:
        return None
    return fit.wheel_conflict(facts, builds, problem.machines)


def best_versions(problem: Problem, builds: Sequence[Build]) -> dict[str, Version]:
    """Return, for each expected GPU wheel, its newest release that the rows allow beside some builds."""
    best = {}
    with suppress(Refusal):  # The resolver meets the same failure, and reports it.
        for name, allowed in problem.gpu_wheels.items():
            groups = (
                each for each in releases(problem, name, allowed) if not wheel_conflict(problem, each.facts, builds)
            )
            if group := next(groups, None):
                best[name] = group.versions[0]
    return best


def blaming(name: str, conflict: Conflict) -> Conflict:
    return replace(conflict, packages=(name,), stage="judging")


def choose_releases(
    problem: Problem, attempt: Attempt, expected: Iterable[tuple[str, str]], target: Target, runtime_for: RuntimeFor
) -> Runtime:
    """Limit each expected wheel to releases that work in an attempt. Return the runtime that suits them all.

    `expected` has each wheel's name and the range of versions that is allowed for it.
    """
    runtime = runtime_for(())
    needs: list[GpuFacts] = []
    chosen = []

    def runtime_with(further: Sequence[GpuFacts]) -> Runtime:
        return runtime_for([*needs, *further])

    for name, allowed in expected:
        known = gpu_package(name)
        attempt.replaced += known.replaces if known else ()
        groups = releases(problem, name, allowed)
        if not groups:
            continue
        try:
            best, runtime = _best(problem, attempt, groups, target, runtime, runtime_with)
        except ConflictError:
            if not _older_may_work(problem, attempt, groups, allowed, target):
                raise
            _exclude(attempt, name, [version for group in groups for version in group.versions])
        else:
            if best.row.cublas_wheel and _is_of_other_cuda(best, runtime):
                attempt.wanted.append(Wanted(Requirement(best.row.cublas_wheel)))
                attempt.second_cublas = True
            else:
                needs += _with_needs(best.facts)
            chosen.append((best, groups))
            # The resolver could walk back to a release that nothing is known of, such as an empty placeholder.
            _exclude(attempt, name, older_than_rows(problem, groups, allowed))
    for best, groups in chosen:
        _limit(problem, attempt, best, groups, runtime)
    return runtime


def older_than_rows(problem: Problem, groups: Sequence[Releases], allowed: str) -> list[Version]:
    """Return the allowed releases that are older than every row. Only reading them can tell what they need."""
    oldest = min(version for group in groups for version in group.versions)
    listed = problem.wheels.versions(groups[0].name)
    return [each for each in listed if each < oldest and not each.is_prerelease and contains(allowed, str(each))]


def _older_may_work(
    problem: Problem, attempt: Attempt, groups: Sequence[Releases], allowed: str, target: Target
) -> bool:
    """Say whether even the oldest row is too new for an attempt, and there is an older wheel to try."""
    oldest = min(groups, key=lambda group: group.versions[0])
    conflict = wheel_conflict(problem, oldest.facts, attempt.builds) or _pin_conflict(problem, oldest, attempt.builds)
    if conflict and isinstance(conflict.detail, WrongFramework):
        first_supported = lowest_version(conflict.detail.versions or ANY) or "0"
        is_too_new = order(conflict.detail.build.version) < order(first_supported)
    elif conflict:
        is_too_new = conflict.cause in (Cause.CARD_TOO_OLD, Cause.DRIVER_TOO_OLD)
    else:
        needed = lowest_version(oldest.facts.needs.cuda or ANY) or "0"
        has_older_cuda = any(not overlap(build.cuda, f">={needed}") for build in attempt.builds)
        is_too_new = has_older_cuda or not _has_wheel(problem, oldest.name, oldest.versions, target)
    return is_too_new and _has_wheel(problem, oldest.name, older_than_rows(problem, groups, allowed), target)


def _has_wheel(problem: Problem, name: str, versions: Iterable[Version], target: Target) -> bool:
    return any(problem.wheels.best_file(name, version, target) for version in versions)


def _with_needs(facts: GpuFacts) -> list[GpuFacts]:
    """Keep the facts only if the wheel loads CUDA's libraries. Those are installed for whatever has a say in them."""
    return [facts] if any(facts.needs) else []


def _best(
    problem: Problem,
    attempt: Attempt,
    groups: Sequence[Releases],
    target: Target,
    runtime: Runtime,
    runtime_for: RuntimeFor,
) -> tuple[Releases, Runtime]:
    """Return the first group that works, with its runtime. `runtime` is the one that was best without this wheel."""
    name = groups[0].name
    conflicts = []
    lacks_wheel = False
    for group in groups:
        conflict = wheel_conflict(problem, group.facts, attempt.builds) or _pin_conflict(problem, group, attempt.builds)
        if not conflict:
            try:
                own_runtime = _runtime_with(group, runtime, runtime_for)
            except ConflictError as error:
                # Beside a framework, the clash with that framework's runtime is the plainer cause.
                clash = fit.conflict([group.facts], runtime.versions, problem.machines) if attempt.builds else None
                conflict = clash or error.conflict
            else:
                if _has_wheel(problem, name, group.versions, target):
                    return group, own_runtime
                lacks_wheel = True
                continue
        conflicts.append(conflict)
        attempt.passed_over[name] = PassedOver(str(group.versions[-1]), conflict)
    if lacks_wheel:
        raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, NotOnIndex(name, ANY, problem.platform), (name,)))
    raise ConflictError(blaming(name, nearest_miss(conflicts)))


def _runtime_with(group: Releases, runtime: Runtime, runtime_for: RuntimeFor) -> Runtime:
    """Return the runtime that also suits some releases. If there is none, they may bring a cuBLAS of their own."""
    try:
        return runtime_for(_with_needs(group.facts))
    except ConflictError:
        if group.row.cublas_wheel and _is_of_other_cuda(group, runtime):
            return runtime
        raise


def _is_of_other_cuda(group: Releases, runtime: Runtime) -> bool:
    return not contains(group.row.cuda or ANY, runtime.cuda)


def _pin_conflict(problem: Problem, group: Releases, builds: Sequence[Build]) -> Conflict | None:
    """Return a conflict if the metadata of every version in a group asks for another release of the framework."""
    built_for = group.facts.built_for
    build = next((each for each in builds if built_for and each.framework.name == built_for.framework), None)
    if not (build and built_for and built_for.links):
        return None
    pins = []
    for version in group.versions:
        pins.append(framework_ranges(problem, group.name, version).get(build.framework, ANY))
        if contains(pins[-1], build.version):
            return None
    return Conflict(Cause.CONFLICT, WrongFramework(group.facts.title, build, pins[0]))


def _limit(problem: Problem, attempt: Attempt, best: Releases, groups: Sequence[Releases], runtime: Runtime) -> None:
    """Add what the best releases need. Rule out those of other rows, unless they work as well with nothing more."""
    supplied = {*best.row.caps, *best.row.conda_needs}
    for group in groups:
        if group is best:
            continue
        conflict = wheel_conflict(problem, group.facts, attempt.builds)
        conflict = conflict or fit.conflict([group.facts], runtime.versions, problem.machines)
        if conflict or not supplied.issuperset([*group.row.caps, *group.row.conda_needs]):
            _exclude(attempt, group.name, group.versions)
    for cap in best.row.caps:
        attempt.constrain(Requirement(cap))
    attempt.add_specs(best.row.conda_needs)


def _exclude(attempt: Attempt, name: str, versions: Sequence[Version]) -> None:
    if versions:
        attempt.constraints.append(Requirement(name + ",".join(f"!={version}" for version in versions)))
