"""Match the catalogue's wheels of a framework with the versions that the wheel index lists."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from ..catalogue import cuda
from ..catalogue.frameworks import Build, Framework, Release
from ..catalogue.ranges import ANY, contains, order, overlap, without_labels
from ..catalogue.variants import inferred_wheel
from ..conflicts import Conflict, IndexUnreadable, NotOnIndex, OnlyAtVendor, PipConstraint
from ..errors import Cause, Refusal
from .problem import Problem

#: A project's name and one of its versions, with any local label.
Listed = tuple[str, str]


def wheel_builds(problem: Problem, framework: Framework) -> Iterator[tuple[Build, Conflict | None]]:
    """Yield each wheel that the request allows, with the reason why it cannot be had if there is one.

    The index's versions come first. The catalogue's releases that the index lacks follow, so that a refusal can say
    what would have fitted. The problem's request must be about this framework only.
    """
    if not problem.request.allows("pip"):
        return
    known = _catalogue_builds(problem, framework)
    newest = _release_builds(problem, framework, framework.releases[0])
    names = {build.distribution for build in (*known, *newest) if build.code or problem.request.cpu}
    # conda's builds can serve without the index, so a failure to read it does not end the search.
    listed: list[Listed] = []
    unreadable = None
    try:
        listed = _listed(problem, names)
    except Refusal as refusal:
        advice = tuple(alternative.note for alternative in refusal.alternatives)
        unreadable = Conflict(Cause.DOWNLOAD_FAILED, IndexUnreadable(refusal.message, advice))

    offered = set()
    for build in _listed_builds(problem, framework, listed):
        offered.add(_variant(build))
        yield build, _constrained(problem, build)
    for build in known:
        if _variant(build) not in offered:
            yield build, unreadable or _constrained(problem, build) or _not_listed(problem, build)


def with_declared_runtime(problem: Problem, build: Build) -> Build:
    """Take the CUDA and cuDNN of a release that is newer than the catalogue from its wheel's requirements."""
    if not build.code:
        return build
    for python in build.release.pythons:
        if file := problem.wheels.best_file(build.distribution, build.full_version, problem.target(f"{python}.99")):
            declared = cuda.declared_runtime(problem.wheels.requirements(file))
            return replace(build, cuda=declared[0], cudnn=declared[1]) if declared else build
    return build


def _variant(build: Build) -> tuple[object, ...]:
    return build.release, build.distribution, build.local, build.selects


def _catalogue_builds(problem: Problem, framework: Framework) -> list[Build]:
    """Return the wheels of each release that the request allows, whatever the index has."""
    wanted = problem.request.versions("framework")
    releases = [each for each in framework.releases if overlap(without_labels(wanted), f"{each.series}.*")]
    builds = [build for release in releases for build in _release_builds(problem, framework, release)]
    label = re.search(r"\+(cu\d+)", wanted)
    if not label or problem.request.cpu:
        return builds
    with_label = [build for build in builds if build.local == label[1]]
    inferred = (inferred_wheel(framework, each, each.series, problem.platform, label[1]) for each in releases)
    return with_label or [build for build in inferred if build]


def _release_builds(problem: Problem, framework: Framework, release: Release) -> list[Build]:
    if problem.request.cpu:
        return [framework.cpu_build(release, release.series, "pip")]
    return _selected(problem, framework, framework.release_wheels(release, problem.platform))


def _selected(problem: Problem, framework: Framework, builds: list[Build]) -> list[Build]:
    """Keep the wheels that the request's names and extras ask for, such as `cupy-cuda12x` or `jax[cuda13]`."""
    request = problem.request
    words = {*request.extras, *(item.name for item in request.of("framework"))} & framework.selectors
    return [build for build in builds if not build.code or words <= set(build.selects)]


def _listed(problem: Problem, names: set[str]) -> list[Listed]:
    problem.wheels.prefetch(names)
    return [
        (name, str(version))
        for name in sorted(names)
        for version in problem.wheels.versions(name)
        if not version.is_prerelease
    ]


def _listed_builds(problem: Problem, framework: Framework, listed: list[Listed]) -> Iterator[Build]:
    """Yield the builds that the index lists and the request allows."""
    wanted = problem.request.versions("framework")
    labels: dict[str, set[str]] = defaultdict(set)
    for _, full_version in listed:
        version, _, label = full_version.partition("+")
        labels[version].add(label)
    on_index = set(listed)
    for version in labels:
        release = framework.release(version)
        if not release or not contains(without_labels(wanted), version):
            continue
        for build in _version_builds(problem, framework, release, version, labels[version]):
            allowed = contains(wanted, build.full_version if "+" in wanted else version)
            if allowed and (build.distribution, build.full_version) in on_index:
                yield build


def _version_builds(
    problem: Problem, framework: Framework, release: Release, version: str, labels: set[str]
) -> list[Build]:
    """Describe the wheels of one version. `labels` has the local labels that the index lists for it."""
    if problem.request.cpu:
        cpu = framework.cpu_build(release, version, "pip")
        # For some frameworks the default index's Linux wheel is the GPU one, and their own index has a smaller one.
        return [replace(cpu, local="cpu"), cpu]
    with_rows = framework.wheels(release, version, problem.platform)
    without_rows = []
    for label in labels - {build.local or "" for build in with_rows}:
        build = inferred_wheel(framework, release, version, problem.platform, label)
        if build and _has_file(problem, build):
            without_rows.append(build)
    without_rows.sort(key=lambda build: order(build.cuda.removesuffix(".*")), reverse=True)
    return _selected(problem, framework, [*with_rows, *without_rows])


def _has_file(problem: Problem, build: Build) -> bool:
    targets = (problem.target(f"{python}.99") for python in build.release.pythons)
    return any(problem.wheels.wheels(build.distribution, Version(build.full_version), target) for target in targets)


def _not_listed(problem: Problem, build: Build) -> Conflict:
    if build.local and not problem.wheels.has_own_index(build.distribution):
        return Conflict(Cause.NOT_IN_CHANNELS, OnlyAtVendor(), builds=(build,))
    wanted = problem.request.versions("framework")
    version = build.full_version if wanted == ANY or build.local else wanted
    return Conflict(Cause.NOT_IN_CHANNELS, NotOnIndex(build.distribution, version))


def _constrained(problem: Problem, build: Build) -> Conflict | None:
    for constraint in problem.wheels.constraints:
        applies = canonicalize_name(constraint.name) == build.distribution and not constraint.marker
        if applies and build.full_version not in constraint.specifier:
            return Conflict(Cause.CONFLICT, PipConstraint(str(constraint)), builds=(build,))
    return None
