"""Find the one conflict that best explains why a request has no solution."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..catalogue import packages
from ..catalogue.ranges import ANY, lowest_version, order, pythons_in
from ..conflicts import (
    Conflict,
    CpuBuildAsked,
    CudaWithCpu,
    EmptyRange,
    NoBuildForPython,
    NoBuilds,
    NotOnIndex,
    OlderThanCatalogue,
    OnlySource,
    PythonTooNew,
    UnknownPackage,
    WheelRuntimeAlone,
    nearest_miss,
)
from ..errors import Cause
from .candidates import candidates
from .problem import Outcome, Problem
from .request import Item, ParsedRequest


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


def main_conflict(outcome: Outcome) -> Conflict:
    """Choose the conflict to report for an outcome with no solution."""
    problem, conflicts = outcome.problem, outcome.conflicts
    if not conflicts:
        return _why_no_candidates(problem)
    if any(conflict.passed_screening for conflict in conflicts):
        for item in problem.request.of("other"):
            if conflict := _why_unavailable(problem, item):
                return conflict
    # The solver chose each Python itself, so a package's lack of a build for one says little.
    on_other_grounds = [each for each in conflicts if each.passed_screening and not _is_about_python(each)]
    if on_other_grounds:
        conflicts = [each for each in conflicts if not _is_about_python(each)]
    return _nearest(conflicts)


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
    return isinstance(detail, NoBuildForPython | PythonTooNew) or (
        isinstance(detail, NotOnIndex) and bool(detail.platform and conflict.packages)
    )


def _why_unavailable(problem: Problem, item: Item) -> Conflict | None:
    """Check that a requested package can be had at all, whatever else is installed."""
    blamed = (packages.wheel_name(item.name),)
    if item.spec:
        if problem.channels.matching(item.spec):
            return None
        name_exists = bool(problem.channels.matching(item.name))
        detail = UnknownPackage(item.name, item.text, "conda", problem.platform, name_exists)
        return Conflict(Cause.NOT_IN_CHANNELS, detail, blamed)
    if item.requirement is None or item.requirement.marker:
        return None
    if not problem.wheels.versions(item.name):
        return Conflict(Cause.NOT_IN_CHANNELS, UnknownPackage(item.name, item.text, "pip", problem.platform), blamed)
    if _has_only_source(problem, item):
        return Conflict(Cause.NOT_IN_CHANNELS, OnlySource(item.text, problem.platform), blamed)
    return None


def _has_only_source(problem: Problem, item: Item) -> bool:
    assert item.requirement
    if item.name in packages.SOURCE_ONLY:
        return False
    index = problem.wheels
    versions = list(item.requirement.specifier.filter(index.versions(item.name)))
    in_channels = {record.version.rpartition(".")[0] for record in problem.channels.matching("python")}
    targets = [problem.target(f"{python}.99") for python in pythons_in(ANY) if python in in_channels]
    if any(index.wheels(item.name, version, target) for version in versions for target in targets):
        return False
    return any(index.sdists(item.name, version, target) for version in versions for target in targets)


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
