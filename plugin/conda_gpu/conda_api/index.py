"""What the channels hold."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cache

from conda import CondaError
from conda.base.constants import ChannelPriority
from conda.base.context import context
from conda.core import subdir_data
from conda.gateways.repodata import create_cache_dir
from conda.models.channel import Channel, all_channel_urls
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..catalogue import cuda
from ..catalogue.frameworks import Build, Framework, Release
from ..catalogue.ranges import ANY, NONE, both, overlap
from ..errors import Cause, Refusal, without_credentials


def _query_each(spec: MatchSpec, channels: Sequence[str | Channel], subdirs: Sequence[str]) -> Iterator[PackageRecord]:
    """For older condas, whose own method leaves out the cached index of a remote channel when it is offline."""
    create_cache_dir()
    for url in all_channel_urls(channels, subdirs):
        yield from subdir_data.SubdirData(Channel(url)).query(spec)


# This one reads sharded indexes too.
_query_all = getattr(subdir_data, "query_all", _query_each)


class ChannelIndex:
    """The records of some channels for conda's current platform, read by name as they are asked for."""

    def __init__(self, channels: Sequence[str]) -> None:
        self.channels = tuple(channels)
        self._installed: Mapping[str, PackageRecord] = {}
        self._records: dict[tuple[str, str | None], tuple[PackageRecord, ...]] = {}

    def beside(self, installed: Mapping[str, PackageRecord]) -> ChannelIndex:
        """The same index, where what is installed is on offer too, though its channel may be gone."""
        other = copy(self)
        other._installed = installed
        return other

    def matching(self, spec: MatchSpec | str) -> list[PackageRecord]:
        spec = MatchSpec(spec)
        channel = spec.get_exact_value("channel")
        key = (spec.name, channel.canonical_name if channel else None)
        if key not in self._records:
            self._records[key] = self._read(spec.name, [channel] if channel else self.channels)
        records = self._records[key]
        if (there := self._installed.get(spec.name)) and there not in records:
            records += (there,)
        return [record for record in records if spec.match(record)]

    def installable(self, spec: MatchSpec | str, limits: Mapping[str, str]) -> list[PackageRecord]:
        """The records of a spec that `limits`, a range by name, does not rule out. The solver has the last word."""
        return [record for record in self.matching(spec) if not ruled_out_by(record, limits)]

    @staticmethod
    def _read(name: str, channels: Sequence[str | Channel]) -> tuple[PackageRecord, ...]:
        try:
            with _uncollected():
                records = tuple(_query_all(MatchSpec(name=name), channels, context.subdirs))
        except CondaError as error:
            message = without_credentials(f"Cannot read the conda channels.\n{str(error).strip()}")
            raise Refusal(Cause.DOWNLOAD_FAILED, message) from None
        if context.channel_priority is ChannelPriority.STRICT:
            for channel in channels:
                urls = tuple(url + "/" for url in all_channel_urls([channel], context.subdirs, with_credentials=False))
                if own := tuple(r for r in records if (r.channel.url(with_credentials=False) + "/").startswith(urls)):
                    return own
        return records


@contextmanager
def _uncollected() -> Iterator[None]:
    """An index is a great many objects, which the collector would walk again and again while they are made."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # No gc.freeze(): libmamba crashes at exit if its objects are never collected.
        if enabled:
            gc.enable()


def ruled_out_by(record: PackageRecord, limits: Mapping[str, str]) -> str | None:
    """The name of a limit that this record, or what it asks for, falls outside of."""
    if record.name in limits and not overlap(limits[record.name], f"=={record.version}"):
        return str(record.name)
    for entries, required in ((record.depends, True), (record.constrains, False)):
        for name, versions in map(_split, entries):
            if name in limits and (required if limits[name] == NONE else not overlap(limits[name], versions)):
                return name
    return None


def needs(record: PackageRecord, *names: str) -> str | None:
    """The range of versions in which a record depends on any of `names`. None where it depends on none."""
    ranges = [versions for name, versions in map(_split, record.depends) if name in names]
    return both(*ranges) if ranges else None


def describe(framework: Framework, release: Release, core: PackageRecord) -> Build:
    """The build that a framework's conda package is, by its build string and its dependencies."""
    toolkit = needs(core, *cuda.CUDA_PACKAGES)
    if toolkit is None or "cpu" in core.build:
        return framework.cpu_build(release, core.version, "conda")
    return framework.conda_build(release, core.version, core.build, toolkit, needs(core, *cuda.CUDNN_PACKAGES))


def dependency_names(record: PackageRecord) -> list[str]:
    return [name for name, _ in map(_split, record.depends)]


@cache
def _split(dependency: str) -> tuple[str, str]:
    spec = MatchSpec(dependency)
    return spec.name, str(spec.version or ANY)
