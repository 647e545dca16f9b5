"""Choose releases of the GPU wheels that the catalogue has rows for, before any solver runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from .. import fit
from ..catalogue.frameworks import Build
from ..catalogue.gpu_packages import ReleaseRow, gpu_package
from ..catalogue.ranges import ANY, contains
from ..conflicts import Conflict, ConflictError, NotOnIndex, nearest_miss
from ..errors import Cause
from ..model import GpuFacts
from ..wheels import Target
from .attempt import Attempt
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
    found = [Releases(name, row, tuple(own), known.facts(name, str(own[0]), row)) for row, own in by_row.items()]
    preferred = problem.preferred.wheels.get(name)
    return sorted(found, key=lambda each: preferred not in [str(version) for version in each.versions])


def machine_conflict(problem: Problem, facts: GpuFacts) -> Conflict | None:
    """Return what keeps a wheel off these machines whichever runtime it gets. A wheel for the CPU runs anywhere."""
    if problem.allow_unsupported:
        return None
    return fit.conflict_on_any_runtime(replace(facts, cpu_build=False), problem.machines)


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
        groups = releases(problem, name, allowed)
        if groups:
            best, runtime = _best(problem, attempt, groups, target, runtime, runtime_with)
            needs += _with_needs(best.facts)
            chosen.append((best, groups))
        known = gpu_package(name)
        attempt.replaced += known.replaces if known else ()
    for best, groups in chosen:
        _limit(problem, attempt, best, groups, runtime)
    return runtime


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
        conflict = _conflict(problem, group.facts, attempt.builds)
        if not conflict:
            try:
                own_runtime = runtime_for(_with_needs(group.facts))
            except ConflictError as error:
                # Beside a framework, the clash with that framework's runtime is the plainer cause.
                clash = fit.conflict([group.facts], runtime.versions, problem.machines) if attempt.builds else None
                conflict = clash or error.conflict
            else:
                if any(problem.wheels.best_file(name, version, target) for version in group.versions):
                    return group, own_runtime
                lacks_wheel = True
                continue
        conflicts.append(conflict)
        attempt.passed_over[name] = PassedOver(str(group.versions[-1]), conflict)
    if lacks_wheel:
        raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, NotOnIndex(name, ANY, problem.platform), (name,)))
    raise ConflictError(blaming(name, nearest_miss(conflicts)))


def _conflict(problem: Problem, facts: GpuFacts, builds: Sequence[Build]) -> Conflict | None:
    if problem.allow_unsupported:
        return None
    return machine_conflict(problem, facts) or fit.framework_conflict(facts, builds)


def _limit(problem: Problem, attempt: Attempt, best: Releases, groups: Sequence[Releases], runtime: Runtime) -> None:
    """Add what the best releases need. Rule out all others, but for those that work as well with nothing more."""
    allowed = set(best.versions)
    for group in groups:
        needs_more = set(group.row.caps) - set(best.row.caps) or set(group.row.conda_needs) - set(best.row.conda_needs)
        misfit = _conflict(problem, group.facts, attempt.builds) or fit.conflict(
            [group.facts], runtime.versions, problem.machines
        )
        if not (needs_more or misfit):
            allowed.update(group.versions)
    oldest = min(allowed)
    gaps = "".join(
        f",!={each}"
        for each in problem.wheels.versions(best.name)
        if each > oldest and each not in allowed and not each.local
    )
    attempt.constraints.append(Requirement(f"{best.name}>={oldest}{gaps}"))
    for cap in best.row.caps:
        attempt.constrain(Requirement(cap))
    attempt.add_specs(best.row.conda_needs)
