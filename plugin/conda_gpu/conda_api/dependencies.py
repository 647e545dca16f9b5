"""What the dependencies of a channel's records say."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..catalogue import cuda
from ..catalogue.frameworks import Build, Framework, Release
from ..catalogue.ranges import ANY, NONE, intersect, overlap

_CLAUSE = r"(?:[<>]=?|!=)?\d[\w.*]*"
_PLAIN = re.compile(rf"([a-z0-9_][a-z0-9_.+-]*)(?: ({_CLAUSE}(?:[,|]{_CLAUSE})*|\*)(?: [\w.*]+)?)?")


def ruled_out_by(record: PackageRecord, limits: Mapping[str, str]) -> str | None:
    """The name of a limit that this record, or what it asks for, falls outside of."""
    if record.name in limits and not overlap(limits[record.name], f"=={record.version}"):
        return str(record.name)
    for entries, required in ((record.depends, True), (record.constrains, False)):
        for name, versions in map(_split, entries):
            if name in limits and (required if limits[name] == NONE else not overlap(limits[name], versions)):
                return name
    return None


def may_be_met(limits: Mapping[str, str], dependency: str) -> bool:
    """False only where it is certain. A dependency with a condition, or that cannot be read, is for the solver."""
    plain = _PLAIN.fullmatch(dependency)
    return not (plain and plain[1] in limits) or overlap(limits[plain[1]], plain[2] or ANY)


def needs(record: PackageRecord, *names: str) -> str | None:
    """The range of versions in which a record depends on any of `names`. None where it depends on none."""
    ranges = [versions for name, versions in map(_split, record.depends) if name in names]
    return intersect(*ranges) if ranges else None


def uses_cuda(record: PackageRecord) -> bool:
    # CPU builds may depend on cuda-version too, so as to be left alone beside GPU ones.
    return needs(record, *cuda.CUDA_PACKAGES, "__cuda") is not None and "cpu" not in record.build


def describe(framework: Framework, release: Release, core: PackageRecord) -> Build:
    toolkit, cudnn = needs(core, *cuda.CUDA_PACKAGES), needs(core, *cuda.CUDNN_PACKAGES)
    return framework.conda_build(release, core.version, core.build, toolkit, cudnn)


def dependency_names(record: PackageRecord) -> list[str]:
    return list(map(name_in, record.depends))


def needed(records: Iterable[PackageRecord], names: Iterable[str]) -> tuple[PackageRecord, ...]:
    """The named records, and all that they depend on."""
    by_name = {record.name: record for record in records}
    reached = list(dict.fromkeys(names))
    for name in reached:
        others = dependency_names(by_name[name])
        reached += [other for other in dict.fromkeys(others) if other in by_name and other not in reached]
    return tuple(by_name[name] for name in reached)


@cache
def name_in(dependency: str) -> str:
    """It never fails, since one odd record must not spoil a channel."""
    return re.split(r"[^\w.+-]", dependency.rpartition("::")[2].strip(), maxsplit=1)[0].lower()


@cache
def _split(dependency: str) -> tuple[str, str]:
    # conda's parser takes a hundred times as long, and an index has tens of thousands of these.
    if plain := _PLAIN.fullmatch(dependency):
        return plain[1], plain[2] or ANY
    spec = MatchSpec(dependency)
    return spec.name, str(spec.version or ANY)
