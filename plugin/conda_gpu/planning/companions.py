"""Adds to a recipe the packages whose versions follow a framework's: Keras, torchvision, torchaudio."""

from __future__ import annotations

from datetime import datetime

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..catalogue import packages
from ..catalogue.frameworks import Build, Companion
from ..catalogue.ranges import ANY, contains, intersect
from ..catalogue.rules import Misfit
from ..conda_api.dependencies import uses_cuda
from ..errors import Cause
from ..wheels import DistFile, Target, Wanted
from .offers import Offer
from .recipe import Recipe
from .search import Rejected, Search


def add_companions(search: Search, recipe: Recipe, offer: Offer, target: Target, era: datetime | None) -> None:
    build = offer.build
    for companion in build.framework.companions:
        request = search.request.about(build.framework, companion)
        versions = build.release.companions.get(companion.name)
        if not versions or not (request.of("companion") or companion.always):
            continue
        recipe.limit(packages.conda_names(companion.name), intersect(versions, request.versions("companion")))
        limits = search.system_limits | recipe.limits
        # Beside a wheel, conda's would bring conda's own build of the framework.
        from_conda = offer.record is not None and not request.requirements("companion")
        records = search.channels.installable(companion.name, limits) if from_conda else []
        if companion.compiled and offer.record:
            recipe.ask_exactly(_conda_twin(search, build, companion, offer.record, records))
        elif companion.compiled:
            file = _wheel_twin(search, build, companion, limits[companion.name], target)
            recipe.wanted.append(Wanted(Requirement(f"{file.name}=={file.version}"), era, file))
        elif records and all(each.manager == "conda" for each in recipe.builds):
            recipe.specs.append(MatchSpec(companion.name))
        else:
            requirement = _any_wheel(search, build, companion.name, limits[companion.name])
            recipe.wanted.append(Wanted(requirement, era if request.versions("companion") == ANY else None))


def _conda_twin(
    search: Search, build: Build, companion: Companion, framework: PackageRecord, records: list[PackageRecord]
) -> PackageRecord:
    def fits(record: PackageRecord) -> bool:
        demands = [MatchSpec(entry) for entry in record.depends if entry.split()[0] == framework.name]
        return all(spec.match(framework) for spec in demands) and uses_cuda(record) != search.request.cpu

    if not (fitting := list(filter(fits, records))):
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"the channels have no {companion.name} for conda's {build}"))
    return search.best_of(fitting)


def _wheel_twin(search: Search, build: Build, companion: Companion, versions: str, target: Target) -> DistFile:
    """Of the same variant as the framework's wheel, and made for its very version."""
    index, name = search.wheels, companion.name
    limits = [limit for limit in index.settings.constraints if canonicalize_name(limit.name) == name]
    for version in index.versions(name):
        wanted = contains(versions, version.public) or contains(versions, str(version))
        allowed = all(version in limit.specifier for limit in limits) and not version.is_prerelease
        if wanted and allowed and (file := _same_variant(search, build, companion, version, target)):
            demands = [each for each in index.requirements(file) if canonicalize_name(each.name) == build.distribution]
            if all(build.full_version in each.specifier for each in demands):
                return file
    raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"the wheel index has no {name} {versions} for {build}"))


def _same_variant(
    search: Search, build: Build, companion: Companion, version: Version, target: Target
) -> DistFile | None:
    """Find the companion's wheel of this version that was built for the same CUDA as the framework's."""
    index = search.wheels
    if version.local == build.local:
        return index.best_file(companion.name, version, target)
    if version.local or not build.local or search.platform not in companion.unlabelled_on:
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


def _any_wheel(search: Search, build: Build, name: str, versions: str) -> Requirement:
    """A range of conda's as a requirement, by way of the versions that exist."""
    listed = [version for version in search.wheels.versions(name) if not version.is_prerelease]
    if not (inside := [version for version in listed if contains(versions, str(version))]):
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"{build} needs {name} {versions}, which the wheel index lacks"))
    holes = "".join(f",!={v}" for v in listed if min(inside) < v < max(inside) and v not in inside)
    return Requirement(f"{name}>={min(inside)},<={max(inside)}{holes}")
