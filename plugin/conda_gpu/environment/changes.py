"""Computes the changes that turn what an environment holds into what a lock says."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.packages import wheel_name
from ..catalogue.ranges import series
from ..conda_api.installed import Installed, is_stub, project_of, read_installed
from ..conda_api.records import to_package
from ..errors import Refusal
from ..model import Deferred, Lock, Manager, Package, Variable
from ..wheels import WheelIndex
from . import overlays, own_builds
from .changing.ownership import dist_infos
from .names import by_pip_name, is_python_package, pip_name
from .twins import replaced_twins, sharing_files


@dataclass(frozen=True)
class Changes:
    add: tuple[Package, ...]
    #: The names of the conda packages to remove. A package whose version changes is both removed and added.
    unlink: tuple[str, ...] = ()
    #: The names of the wheels to remove.
    uninstall: tuple[str, ...] = ()
    #: Whether an existing environment is changed. Otherwise the environment is built from nothing.
    in_place: bool = False
    #: The lock's deferred requirements and variables that the environment already has.
    settled: frozenset[Deferred | Variable] = frozenset()
    #: The deferred requirements that were installed before, and are built again.
    rebuilt: frozenset[Deferred] = frozenset()
    #: The user's own builds. The files of one that must be removed are set aside, and not deleted.
    own_builds: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()
    #: What the environment holds before a change in place.
    before: Installed = field(default_factory=Installed, compare=False, repr=False)
    #: The environment as it stands before the change, if no revision has that state yet.
    unrecorded: Lock | None = None

    def added(self, manager: Manager) -> tuple[Package, ...]:
        return tuple(package for package in self.add if package.manager == manager)

    def versions(self) -> list[tuple[str, str | None, str | None]]:
        """Return the name of each package that changes, with its version before and after. None stands for absence."""
        old = {name: record.version for name, record in self.before.records.items() if name in self.unlink}
        old |= {name: wheel.version for name, wheel in self.before.wheels.items() if name in self.uninstall}
        new = {package.name: package.version for package in self.add}
        return [(name, old.get(name), new.get(name)) for name in sorted({*old, *new})]


def plan_replacement(add: tuple[Package, ...], prefix: Path, earlier: Lock | None, index: WheelIndex) -> Changes:
    """Return the changes that put these packages in the place of all that an environment holds."""
    try:
        installed = read_installed(prefix)
    except Refusal:  # A broken environment can be replaced too. Whatever is not in its lock may be the user's.
        locked = set(by_pip_name(earlier)) if earlier else set()
        wheels = frozenset(project_of(info) for info in dist_infos(prefix) if not is_stub(info))
        return Changes(add, own_builds=wheels - locked)
    return Changes(add, own_builds=own_builds.find(installed, earlier, index, installed.wheels))


def plan_changes(
    lock: Lock,
    installed: Installed,
    earlier: Lock | None,
    index: WheelIndex,
    named: Collection[str] = (),
    damaged: Collection[str] = (),
    unwanted: Collection[str] = (),
) -> Changes:
    """Return the changes that lead to `lock`. `damaged` packages are installed again.

    A wheel that neither lock has is the user's. It stays, unless it is `unwanted`.

    The user's own build of a package is normally kept. It is replaced if it is `named`, if it is a part of the GPU
    stack, if it is `damaged` and mixed with another version, if it shares its files with a twin, or if Python changes.
    """
    unprotected = _difference(lock, installed, earlier, damaged, unwanted, kept=())
    own = own_builds.find(installed, earlier, index, unprotected.uninstall)
    kept = {name for name in own if name not in named and not own_builds.is_part_of_stack(name, lock)}
    kept -= {name for name in own if name in damaged and installed.wheels[name].mixed}
    kept -= replaced_twins(lock).keys() | sharing_files(kept, set(unprotected.uninstall))
    if _python_changes(lock, installed):
        kept.clear()
    found = _difference(lock, installed, earlier, damaged, unwanted, kept)
    warnings = []
    for name in sorted(own.intersection(unprotected.uninstall)):
        version = installed.wheels[name].version
        if name in kept:
            _refuse_overwriting(name, installed, found)
            stack_moves = not earlier or _framework_versions(earlier) != _framework_versions(lock)
            own_builds.check_fit(name, version, lock, found.add, stack_moves=stack_moves or name in damaged)
            warnings.append(f"{name} {version} is your own build, and stays. The lock cannot rebuild it elsewhere.")
        else:
            warnings.append(f"{name} {version} is your own build, and must go. Its files are set aside, not deleted.")
    return replace(found, own_builds=own, warnings=tuple(warnings), before=installed)


def _refuse_overwriting(name: str, installed: Installed, found: Changes) -> None:
    """Refuse to link or unlink the conda package that shares its files with the user's own build of `name`."""
    unlinked = [to_package(installed.records[each]) for each in found.unlink]
    if name in map(pip_name, (*unlinked, *found.added("conda"))):
        reason = f"This change would put conda's {name} in its place, or remove it"
        raise own_builds.refusal(name, installed.wheels[name].version, reason)


def _difference(
    lock: Lock,
    installed: Installed,
    earlier: Lock | None,
    damaged: Collection[str],
    unwanted: Collection[str],
    kept: Collection[str],
) -> Changes:
    """Return the changes that lead to `lock` and leave the `kept` wheels alone."""
    uninstall = _wheels_to_uninstall(lock, installed, earlier, damaged, unwanted, kept)
    # Uninstalling a wheel also deletes files of the conda package that it was installed over.
    overwritten = uninstall | _framework_names(lock) if uninstall & _framework_names(lock) else uninstall
    overwritten = overwritten | sharing_files(by_pip_name(lock), uninstall)
    new_python = _python_changes(lock, installed)

    def stays(package: Package) -> bool:
        if package.manager == "pip":
            return package.name in installed.wheels and package.name not in uninstall
        record = installed.records.get(package.name)
        if not record or (record.version, record.build) != (package.version, package.build):
            return False
        name = pip_name(package)
        if name in overwritten or (package.name in damaged and name not in kept):
            return False
        # Even a noarch package is installed in the folder of one Python version.
        return not (new_python and is_python_package(package))

    linked = {package.name for package in lock.managed_by("conda") if stays(package)}
    settled: frozenset[Deferred | Variable] = frozenset()
    rebuilt: frozenset[Deferred] = frozenset()
    if earlier:
        settled = frozenset(earlier.variables)
        # A build from source works only with the Python and the frameworks that it was built for.
        if new_python or _framework_versions(earlier) != _framework_versions(lock):
            rebuilt = frozenset(earlier.deferred)
        else:
            settled |= frozenset(earlier.deferred)
    return Changes(
        add=tuple(package for package in lock.packages if not stays(package)),
        unlink=tuple(sorted(set(installed.records) - linked)),
        uninstall=tuple(sorted(uninstall)),
        in_place=True,
        settled=settled,
        rebuilt=rebuilt,
    )


def _wheels_to_uninstall(
    lock: Lock,
    installed: Installed,
    earlier: Lock | None,
    damaged: Collection[str],
    unwanted: Collection[str],
    kept: Collection[str],
) -> set[str]:
    """Return the wheels to remove or replace."""
    wanted = {package.name: package.version for package in lock.managed_by("pip")}
    framework_names = _framework_names(lock)
    managed = {*wanted, *framework_names, *replaced_twins(lock)}
    managed.update(filter(None, map(pip_name, filter(is_python_package, lock.managed_by("conda")))))
    dropped = {*unwanted, *(package.name for package in earlier.managed_by("pip"))} if earlier else set(unwanted)
    dropped -= managed
    new_python = _python_changes(lock, installed)
    if not new_python:
        outside_the_lock = (installed.wheels.keys() - managed - dropped).union(kept)
        dropped -= _required_by(outside_the_lock, installed, among=dropped)
    managed |= dropped
    uninstall = set()
    for name in managed.intersection(installed.wheels).difference(kept):
        if new_python or name in damaged or wanted.get(name) != installed.wheels[name].version:
            uninstall.add(name)
    uninstall |= overlays.disturbed(lock, installed).difference(kept)
    # A framework's distributions share their files, so removing one damages the others.
    if uninstall & framework_names:
        uninstall |= framework_names.intersection(installed.wheels)
    # The same goes for a GPU wheel and its CPU twin, whichever manager installed the one that is removed.
    leaving = uninstall | _leaving_conda_packages(lock, installed)
    return uninstall | sharing_files(managed.intersection(installed.wheels), leaving)


def _required_by(wheels: Collection[str], installed: Installed, among: Collection[str]) -> set[str]:
    """Return those of `among` that some wheels require, directly or through others of `among`."""
    found: set[str] = set()
    waiting = list(wheels)
    while waiting:
        for name in installed.wheels[waiting.pop()].requires:
            # A framework that the plan replaces would clash with its successor.
            if name in among and name in installed.wheels and name not in found and not framework_of(name):
                found.add(name)
                waiting.append(name)
    return found


def _leaving_conda_packages(lock: Lock, installed: Installed) -> set[str]:
    """Return the wheel names of the installed conda packages that the lock does not have."""
    locked = {package.name for package in lock.managed_by("conda")}
    return {wheel_name(name) for name in installed.records if name not in locked}


def _framework_names(lock: Lock) -> set[str]:
    """Return every package name of the lock's frameworks."""
    return {name for stack in lock.stacks for name in frameworks()[stack.name].all_names}


def _python_changes(lock: Lock, installed: Installed) -> bool:
    python = installed.records.get("python")
    return python is not None and series(python.version) != series(lock.python)


def _framework_versions(lock: Lock) -> list[tuple[str, str]]:
    return [(stack.name, stack.version) for stack in lock.stacks]
