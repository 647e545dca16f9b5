"""Read the dependencies of conda packages. Nothing here touches the disk or the network."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Protocol

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..catalogue.ranges import ANY, NONE, intersect, overlap

_CLAUSE = r"(?:[<>]=?|!=)?\d[\w.*]*"
_PLAIN = re.compile(rf"([a-z0-9_][a-z0-9_.+-]*)(?: ({_CLAUSE}(?:[,|]{_CLAUSE})*|\*)(?: [\w.*]+)?)?")


class CondaPackage(Protocol):
    """What a channel's record and a lock's package have in common."""

    @property
    def version(self) -> str: ...

    @property
    def build(self) -> str | None: ...

    @property
    def depends(self) -> Sequence[str]: ...


def ruled_out_by(record: PackageRecord, limits: Mapping[str, str]) -> str | None:
    """Return the name of a limit that a record, or one of its dependencies, falls outside of.

    `limits` has a range of versions by package name. The range NONE bans a package.
    """
    if record.name in limits and not overlap(limits[record.name], f"=={record.version}"):
        return str(record.name)
    for name, versions in map(_split, record.depends):
        if name in limits and (limits[name] == NONE or not overlap(limits[name], versions)):
            return name
    # A constraint on a package that is banned never comes into force.
    for name, versions in map(_split, record.constrains):
        if name in limits and limits[name] != NONE and not overlap(limits[name], versions):
            return name
    return None


def may_be_met(limits: Mapping[str, str], dependency: str) -> bool:
    """Return False only if a dependency is certainly outside the limits. The solver judges one with a condition."""
    plain = _PLAIN.fullmatch(dependency)
    return not (plain and plain[1] in limits) or overlap(limits[plain[1]], plain[2] or ANY)


def needs(package: CondaPackage, *names: str) -> str | None:
    """Return the range of versions in which a package depends on any of `names`, or None if it depends on none."""
    ranges = [versions for name, versions in map(_split, package.depends) if name in names]
    return intersect(*ranges) if ranges else None


def dependency_names(record: PackageRecord) -> list[str]:
    return list(map(name_in, record.depends))


def with_dependencies(records: Iterable[PackageRecord], names: Iterable[str]) -> tuple[PackageRecord, ...]:
    """Return the named records and all that they depend on, in their given order."""
    by_name = {record.name: record for record in records}
    reached: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name in by_name and name not in reached:
            reached.add(name)
            waiting += dependency_names(by_name[name])
    return tuple(record for name, record in by_name.items() if name in reached)


@cache
def name_in(dependency: str) -> str:
    """Return the package name in a dependency. It never fails, since one odd record must not spoil a channel."""
    return re.split(r"[^\w.+-]", dependency.rpartition("::")[2].strip(), maxsplit=1)[0].lower()


@cache
def _split(dependency: str) -> tuple[str, str]:
    # conda's parser takes a hundred times as long, and an index has tens of thousands of these.
    if plain := _PLAIN.fullmatch(dependency):
        return plain[1], plain[2] or ANY
    spec = MatchSpec(dependency)
    return spec.name, str(spec.version or ANY)
