"""Which releases of a framework or a GPU package a machine can run, by the catalogue alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .. import fit
from ..catalogue import gpu_packages
from ..catalogue.frameworks import Build, Framework, Release, frameworks
from ..catalogue.gpu_packages import ReleaseRow
from ..catalogue.ranges import ANY, lowest_version, order, overlap, series
from ..catalogue.tested_packages import without_build
from ..conflicts import Conflict, distance
from ..model import GpuFacts, Kernels, Lock, Machine


@dataclass(frozen=True)
class ReleaseFit:
    """The best official wheel of a release for one machine."""

    build: Build
    kernels: Kernels
    #: None if the machine can run it.
    conflict: Conflict | None


def release_fit(framework: Framework, release: Release, machine: Machine, *, vendor_index: bool = True) -> ReleaseFit:
    """Judge a release. Without `vendor_index`, a wheel that only the framework's own index has does not count."""
    builds = framework.release_wheels(release, machine.platform)
    if not vendor_index:
        on_default_index = [build for build in builds if not build.local]
        builds = on_default_index or [framework.cpu_build(release, release.series, "pip")]
    judged = [
        ReleaseFit(build, fit.kernels(build.facts, [machine]), fit.conflict_on_any_runtime(build.facts, [machine]))
        for build in builds
    ]
    fitting = [each for each in judged if each.conflict is None]
    if fitting:
        return min(fitting, key=lambda each: each.kernels != "native")
    return min(judged, key=_distance)


def newest(framework: Framework, machine: Machine, *, vendor_index: bool = True) -> ReleaseFit:
    """Return the release that a plan would prefer. If none runs, return the one that comes nearest."""
    seen = []
    for release in framework.releases:
        found = release_fit(framework, release, machine, vendor_index=vendor_index)
        if found.conflict is None and found.kernels == "native":
            return found
        seen.append(found)
    through_ptx = [each for each in seen if each.conflict is None]
    return through_ptx[0] if through_ptx else min(reversed(seen), key=_distance)


def _distance(found: ReleaseFit) -> tuple[object, ...]:
    assert found.conflict
    return distance(found.conflict)


@dataclass(frozen=True)
class RowFit:
    """One range of a GPU package's releases, for one machine."""

    name: str
    row: ReleaseRow
    #: None for a range that has no GPU code of its own.
    kernels: Kernels | None
    #: None if the machine can run it.
    conflict: Conflict | None

    @property
    def first_version(self) -> str:
        return lowest_version(self.row.versions) or "0"


def package_names(name: str) -> list[str]:
    """Return the projects with rows that a name stands for. A bare name such as spconv covers spconv-cu126."""
    return sorted(each for each in gpu_packages.names() if name in (each, without_build(each)))


def row_fits(name: str, machine: Machine) -> list[RowFit]:
    """Judge each range of a project's releases that has a wheel for the machine's platform. The newest is first."""
    known = gpu_packages.gpu_package(name)
    if known is None:
        return []
    found = []
    for row in known.releases:
        if machine.platform not in row.platforms:
            continue
        cards = [gpu.capability for gpu in machine.gpus]
        facts = replace(known.facts(name, "", row, cards), title="it")
        kernels = fit.kernels(facts, [machine]) if facts.code else None
        conflict = fit.wheel_conflict(facts, (), [machine]) or _framework_conflict(facts, machine)
        found.append(RowFit(name, row, kernels, conflict))
    return found


def _framework_conflict(facts: GpuFacts, machine: Machine) -> Conflict | None:
    """Return what stops the releases of the framework that a package needs, or None if the machine runs one."""
    if facts.built_for is None or facts.built_for.versions == ANY:
        return None
    framework = frameworks()[facts.built_for.framework]
    releases = [each for each in framework.releases if overlap(facts.built_for.versions, f"{each.series}.*")]
    conflicts = [release_fit(framework, release, machine).conflict for release in releases]
    return min(filter(None, conflicts), key=distance, default=None) if all(conflicts) else None


def allowed_by_newer_driver(lock: Lock, machine: Machine) -> list[tuple[str, str]]:
    """Return the packages of a lock, each with a release that a machine's driver runs and the lock's did not."""
    drivers = [each.driver for each in lock.machines if each.driver and each.platform == machine.platform]
    oldest = min(drivers, key=lambda driver: order(driver.cuda), default=None)
    if not (oldest and machine.driver and machine.gpus) or order(machine.driver.cuda) <= order(oldest.cuda):
        return []
    before = replace(machine, driver=oldest)
    found = []
    for stack in lock.stacks:
        framework = frameworks()[stack.name]
        old, new = (newest(framework, each, vendor_index=False) for each in (before, machine))
        floor = stack.version if old.conflict else max(stack.version, old.build.version, key=order)
        if not new.conflict and order(series(new.build.version)) > order(series(floor)):
            found.append((stack.name, series(new.build.version)))
    for package in lock.managed_by("pip"):
        old_row, new_row = (_newest_row(package.name, each) for each in (before, machine))
        is_newer = new_row and order(new_row.first_version) > order(package.version.partition("+")[0])
        if new_row and is_newer and (old_row is None or old_row.row != new_row.row):
            found.append((package.name, new_row.first_version))
    return found


def _newest_row(name: str, machine: Machine) -> RowFit | None:
    return next((each for each in row_fits(name, machine) if each.conflict is None), None)
