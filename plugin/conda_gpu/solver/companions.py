"""Add the packages whose versions follow a framework's: Keras, torchvision and torchaudio."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..catalogue import packages
from ..catalogue.framework_rows import Companion
from ..catalogue.frameworks import Build
from ..catalogue.ranges import ANY, contains, intersect
from ..conda_api.dependencies import name_in
from ..conflicts import Conflict, ConflictError, NoCompanionBuild
from ..errors import Cause
from ..facts.packages import uses_cuda
from ..model import Manager, Package
from ..wheels import DistFile, Target, Wanted
from .attempt import Attempt
from .candidates import Candidate
from .problem import Problem


def add_companions(
    problem: Problem,
    attempt: Attempt,
    candidate: Candidate,
    target: Target,
    cutoff: datetime | None,
    dependencies: Mapping[str, str],
) -> None:
    """Add a build's companions to an attempt. Their wheels prefer versions released before `cutoff`.

    `dependencies` has the companions that other packages require, each with its range.
    """
    build = candidate.build
    for companion in build.framework.companions:
        request = problem.request.about(build.framework, companion)
        versions = build.release.companions.get(companion.name)
        is_required = companion.name in dependencies and not _resolver_matches(build)
        if not versions or not (request.of("companion") or companion.always or is_required):
            continue
        versions = intersect(versions, request.versions("companion"), dependencies.get(companion.name, ANY))
        attempt.limit(packages.conda_names(companion.name), versions)
        allowed = attempt.limits[companion.name]
        # Beside a framework's wheel, conda's companion would bring conda's own build of the framework.
        records = []
        if candidate.record and not request.requirements("companion"):
            records = problem.installable(companion.name, attempt.limits)
        if companion.compiled and candidate.record:
            attempt.ask_exactly(_conda_build(problem, companion, candidate.record, records))
        elif companion.compiled:
            file = _wheel_build(problem, build, companion, allowed, target)
            attempt.wanted.append(Wanted(Requirement(f"{file.name}=={file.version}"), cutoff, file))
        elif records and all(each.manager == "conda" for each in attempt.builds):
            attempt.specs.append(MatchSpec(companion.name))
        else:
            is_pinned = request.versions("companion") != ANY
            attempt.wanted.append(Wanted(_requirement(problem, companion.name, allowed), None if is_pinned else cutoff))


def mismatched_companions(builds: Sequence[Build], solved: Sequence[Package]) -> list[str]:
    """Return the compiled companions in a solve's result that may be for another build of the framework."""
    by_name = packages.by_project(solved)
    found = []
    for build in builds:
        for companion in build.framework.companions:
            package = by_name.get(companion.name)
            if not (package and companion.compiled and build.code) or _resolver_matches(build):
                continue
            if build.manager == "conda":
                matches = package.manager == "conda" and uses_cuda(package)
            else:
                matches = package.version.endswith(f"+{build.local}")
            if not matches:
                found.append(companion.name)
    return found


def _resolver_matches(build: Build) -> bool:
    """Say whether the wheel resolver finds a build's companions by itself. The index's usual wheels pin each other."""
    return build.manager == "pip" and not build.local


def _conda_build(
    problem: Problem, companion: Companion, framework: PackageRecord, records: list[PackageRecord]
) -> PackageRecord:
    """Choose the companion's record that was built against this record of the framework."""

    def fits(record: PackageRecord) -> bool:
        demands = [MatchSpec(entry) for entry in record.depends if name_in(entry) == framework.name]
        return all(spec.match(framework) for spec in demands) and uses_cuda(record) != problem.request.cpu

    fitting = list(filter(fits, records))
    if not fitting:
        raise _unavailable(companion.name, ANY, "conda")
    return problem.preferred.best_of(fitting)


def _wheel_build(problem: Problem, build: Build, companion: Companion, versions: str, target: Target) -> DistFile:
    """Find the companion's wheel that was built for this version and this variant of the framework's wheel."""
    index, name = problem.wheels, companion.name
    constraints = [each for each in index.constraints if canonicalize_name(each.name) == name]
    for version in index.versions(name):
        if version.is_prerelease or not all(version in each.specifier for each in constraints):
            continue
        if not (contains(versions, version.public) or contains(versions, str(version))):
            continue
        if file := _same_variant(problem, build, companion, version, target):
            demands = [each for each in index.requirements(file) if canonicalize_name(each.name) == build.distribution]
            if all(build.full_version in each.specifier for each in demands):
                return file
    raise _unavailable(name, versions, "pip")


def _same_variant(
    problem: Problem, build: Build, companion: Companion, version: Version, target: Target
) -> DistFile | None:
    """Find the companion's wheel of this version that was built for the same CUDA as the framework's."""
    index = problem.wheels
    if version.local == build.local:
        return index.best_file(companion.name, version, target)
    if version.local or not build.local or problem.platform not in companion.unlabelled_on:
        return None
    # The CPU wheel and each CUDA's wheel then have one file name. Only the folder tells them apart.
    framework_wheel = index.best_file(build.distribution, build.full_version, target)
    for file in index.wheels(companion.name, version, target, namesakes=True):
        beside_framework = framework_wheel is not None and _folder(file) == _folder(framework_wheel)
        if not file.yanked and (beside_framework or build.local in _folder(file).split("/")):
            return file
    return None


def _folder(file: DistFile) -> str:
    """Return the address of the folder that holds a wheel, or that holds its project's own folder."""
    return file.url.partition("?")[0].rpartition("/")[0].removesuffix(f"/{file.name}")


def _requirement(problem: Problem, name: str, versions: str) -> Requirement:
    """Turn a range in conda's syntax into a requirement, by way of the versions that the index has."""
    listed = [version for version in problem.wheels.versions(name) if not version.is_prerelease]
    inside = [version for version in listed if contains(versions, str(version))]
    if not inside:
        raise _unavailable(name, versions, "pip")
    oldest, newest = min(inside), max(inside)
    gaps = "".join(f",!={version}" for version in listed if oldest < version < newest and version not in inside)
    return Requirement(f"{name}>={oldest},<={newest}{gaps}")


def _unavailable(name: str, versions: str, manager: Manager) -> ConflictError:
    return ConflictError(Conflict(Cause.NOT_IN_CHANNELS, NoCompanionBuild(name, versions, manager)))
