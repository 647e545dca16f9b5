"""Rule out candidates with the catalogue and the request alone, and combine those of several frameworks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from .. import fit
from ..catalogue import cuda
from ..catalogue.frameworks import Build, Framework
from ..catalogue.ranges import ANY, from_pep440, has_no_upper_bound, intersect, overlap
from ..conda_api.dependencies import needs
from ..conflicts import (
    Conflict,
    Contradiction,
    NeedsCondaRuntime,
    NoCommonRuntime,
    NoCompanion,
    NoSuchPython,
    UnknownCuda,
    most_serious,
)
from ..errors import Cause
from ..model import Manager
from .candidates import Candidate, candidates, slowness
from .problem import Problem
from .request import ParsedRequest
from .runtime import RuntimeNeeds

#: How many combinations of several frameworks' builds are considered.
MAX_COMBINATIONS = 300

#: One candidate for each framework of the request.
Combination = tuple[Candidate, ...]


def combinations(problem: Problem, near: Mapping[Framework, str], conflicts: list[Conflict]) -> Iterator[Combination]:
    """Yield the combinations that pass screening, best first. Add the reason for each failure to `conflicts`.

    `near` has, for some frameworks, the version to start from in place of the newest.
    """
    frameworks = problem.request.frameworks
    if len(frameworks) == 1:
        for candidate in _screened(problem, frameworks[0], near, conflicts):
            yield (candidate,)
        return
    # A combination ranks by its slowest build, and then by how many releases its builds are behind in all.
    ranked: list[tuple[int, int, Combination]] = [(0, 0, ())]
    for framework in frameworks:
        own_conflicts: list[Conflict] = []
        passed = list(_screened(problem, framework, near, own_conflicts))
        behind = {release: n for n, release in enumerate(dict.fromkeys(each.build.release for each in passed))}
        ranked = [
            (max(slow, slowness(problem, candidate)), steps + behind[candidate.build.release], (*others, candidate))
            for slow, steps, others in ranked
            for candidate in passed
            if _go_together(problem.request, (*others, candidate))
        ]
        ranked = sorted(ranked, key=lambda each: each[:2])[:MAX_COMBINATIONS]
        if not passed:
            conflicts += own_conflicts
            return
        if not ranked:
            conflicts.append(Conflict(Cause.CONFLICT, NoCommonRuntime(frameworks), stage="preparing"))
            return
    for _, _, combination in ranked:
        yield combination


def runtime_managers(request: ParsedRequest, combination: Sequence[Candidate]) -> list[Manager | None]:
    """Return the managers that the CUDA runtime may come from, best first. None stands for no runtime."""
    if request.cpu:
        return [None]
    builds = [candidate.build for candidate in combination]
    all_wheels = bool(builds) and all(build.manager == "pip" for build in builds)
    if any(build.brings_runtime for build in builds):
        # Such a wheel has no use for conda's runtime, so a spec that names one only states a version.
        return ["pip"] if all_wheels else []
    managers: list[Manager | None] = []
    if request.allows_runtime("conda"):
        managers.append("conda")
    toolkits = cuda.toolkits(RuntimeNeeds.of(builds).cuda)
    if all_wheels and request.allows_runtime("pip") and any(cuda.family(each).wheel_anchor for each in toolkits):
        managers.append("pip")
    return managers


def _screened(
    problem: Problem, framework: Framework, near: Mapping[Framework, str], conflicts: list[Conflict]
) -> Iterator[Candidate]:
    """Yield the candidates that fit the machines and the request, each with only the Pythons that it allows."""
    request = problem.request.about(framework)
    for candidate in candidates(problem, framework, near.get(framework)):
        build = candidate.build
        narrowed = replace(
            build,
            cuda=intersect(build.cuda, request.versions("cuda")),
            cudnn=intersect(build.cudnn, request.versions("cudnn")) if build.cudnn else None,
        )
        pythons = tuple(each for each in candidate.pythons if overlap(request.versions("python"), f"{each}.*"))
        if pythons:
            conflict = (
                _companion_conflict(request, build)
                or _package_conflict(request, candidate)
                or _runtime_conflict(request, candidate, narrowed)
                or _machine_conflict(problem, narrowed)
                or candidate.unavailable
            )
        else:
            conflict = Conflict(Cause.CONFLICT, NoSuchPython(candidate.pythons, request.texts("python")))
        if conflict:
            conflicts.append(replace(conflict, builds=(build,), unavailable=candidate.unavailable))
        else:
            yield replace(candidate, pythons=pythons)


def _go_together(request: ParsedRequest, combination: Combination) -> bool:
    """Say whether some builds share a Python, a CUDA and a cuDNN."""
    if not set.intersection(*(set(candidate.pythons) for candidate in combination)):
        return False
    if request.cpu:
        return True
    shared = RuntimeNeeds.of([candidate.build for candidate in combination])
    return overlap(shared.cuda) and overlap(shared.cudnn or ANY) and bool(runtime_managers(request, combination))


def _machine_conflict(problem: Problem, build: Build) -> Conflict | None:
    if problem.request.cpu:
        return most_serious(each for machine in problem.machines for each in fit.system_conflicts(build.facts, machine))
    if problem.allow_unsupported and build.code:
        return None
    return fit.conflict_on_any_runtime(build.facts, problem.machines)


def _companion_conflict(request: ParsedRequest, build: Build) -> Conflict | None:
    for companion in build.framework.companions:
        asked = request.about(build.framework, companion)
        if not asked.of("companion"):
            continue
        versions = build.release.companions.get(companion.name)
        # A release that brings its own companion cannot keep a pin on it. It is passed over if others are allowed.
        pin_is_lost = (
            versions == "" and asked.versions("companion") != ANY and has_no_upper_bound(asked.versions("framework"))
        )
        if versions is None or pin_is_lost:
            return Conflict(Cause.CONFLICT, NoCompanion(companion.name))
        if versions and not overlap(versions, asked.versions("companion").partition("+")[0]):
            detail = Contradiction(companion.name, versions, asked.texts("companion"))
            return Conflict(Cause.CONFLICT, detail, (companion.name,))
    return None


def _package_conflict(request: ParsedRequest, candidate: Candidate) -> Conflict | None:
    """Find a requested package whose version is outside the build's caps or its conda dependencies."""
    for cap in candidate.build.caps:
        name, versions = cap.requirement.name, from_pep440(cap.requirement.specifier)
        for item in request.of("other"):
            if item.project == name and not overlap(item.versions, versions):
                return Conflict(Cause.CONFLICT, Contradiction(name, versions, (item.text,), cap.why), (name,))
    for item in request.of("other"):
        needed = needs(candidate.core, item.name) if candidate.core and item.spec else None
        if needed and not overlap(item.versions, needed):
            detail = Contradiction(item.name, needed, (item.text,))
            return Conflict(Cause.CONFLICT, detail, (item.project,))
    return None


def _runtime_conflict(request: ParsedRequest, candidate: Candidate, narrowed: Build) -> Conflict | None:
    """Check a build against the request's CUDA and cuDNN. `narrowed` has the ranges that both allow."""
    build = candidate.build
    if request.cpu or not build.code:
        return None
    if not cuda.toolkits(build.cuda):
        return Conflict(Cause.CONFLICT, UnknownCuda(str(build), build.cuda))
    if not cuda.toolkits(narrowed.cuda):
        return Conflict(Cause.CONFLICT, Contradiction("CUDA", build.cuda, request.texts("cuda")))
    if not overlap(narrowed.cudnn or ANY):
        return Conflict(Cause.CONFLICT, Contradiction("cuDNN", build.cudnn or ANY, request.texts("cudnn")))
    if not runtime_managers(request, [candidate]):
        return Conflict(Cause.CONFLICT, NeedsCondaRuntime(request.texts("cuda", "cudnn") or request.texts("framework")))
    return None
