"""Compares what an environment holds with what its lock says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_version

from ..catalogue.packages import wheel_name
from ..catalogue.source_packages import UNKNOWN_VERSION
from ..conda_api.installed import Installed
from ..model import Lock, Manager
from .graph import Graph, Node

#: How many differences a message names.
_SHOWN = 6


class Difference(NamedTuple):
    name: str
    manager: Manager
    #: Each is None where that side lacks the package.
    locked: str | None
    installed: str | None

    def __str__(self) -> str:
        if self.locked is None:
            return f"{self.name} {self.installed} was added"
        if self.installed is None:
            return f"{self.name} {self.locked} was removed"
        if self.locked == self.installed:
            return f"{self.name} {self.locked} is another build"
        return f"{self.name} {self.locked} is now {self.installed}"


def between(lock: Lock, installed: Installed) -> list[Difference]:
    """List the packages for which a rebuild from the lock would differ from the environment."""
    return sorted([*_of_conda(lock, installed), *_of_pip(lock, installed)], key=lambda each: each.name)


def in_words(differences: Sequence[Difference]) -> str:
    text = ", ".join(map(str, differences[:_SHOWN]))
    return f"{text}, and {len(differences) - _SHOWN} more" if len(differences) > _SHOWN else text


def built_from_source(lock: Lock, installed: Installed) -> set[str]:
    """Return the installed wheels that were built for the lock's source requirements."""
    names = {each.name for each in lock.deferred} | {each.name for each in lock.packages if each.is_direct_source}
    if "" in names:  # Only building it told its name.
        names |= {name for name, wheel in installed.wheels.items() if wheel.direct}
    return names & installed.wheels.keys()


def with_sources(lock: Lock, installed: Installed) -> set[str]:
    """Return the wheels that were built for the lock's source requirements, and the wheels that those need."""
    sources = [Node("pip", name) for name in built_from_source(lock, installed)]
    return {node.name for node in Graph(installed, lock).below(sources) if node.manager == "pip"}


def _of_conda(lock: Lock, installed: Installed) -> list[Difference]:
    locked = {package.name: package for package in lock.managed_by("conda")}
    # The wheel that took a package's place is reported, and that says enough.
    uninstalled = {name for name in installed.hollow if wheel_name(name) not in installed.wheels}
    found = []
    for name in locked.keys() | installed.records.keys() - installed.hollow:
        package = locked.get(name)
        record = None if name in uninstalled else installed.records.get(name)
        if not (package and record) or (package.version, package.build) != (record.version, record.build):
            found.append(
                Difference(name, "conda", package.version if package else None, record.version if record else None)
            )
    return found


def _of_pip(lock: Lock, installed: Installed) -> list[Difference]:
    locked = {package.name: package.version for package in lock.managed_by("pip")}
    brought_along = with_sources(lock, installed)
    sources = {package.name for package in lock.sources}
    found = []
    for name in locked.keys() | installed.wheels.keys():
        version, wheel = locked.get(name), installed.wheels.get(name)
        if wheel is None:
            found.append(Difference(name, "pip", version, None))
        elif version is None:
            if name not in brought_along:
                found.append(Difference(name, "pip", None, wheel.version))
        elif name in sources:
            # A build may add a label to the version, such as +cu126.
            if version not in (UNKNOWN_VERSION, wheel.version, wheel.version.partition("+")[0]):
                found.append(Difference(name, "pip", version, wheel.version))
        elif canonicalize_version(version) != canonicalize_version(wheel.version):
            found.append(Difference(name, "pip", version, wheel.version))
    absent = {each.name for each in lock.deferred} - installed.wheels.keys() - locked.keys() - {""}
    return [*found, *(Difference(name, "pip", "from source", None) for name in absent)]
