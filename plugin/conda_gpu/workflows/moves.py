"""Choose the fewest packages that must move with the ones to update. These functions do no I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ..catalogue.packages import conda_names
from ..catalogue.ranges import order
from ..conda_api.dependencies import name_in
from ..environment.graph import Node


@dataclass(frozen=True)
class Wheel:
    version: str
    #: The range that it allows of each dependency, in pip's syntax.
    dependencies: Mapping[str, str]


#: One version of each of some packages.
Versions = Mapping[Node, PackageRecord | Wheel]


def is_newer(new: PackageRecord | Wheel, old: PackageRecord | Wheel) -> bool:
    if isinstance(new, Wheel) or isinstance(old, Wheel):
        with suppress(InvalidVersion):
            return Version(new.version) > Version(old.version)
        return False
    return bool((order(new.version), new.build_number) > (order(old.version), old.build_number))


def moved(installed: Versions, newest: Versions, first: Collection[Node]) -> dict[Node, PackageRecord | Wheel]:
    """Take the `first` packages from `newest`, and then each further one without which a dependency would be unmet.

    A package that must move and that `newest` lacks is left out.
    """
    chosen = dict(installed)
    taken: set[Node] = set()
    waiting = set(first)
    while waiting:
        taken |= waiting
        for node in waiting:
            chosen.pop(node, None)
            if node in newest:
                chosen[node] = newest[node]
        waiting = set()
        for dependent, dependency in _unmet(chosen):
            if dependent in taken and dependency in newest:
                waiting.add(dependency)
            elif dependency in taken:
                waiting.add(dependent)
        waiting -= taken
    return chosen


def _unmet(chosen: Versions) -> Iterator[tuple[Node, Node]]:
    """Yield each package with each dependency of it that is absent or out of range."""
    for node, package in chosen.items():
        unmet = _unmet_of_wheel(package, chosen) if isinstance(package, Wheel) else _unmet_of_record(package, chosen)
        for dependency in unmet:
            yield node, dependency


def _unmet_of_record(record: PackageRecord, chosen: Versions) -> Iterator[Node]:
    for text in (*record.depends, *record.constrains):
        node = Node("conda", name_in(text))
        if node in chosen:
            if not MatchSpec(text).match(chosen[node]):
                yield node
        elif text in record.depends:
            yield node


def _unmet_of_wheel(wheel: Wheel, chosen: Versions) -> Iterator[Node]:
    """Yield the dependencies that are out of range. The wheel resolver adds those that are absent."""
    for name, limit in wheel.dependencies.items():
        if limit == "*":
            continue
        for node in (Node("pip", name), *(Node("conda", each) for each in conda_names(name))):
            with suppress(InvalidVersion):
                if node in chosen and not SpecifierSet(limit).contains(Version(chosen[node].version), prereleases=True):
                    yield node
