"""Find the one conflict that best explains why a request has no solution."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from .. import fit
from ..catalogue import packages
from ..catalogue.ranges import ANY, lowest_version, order, pythons_in, series
from ..conflicts import (
    Conflict,
    CpuBuildAsked,
    CudaWithCpu,
    EmptyRange,
    NeedsCondaBuild,
    NoBuildForPython,
    NoBuilds,
    NoGpuBuildInChannels,
    NotOnIndex,
    OlderThanCatalogue,
    OldGlibc,
    OnlySource,
    PythonTooNew,
    UnknownPackage,
    WheelRuntimeAlone,
    nearest_miss,
)
from ..errors import Cause
from ..facts.packages import declared_needs
from ..model import GpuFacts
from ..wheels import Target
from . import gpu_wheels
from .candidates import candidates
from .gpu_specs import all_gpu_builds, gpu_items
from .problem import Outcome, Problem
from .request import Item, ParsedRequest

#: A glibc that is newer than any wheel needs.
_ANY_GLIBC = "2.60"


def contradiction(request: ParsedRequest) -> Conflict | None:
    """Find a contradiction inside the request, which no choice of builds could end."""
    if request.cpu:
        gpu_only = [framework.title for framework in request.frameworks if framework.gpu_only]
        asked = (*gpu_only, *request.texts("cuda", "cudnn"))
        return Conflict(Cause.CONFLICT, CudaWithCpu(asked)) if asked else None
    for item in request.of("framework"):
        assert item.framework
        build = str(item.spec.get_raw_value("build")) if item.spec else ""
        if item.name in item.framework.cpu_names or re.match("cpu|mkl|eigen", build) or "+cpu" in item.versions:
            return Conflict(Cause.CONFLICT, CpuBuildAsked(item.text))
    return None


def hopeless_package(problem: Problem) -> Conflict | None:
    """Find a requested package that no choice of framework, runtime or Python could make work."""
    for item in gpu_items(problem):
        if conflict := _why_no_gpu_build_fits(problem, item):
            return replace(conflict, stage="preparing")
    for item in problem.request.of("other"):
        if not item.requirement or item.entry.dated or item.requirement.marker:
            continue
        if conflict := _why_unavailable(problem, item):
            return replace(conflict, stage="preparing")
        if conflict := _why_no_row_fits(problem, item, older_may_work=True):
            return conflict
    return None


def _why_no_row_fits(problem: Problem, item: Item, *, older_may_work: bool) -> Conflict | None:
    """Check a requested wheel's rows. With `older_may_work`, a release older than all of them is given its chance."""
    if item.name not in problem.gpu_wheels:
        return None
    groups = gpu_wheels.releases(problem, item.name, item.versions)
    conflicts = [gpu_wheels.wheel_conflict(problem, group.facts) for group in groups]
    if not conflicts or not all(conflicts):
        return None
    if older_may_work and gpu_wheels.older_than_rows(problem, groups, item.versions):
        return None
    return gpu_wheels.blaming(item.name, nearest_miss(filter(None, conflicts)))


def main_conflict(outcome: Outcome) -> Conflict:
    """Choose the conflict to report for an outcome with no solution."""
    problem, conflicts = outcome.problem, outcome.conflicts
    if not conflicts:
        return _why_no_candidates(problem)
    if any(conflict.passed_screening for conflict in conflicts):
        for item in problem.request.of("other"):
            if conflict := _why_unavailable(problem, item) or _why_no_row_fits(problem, item, older_may_work=False):
                return conflict
    # The solver itself chose each Python, and each framework's wheel over conda's build. A conflict with one of those
    # choices says little, unless there is no other.
    for is_our_choice in (_is_about_python, _is_about_manager):
        others = [each for each in conflicts if not is_our_choice(each)]
        if any(each.passed_screening for each in others):
            conflicts = others
    nearest = _nearest(conflicts)
    pythons = {each.python for each in conflicts if each.detail == nearest.detail}
    if isinstance(nearest.detail, NotOnIndex) and len(pythons) > 1:
        return replace(nearest, python=None)  # The wheel is missing for every Python that was tried.
    return nearest


def newest_first(conflicts: Sequence[Conflict]) -> list[Conflict]:
    """Sort conflicts with those of wheels first, since the usual wheel speaks for its whole release."""
    return sorted(conflicts, key=lambda each: (all(b.manager == "pip" for b in each.builds), _age(each)), reverse=True)


def _age(conflict: Conflict) -> list[object]:
    return [order(build.release.series) for build in conflict.builds]


def _nearest(conflicts: Sequence[Conflict]) -> Conflict:
    ranked = newest_first(conflicts)
    nearest = nearest_miss(ranked)
    if nearest.cause is Cause.CARD_TOO_OLD:
        # An old card came nearest to working with the oldest release.
        return nearest_miss(sorted(ranked, key=_age))
    if nearest.cause is Cause.NOT_IN_CHANNELS and not nearest.passed_screening:
        # A build that can be had, and that fails only in some functions, may be all that the user needs.
        return next((each for each in ranked if each.limited and not each.unavailable), nearest)
    return nearest


def _is_about_python(conflict: Conflict) -> bool:
    detail = conflict.detail
    if isinstance(detail, NotOnIndex):
        return detail.platform is not None
    return isinstance(detail, NoBuildForPython | PythonTooNew)


def _is_about_manager(conflict: Conflict) -> bool:
    return isinstance(conflict.detail, NeedsCondaBuild)


def _why_unavailable(problem: Problem, item: Item) -> Conflict | None:
    """Check that a requested package can be had at all, whatever else is installed."""
    blamed = (item.project,)
    if item.spec:
        if problem.channels.matching(item.spec):
            return _why_no_gpu_build_fits(problem, item)
        name_exists = bool(problem.channels.matching(item.name))
        detail = UnknownPackage(item.name, item.text, "conda", problem.platform, name_exists)
        return Conflict(Cause.NOT_IN_CHANNELS, detail, blamed)
    if item.requirement is None or item.requirement.marker:
        return None
    if not problem.wheels.versions(item.name):
        return Conflict(Cause.NOT_IN_CHANNELS, UnknownPackage(item.name, item.text, "pip", problem.platform), blamed)
    if item.name in packages.SOURCE_ONLY or has_wheel(problem, item.requirement):
        return None
    if needed := glibc_of_wheels(problem, item.requirement):
        return Conflict(Cause.SYSTEM_TOO_OLD, OldGlibc(item.text, needed, problem.glibc or ""), blamed)
    if _has_source(problem, item.requirement):
        return Conflict(Cause.NOT_IN_CHANNELS, OnlySource(item.text, problem.platform), blamed)
    return None


def _why_no_gpu_build_fits(problem: Problem, item: Item) -> Conflict | None:
    """Check that a conda package that must use the GPU has a build for some CUDA that these machines can run."""
    if problem.allow_unsupported or item not in gpu_items(problem):
        return None
    assert item.spec
    builds = all_gpu_builds(problem, item.spec)
    if not builds:
        return Conflict(Cause.NOT_IN_CHANNELS, NoGpuBuildInChannels(item.text), (item.project,))
    newest_by_needs = {declared_needs(build[-1]): build[0] for build in reversed(builds)}
    conflicts = []
    for needs, record in newest_by_needs.items():
        facts = GpuFacts(f"{record.name} {record.version}", "metadata", needs=needs)
        conflict = fit.conflict_on_any_runtime(facts, problem.machines)
        if conflict is None:
            return None
        conflicts.append(conflict)
    return replace(nearest_miss(conflicts), packages=(item.project,))


def _has_source(problem: Problem, requirement: Requirement) -> bool:
    versions = requirement.specifier.filter(problem.wheels.versions(requirement.name))
    targets = _targets(problem)
    return any(problem.wheels.sdists(requirement.name, version, target) for version in versions for target in targets)


def glibc_of_wheels(problem: Problem, requirement: Requirement) -> str | None:
    """Return the oldest glibc that a requirement has a wheel for, if that is all that stands in the way."""
    if not problem.glibc:
        return None
    anywhere = replace(problem, machines=tuple(replace(machine, glibc=_ANY_GLIBC) for machine in problem.machines))
    targets = _targets(anywhere)
    needed = []
    for version in requirement.specifier.filter(problem.wheels.versions(requirement.name)):
        for target in targets:
            for file in problem.wheels.wheels(requirement.name, version, target):
                needed += [f"{major}.{minor}" for major, minor in re.findall(r"manylinux_(\d+)_(\d+)", file.filename)]
    return min(needed, key=order, default=None)


def has_wheel(problem: Problem, requirement: Requirement) -> bool:
    """Say whether the index has a wheel of a requirement for this platform, on any Python that the channels have."""
    versions = requirement.specifier.filter(problem.wheels.versions(requirement.name))
    targets = _targets(problem)
    return any(problem.wheels.wheels(requirement.name, version, target) for version in versions for target in targets)


def _targets(problem: Problem) -> list[Target]:
    in_channels = {series(record.version) for record in problem.channels.matching("python")}
    return [problem.target(f"{python}.99") for python in pythons_in(ANY) if python in in_channels]


def _why_no_candidates(problem: Problem) -> Conflict:
    framework = next((each for each in problem.request.frameworks if not any(candidates(problem, each))), None)
    if framework is None:
        return Conflict(Cause.CONFLICT, WheelRuntimeAlone())
    request = problem.request.about(framework)
    wanted, asked = request.versions("framework"), request.texts("framework") or (framework.name,)
    if not lowest_version(wanted):
        return Conflict(Cause.CONFLICT, EmptyRange(asked))
    if not lowest_version(wanted, f">={framework.releases[-1].series}"):
        return Conflict(Cause.UNSUPPORTED_FRAMEWORK, OlderThanCatalogue(framework))
    return Conflict(Cause.NOT_IN_CHANNELS, NoBuilds(asked, request.cpu, request.allows("pip")))
