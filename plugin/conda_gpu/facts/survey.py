"""Which releases of a framework a machine can run, by the catalogue alone."""

from __future__ import annotations

from dataclasses import dataclass

from .. import fit
from ..catalogue.frameworks import Build, Framework, Release
from ..conflicts import Conflict, distance
from ..model import Kernels, Machine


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
