"""The builds of a framework that the channels and the index offer, best first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..catalogue import cuda, rules
from ..catalogue.frameworks import Build, Framework
from ..catalogue.ranges import ANY, both, contains, from_pep440, order, overlap, series
from ..catalogue.rules import Misfit
from ..conda_api.index import needs
from ..errors import Cause, Refusal
from .search import Search


@dataclass(frozen=True)
class Offer:
    build: Build
    #: As `major.minor`, newest first.
    pythons: tuple[str, ...]
    #: The conda package to ask for. None for a wheel.
    record: PackageRecord | None = None
    #: Why it cannot be had. It is still judged, so that a refusal can name the deeper cause.
    absent: Misfit | None = None


def offers(search: Search, near: str | None = None) -> list[Offer]:
    """Machine code before PTX only; then the newest release, or the one nearest `near` or to what is installed;
    then the conda build.
    """
    found = [*_conda_offers(search), *_wheel_offers(search)]
    found.sort(key=lambda offer: (order(offer.build.version), offer.record is not None), reverse=True)
    framework = search.request.framework
    if present := search.present(*framework.all_names):
        found.sort(key=lambda offer: (offer.build.manager, offer.build.version) != present)
        found.sort(key=lambda offer: offer.build.version != present[1])
    if near := near or (present and present[1]):
        position = _position(framework, near)
        found.sort(key=lambda offer: abs(_position(framework, offer.build.version) - position))
    if not search.request.cpu:
        found.sort(key=lambda offer: ("native", "jit", "none").index(rules.kernels(offer.build, search.machines)))
    return found


def _position(framework: Framework, version: str) -> int:
    return sum(order(release.series) <= order(series(version)) for release in framework.releases)


def _conda_offers(search: Search) -> Iterator[Offer]:
    request = search.request
    framework = request.framework
    if not request.allows("conda"):
        return
    # Under any of its names, the user's spec speaks of the one package that we ask conda for.
    specs = [MatchSpec(spec, name=framework.data["conda_package"]) for spec in request.conda_specs("framework")]
    specs = specs or [MatchSpec(framework.data["conda_package"])]
    found = []
    for record in search.channels.matching(specs[0]):
        release = framework.release(record.version)
        if release is None or not all(spec.match(record) for spec in specs) or re.search("[a-z]", record.version):
            continue
        core = _core(search, record)
        cuda_range = needs(core, *cuda.CUDA_PACKAGES)
        python = needs(core, "python") or ANY
        pythons = tuple(f"3.{minor}" for minor in range(30, 4, -1) if overlap(python, f"3.{minor}.*"))
        if (cuda_range is None) != request.cpu or not pythons:
            continue
        if cuda_range is None:
            build = Build(framework, release, record.version, "conda", None, ANY, ANY, release.known)
        else:
            cudnn_range = needs(core, *cuda.CUDNN_PACKAGES) or release.cudnn
            build = framework.conda_build(release, record.version, record.build, cuda_range, cudnn_range)
        found.append(Offer(build, pythons, record))

    def preference(offer: Offer) -> tuple[object, ...]:
        assert offer.record
        built_with = offer.build.code.ptx_cuda if offer.build.code else "0"
        installed = offer.record in search.installed.records.values()
        return (
            installed,
            search.present_python in offer.pythons,
            order(offer.pythons[0]),
            order(built_with),
            offer.record.build_number,
        )

    yield from sorted(found, key=preference, reverse=True)


def _core(search: Search, record: PackageRecord) -> PackageRecord:
    """The package that holds a build's binaries: only its dependencies tell a GPU build from a CPU one."""
    name = search.request.framework.data["conda_core"]
    specs = (MatchSpec(entry) for entry in record.depends if entry.split()[0] == name)
    return next((core for spec in specs for core in search.channels.matching(spec)), record)


def _wheel_offers(search: Search) -> Iterator[Offer]:
    request = search.request
    framework, wanted = request.framework, request.versions("framework")
    if not request.allows("pip"):
        return
    releases = [release for release in framework.releases if overlap(wanted, f"{release.series}.*")]
    newest = framework.releases[0].series
    versions, failure = _listed(search, [*(release.series for release in releases), newest])
    for version in versions:
        if contains(wanted, version) and (release := framework.release(version)):
            build = framework.wheel(release, version, search.platform)
            yield Offer(build if release.known else _from_metadata(search, build), release.pythons)
    for release in releases:
        if not any(series(version) == release.series and contains(wanted, version) for version in versions):
            build = framework.wheel(release, release.series, search.platform)
            name = framework.distribution(release.series, cpu=request.cpu)
            lacking = f"the wheel index has no {name} {release.series if wanted == ANY else wanted}"
            yield Offer(build, release.pythons, absent=failure or Misfit(Cause.NOT_IN_CHANNELS, lacking))


def _listed(search: Search, releases: list[str]) -> tuple[list[str], Misfit | None]:
    """The versions on the index, or why it cannot be read: conda's builds can serve without it."""
    framework, cpu = search.request.framework, search.request.cpu
    names = {framework.distribution(release, cpu=cpu) for release in releases}
    try:
        listed = {name: search.wheels.versions(name) for name in sorted(names)}
    except Refusal as refusal:
        advice = tuple(alternative.note for alternative in refusal.alternatives)
        return [], Misfit(Cause.DOWNLOAD_FAILED, refusal.message.rstrip("."), advice=advice)
    return [
        str(version)
        for name, versions in listed.items()
        for version in versions
        if not (version.is_prerelease or version.local) and framework.distribution(str(version), cpu=cpu) == name
    ], None


def _from_metadata(search: Search, build: Build) -> Build:
    """A release newer than the catalogue names its CUDA and cuDNN in its extra."""
    name = build.framework.distribution(build.version, cpu=search.request.cpu)
    files = (search.wheels.best_file(name, build.version, search.target(f"{p}.0")) for p in build.release.pythons)
    file = next(filter(None, files), None)
    declared: dict[str, Requirement] = {
        canonicalize_name(requirement.name): requirement
        for requirement in (search.wheels.requirements(file) if file else ())
    }
    for family in cuda.families():
        if family.wheel_anchor in declared and family.wheel_cudnn in declared:
            return replace(
                build,
                cuda=both(family.cuda, from_pep440(declared[family.wheel_anchor].specifier)),
                cudnn=from_pep440(declared[family.wheel_cudnn].specifier),
            )
    return build
