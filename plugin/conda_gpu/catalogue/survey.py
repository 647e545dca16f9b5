"""What a machine can run, release by release, by the catalogue alone."""

from __future__ import annotations

from dataclasses import dataclass

from ..model import Kernels, Machine
from . import rules
from .frameworks import Build, Framework, Release


@dataclass(frozen=True)
class Standing:
    """The best official wheel of a release, and what stops it if anything does."""

    build: Build
    kernels: Kernels
    stop: rules.Misfit | None


def standing(framework: Framework, release: Release, machine: Machine) -> Standing:
    found = [
        Standing(build, rules.kernels(build, [machine]), rules.best_case(build, [machine]))
        for build in framework.release_wheels(release, machine.platform)
    ]
    if fitting := [each for each in found if each.stop is None]:
        return min(fitting, key=lambda each: each.kernels != "native")
    return min(found, key=_distance)


def newest(framework: Framework, machine: Machine) -> Standing:
    """The release that a plan would prefer, or the one that comes nearest to running."""
    seen = []
    for release in framework.releases:
        found = standing(framework, release, machine)
        if found.stop is None and found.kernels == "native":
            return found
        seen.append(found)
    return next((each for each in seen if each.stop is None), None) or min(reversed(seen), key=_distance)


def _distance(standing: Standing) -> tuple[object, ...]:
    assert standing.stop
    return rules.distance(standing.stop)
