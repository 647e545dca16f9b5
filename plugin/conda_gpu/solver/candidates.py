"""List the builds of a framework that the channels and the wheel index offer, best first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from .. import fit
from ..catalogue.frameworks import Build, Framework
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.ranges import ANY, contains, order, overlap, pythons_in, series
from ..conda_api.dependencies import name_in, needs
from ..conflicts import Conflict
from ..facts.builds import conda_build
from .problem import Problem
from .pythons import Pythons
from .wheel_builds import wheel_builds, with_declared_runtime


@dataclass(frozen=True)
class Candidate:
    build: Build
    #: The Pythons that it runs on, as `major.minor`, newest first.
    pythons: tuple[str, ...]
    #: The conda package to ask for. None for a wheel.
    record: PackageRecord | None = None
    #: The conda package that holds its binaries, and states their dependencies.
    core: PackageRecord | None = None
    #: Why it cannot be had. It is still judged, so that a refusal can name the deeper cause.
    unavailable: Conflict | None = None


def candidates(problem: Problem, framework: Framework, near: str | None = None) -> Iterator[Candidate]:
    """Yield a framework's builds in the order in which to try them.

    1. Machine code comes before PTX only.
    2. Then comes the newest release, or the one nearest to `near` or to the preferred version.
    3. Then a build that has a Python on which everything works.
    4. Then conda's build, unless the request prefers the wheel.
    """
    problem = replace(problem, request=problem.request.about(framework))
    found = _conda_candidates(problem, framework)
    for build, unavailable in wheel_builds(problem, framework):
        found.append(Candidate(build, build.release.pythons, unavailable=unavailable))
    if framework in problem.ceiling:
        found = [each for each in found if order(each.build.release.series) <= order(problem.ceiling[framework])]
    if problem.anchor and problem.anchor.framework is framework:
        found = [each for each in found if _is_inside(each, problem.anchor.versions)]
    for candidate in _ranked(problem, framework, found, near):
        build = candidate.build
        # Reading a wheel's metadata takes a request to the index, so it waits until the candidate is reached.
        if build.manager == "pip" and not build.release.known and not candidate.unavailable:
            yield replace(candidate, build=with_declared_runtime(problem, build))
        else:
            yield candidate


def slowness(problem: Problem, candidate: Candidate) -> int:
    """Return 0 for a build with machine code for every card, 1 for one that needs PTX, and 2 for one with no code."""
    if problem.request.cpu:
        return 0
    return ("native", "jit", "none").index(fit.kernels(candidate.build.facts, problem.machines))


def _is_inside(candidate: Candidate, versions: str) -> bool:
    build = candidate.build
    # A build that is not available stands for its whole release.
    return (
        overlap(versions, f"{build.release.series}.*") if candidate.unavailable else contains(versions, build.version)
    )


def _prefers_wheel(problem: Problem, framework: Framework) -> bool:
    """Say whether the request prefers the wheel, or has wheels that were built against it."""
    if any(item.entry.prefer_wheel for item in problem.request.of("framework")):
        return True
    if problem.anchor and problem.anchor.framework is framework:
        return True
    known = filter(None, map(gpu_package, problem.gpu_wheels))
    return any(each.links_framework and each.framework == framework.name for each in known)


def _ranked(problem: Problem, framework: Framework, found: list[Candidate], near: str | None) -> list[Candidate]:
    first_manager = "pip" if _prefers_wheel(problem, framework) else "conda"
    pythons = Pythons(problem)
    allowed = pythons_in(problem.request.versions("python"))

    def merit(candidate: Candidate) -> tuple[object, ...]:
        suitable = any(pythons.suits([candidate.build], each) for each in candidate.pythons if each in allowed)
        return order(candidate.build.version), suitable, candidate.build.manager == first_manager

    # Each sort is stable, so the last one counts most.
    ranked = sorted(found, key=merit, reverse=True)
    if preferred := problem.preferred.find(*framework.all_names):
        version = preferred[1]
        ranked.sort(key=lambda each: (each.build.manager, each.build.full_version) != preferred)
        ranked.sort(key=lambda each: each.build.version != version.partition("+")[0])
        near = near or version
    if near:
        start = _position(framework, series(near))
        ranked.sort(key=lambda each: abs(_position(framework, each.build.release.series) - start))
    ranked.sort(key=lambda each: slowness(problem, each))
    return ranked


@cache
def _position(framework: Framework, release: str) -> int:
    """Count the catalogue's releases up to this one. A release beyond the catalogue counts one more."""
    count = sum(order(each.series) <= order(release) for each in framework.releases)
    return count + 1 if order(release) > order(framework.releases[0].series) else count


def _conda_candidates(problem: Problem, framework: Framework) -> list[Candidate]:
    request = problem.request
    if not request.allows("conda"):
        return []
    # Under any of the framework's names, the user's spec speaks of the one package that we ask conda for.
    specs = [MatchSpec(spec, name=framework.conda_package) for spec in request.conda_specs("framework")]
    specs = specs or [MatchSpec(framework.conda_package)]
    found = []
    for record in problem.channels.matching(specs[0]):
        is_prerelease = re.search("[a-z]", record.version)
        if is_prerelease or not all(spec.match(record) for spec in specs):
            continue
        core = _core(problem, framework, record)
        build = conda_build(framework, core) if core else None
        if not (core and build) or (build.code is None) != request.cpu:
            continue
        if pythons := pythons_in(needs(core, "python") or ANY):
            found.append(Candidate(build, pythons, record, core))

    def preference(candidate: Candidate) -> tuple[object, ...]:
        assert candidate.record
        code = candidate.build.code
        return (
            candidate.record in problem.preferred.records.values(),
            problem.preferred.python in candidate.pythons,
            order(candidate.pythons[0]),
            order(code.ptx_cuda if code else "0"),
            candidate.record.build_number,
        )

    return sorted(found, key=preference, reverse=True)


def _core(problem: Problem, framework: Framework, record: PackageRecord) -> PackageRecord | None:
    """Find the package that holds a build's binaries. Only its dependencies tell a GPU build from a CPU one."""
    for dependency in record.depends:
        if name_in(dependency) == framework.conda_core:
            return next(iter(problem.channels.matching(dependency)), None)
    return record
