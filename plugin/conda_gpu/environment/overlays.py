"""Deals with the wheels that pip put in the place of a conda package's files, as `pip install -U pip` does.

conda keeps its record of such a package. A lock then has both, and the wheel is installed last.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from conda.models.match_spec import MatchSpec
from packaging.specifiers import SpecifierSet

from ..catalogue.frameworks import framework_of
from ..catalogue.packages import wheel_name
from ..catalogue.ranges import ANY, contains, from_pep440, series
from ..conda_api.dependencies import needs
from ..conda_api.installed import Installed
from ..model import Lock, Package
from ..wheels import Target, WheelIndex
from .guard.holds import conda_holds
from .names import is_python_package
from .snapshot import locate_wheels


def in_lock(lock: Lock) -> dict[str, Package]:
    """Return, by the wheel's name, each of a lock's conda packages that one of its wheels lies on."""
    wheels = {package.name for package in lock.managed_by("pip") if not framework_of(package.name)}
    python_packages = filter(is_python_package, lock.managed_by("conda"))
    return {wheel_name(package.name): package for package in python_packages if wheel_name(package.name) in wheels}


def disturbed(lock: Lock, installed: Installed) -> set[str]:
    """Return the installed wheels whose files conda would delete or overwrite on the way to a lock."""
    planned = {package.name: package for package in lock.managed_by("conda")}
    beneath = {*installed.hollow, *(package.name for package in in_lock(lock).values())}
    changing = {wheel_name(name) for name in beneath if not _is_installed(planned.get(name), installed)}
    return changing & installed.wheels.keys()


def with_harmless(
    lock: Lock, installed: Installed, earlier: Lock | None, index: WheelIndex, unwanted: Collection[str]
) -> Lock:
    """Add to a plan's lock each such wheel that suits the rest, unless conda's package changes or is guarded."""
    if not installed.hollow or series(installed.records["python"].version) != series(lock.python):
        return lock
    held = {hold.name for hold in conda_holds(lock)}
    planned = {package.name for package in lock.managed_by("pip")}
    staying = {}
    for package in lock.managed_by("conda"):
        name = wheel_name(package.name)
        wheel = installed.wheels.get(name)
        if not wheel or package.name not in installed.hollow or not _is_installed(package, installed):
            continue
        if package.name in held or package.facts or framework_of(name) or name in planned or name in unwanted:
            continue
        if all(contains(versions, wheel.version.partition("+")[0]) for versions in _limits(package, lock)):
            staying[name] = wheel
    target = Target(lock.platform, lock.python, lock.machines[0].glibc)
    found = locate_wheels(replace(installed, wheels=staying), earlier, index, target)
    return replace(lock, packages=(*lock.packages, *filter(None, found.values())))


def _is_installed(package: Package | None, installed: Installed) -> bool:
    record = installed.records.get(package.name) if package else None
    return bool(package and record and (record.version, record.build) == (package.version, package.build))


def _limits(package: Package, lock: Lock) -> Iterator[str]:
    """Yield each range that a lock's request and its other packages allow of a conda package."""
    for spec in map(MatchSpec, lock.request.specs):
        if spec.name == package.name:
            yield str(spec.version or ANY)
    for other in lock.managed_by("conda"):
        yield needs(other, package.name) or ANY
    for wheel in lock.managed_by("pip"):
        limit = wheel.dependencies.get(wheel_name(package.name), ANY)
        if limit != ANY:
            yield from_pep440(SpecifierSet(limit))
