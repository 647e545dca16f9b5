"""Decide what to try next for an extension that was built for another release of its framework."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta

from packaging.version import Version

from ..catalogue.ranges import order, overlap, series
from ..conflicts import Conflict, WrongFramework
from ..model import Package
from ..wheels import Target
from .problem import Problem

#: For so long after a framework's release, extensions are still built for the one before.
_CATCHING_UP = timedelta(days=30)


def framework_is_too_new(conflict: Conflict) -> bool:
    detail = conflict.detail
    if not isinstance(detail, WrongFramework) or detail.versions is None:
        return False
    return not overlap(detail.versions, f">={detail.build.version}")


def of_a_later_time(problem: Problem, extension: Package, conflict: Conflict, python: str) -> list[Package]:
    """Return an extension's older releases that still came well after the framework was superseded.

    They were probably built for a newer framework too, and each would cost a download to find that out.
    """
    if not isinstance(conflict.detail, WrongFramework) or extension.manager != "pip":
        return []
    build, target = conflict.detail.build, problem.target(f"{python}.99")
    name = build.framework.release_wheels(build.release, problem.platform)[0].distribution
    newer = [each for each in problem.wheels.versions(name) if order(series(str(each))) > order(build.release.series)]
    superseded = min(filter(None, (_uploaded(problem, name, each, target) for each in newer)), default=None)
    if superseded is None:
        return []
    found = []
    for version in problem.wheels.versions(extension.name):
        uploaded = _uploaded(problem, extension.name, version, target)
        if uploaded and uploaded > superseded + _CATCHING_UP and version < Version(extension.version):
            found.append(replace(extension, version=str(version)))
    return found


def _uploaded(problem: Problem, name: str, version: Version, target: Target) -> datetime | None:
    files = [] if version.is_prerelease else problem.wheels.wheels(name, version, target)
    return min((file.uploaded for file in files if file.uploaded), default=None)
