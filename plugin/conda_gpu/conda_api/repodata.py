"""Reads the index of one channel subdir, such as conda-forge/linux-64, one package name at a time.

conda turns a whole index into Python objects before it answers one query, which takes longer than a solve. This module
only splits the file into raw records, and gives conda those of the name that is asked for. From a sharded index
(CEP 16), it fetches only that name's shard.

That takes private methods of conda's. If a release of conda changes them, conda's public query is used instead. It is
slower, and gives the same records.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from typing import Any

import msgspec
from conda.base.context import context
from conda.core import subdir_data
from conda.exceptions import ChannelError
from conda.gateways.repodata import create_cache_dir
from conda.models.channel import Channel
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from .dependencies import may_be_met, name_in


class _RawIndex(msgspec.Struct):
    """An index whose records are left as undecoded JSON."""

    info: dict[str, Any] | None = None
    tar_bz2: dict[str, msgspec.Raw] = msgspec.field(name="packages", default_factory=dict)
    conda: dict[str, msgspec.Raw] = msgspec.field(name="packages.conda", default_factory=dict)


class _RecordName(msgspec.Struct, gc=False):
    name: str


class _RecordDepends(msgspec.Struct, gc=False):
    depends: list[str] | None = None


class _NameIndex(msgspec.Struct):
    """An index of which only each record's name is decoded."""

    tar_bz2: dict[str, _RecordName] = msgspec.field(name="packages", default_factory=dict)
    conda: dict[str, _RecordName] = msgspec.field(name="packages.conda", default_factory=dict)


class Subdir:
    """The index of one channel for one platform."""

    def __init__(self, url: str) -> None:
        create_cache_dir()
        self._shared_data = subdir_data.SubdirData(Channel(url))
        # conda shares its SubdirData objects. We give ours parts of the index as if they were all of it, so copy it.
        self._data = copy(self._shared_data)
        #: False if this conda lacks the private methods that we use. Only `records` works then.
        self.read_by_name = _has_private_api(self._data)
        self.shards: Any = _shard_index(self._data) if self.read_by_name else None
        self.sharded = self.shards is not None
        #: One of its shards lists wheels, which only conda's own reader passes on.
        self.has_wheels = False
        #: The key and the section of each record that a shard has outside its classic sections.
        self.v3_keys: dict[str, tuple[str, str]] = {}
        self._info: dict[str, Any] = {}
        self._raw: dict[str, msgspec.Raw] = {}
        self._filenames: dict[str, list[str]] = defaultdict(list)
        if self.read_by_name and not self.sharded:
            try:
                self._split_index()
            except msgspec.DecodeError as error:
                raise ChannelError(f"The index of {self._data.url_w_subdir} is damaged: {error}") from None

    @property
    def base_url(self) -> str:
        return self.shards.base_url if self.sharded else _base_url(self._data, self._info)

    def filenames(self, name: str) -> list[str]:
        """Return the files of a package. A .tar.bz2 is left out if the same build exists as a .conda."""
        filenames = self._filenames.get(name, [])
        superseded = {each.removesuffix(".conda") + ".tar.bz2" for each in filenames if each.endswith(".conda")}
        return sorted(set(filenames) - superseded)

    def entry(self, filename: str) -> dict[str, Any]:
        """Return a file's record exactly as the index has it."""
        return msgspec.json.decode(self._raw[filename], type=dict)

    def depends(self, filename: str) -> list[str]:
        return msgspec.json.decode(self._raw[filename], type=_RecordDepends).depends or []

    def records(self, name: str) -> list[PackageRecord]:
        """Return conda's records of a package, sorted by file name."""
        if not self.read_by_name:
            return sorted(self._shared_data.query(MatchSpec(name=name)), key=lambda record: record.fn)
        fetch_shards([self], [name])
        entries = {filename: self.entry(filename) for filename in self.filenames(name)}
        if not entries:
            return []
        records = _to_records(self._data, self._info, entries)
        if self.shards is not None:
            for record in records:
                record.url = self.shards.base_url + record.fn
        return sorted(records, key=lambda record: record.fn)

    def lacks_shard(self, name: str) -> bool:
        return self.sharded and name not in self._filenames and name in self.shards

    def take_shard(self, name: str) -> None:
        """Split a shard that has been fetched into one raw record for each file."""
        shard = self.shards.visited[name]
        entries = dict(shard["packages"])
        if not context.use_only_tar_bz2:
            entries |= shard["packages.conda"]
        # Records with newer kinds of dependency are in a section of their own, under file names with no extension.
        for extension in ("tar.bz2", "conda"):
            for stem, entry in shard.get("v3", {}).get(extension, {}).items():
                entries[f"{stem}.{extension}"] = entry
                self.v3_keys[f"{stem}.{extension}"] = (stem, f"v3.{extension}")
        self.has_wheels |= bool(shard.get("v3", {}).get("whl"))
        self._raw |= {filename: msgspec.Raw(msgspec.json.encode(entry)) for filename, entry in entries.items()}
        self._filenames[name] = list(entries)

    def _split_index(self) -> None:
        """Fetch repodata.json, and split it into one raw record for each file."""
        path, _ = self._data.repo_fetch.fetch_latest_path()
        # Offline, a channel that was never read has no file, and counts as empty.
        text = (path.is_file() and path.read_bytes()) or b"{}"
        raw = msgspec.json.decode(text, type=_RawIndex)
        self._info = raw.info or {}
        self._raw = raw.tar_bz2 | raw.conda
        names = msgspec.json.decode(text, type=_NameIndex)
        usable = names.tar_bz2 if context.use_only_tar_bz2 else names.tar_bz2 | names.conda
        for filename, record in usable.items():
            self._filenames[record.name].append(filename)


def fetch_shards(subdirs: Iterable[Subdir], names: Collection[str]) -> None:
    """Fetch the shards of some names from every sharded subdir, all in parallel."""
    wanted = {subdir: list(filter(subdir.lacks_shard, names)) for subdir in subdirs}
    wanted = {subdir: own for subdir, own in wanted.items() if own}
    if not wanted:
        return
    from conda.gateways.shards import RepodataSubset

    roots = {name for own in wanted.values() for name in own}
    shards = [subdir.shards for subdir in wanted]
    # conda names every dependency even at depth 0, and its own parser takes longer than reading the shards.
    RepodataSubset(shards, spec_to_package_name=name_in, repodata_version=3, depth=0).reachable(roots)
    for subdir, own in wanted.items():
        for name in own:
            subdir.take_shard(name)


@dataclass(frozen=True)
class ReachableSubset:
    """The part of a subdir that a solve can reach. It has the interface that solvers expect of a sharded index."""

    subdir: Subdir
    filenames: list[str] = field(default_factory=list)

    @property
    def base_url(self) -> str:
        return self.subdir.base_url

    def iter_records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        return ((filename, self.subdir.entry(filename)) for filename in self.filenames)

    def iter_records_v3(self) -> Iterator[tuple[tuple[str, str], dict[str, Any]]]:
        """Yield each record with its key and its section in an index."""
        for filename, entry in self.iter_records():
            classic = (filename, "packages.conda" if filename.endswith(".conda") else "packages")
            yield self.subdir.v3_keys.get(filename, classic), entry


def reachable(
    roots: Iterable[str], subdirs: Mapping[str, Subdir], limits: Mapping[str, str]
) -> dict[str, ReachableSubset] | None:
    """Return the builds of the `roots` and of all their dependencies, for each subdir's address.

    `limits` maps a package to a range. A build that needs that package outside the range is left out.
    Return None if conda must read the indexes itself, because one cannot be read by name or lists wheels.
    """
    if any(not subdir.read_by_name for subdir in subdirs.values()):
        return None
    reached = {url: ReachableSubset(subdir) for url, subdir in subdirs.items()}
    within_limits = cache(partial(may_be_met, limits))
    # conda adds pip to Python's dependencies.
    pending = {*roots, "pip"}
    seen: set[str] = set()
    while pending:
        seen |= pending
        fetch_shards(subdirs.values(), pending)
        dependencies: set[str] = set()
        for name, reach in product(sorted(pending), reached.values()):
            builds = {filename: reach.subdir.depends(filename) for filename in reach.subdir.filenames(name)}
            usable = [filename for filename, depends in builds.items() if all(map(within_limits, depends))]
            # Keep one build even if none is usable: under strict priority, a channel with the name hides later ones.
            reach.filenames.extend(usable or list(builds)[:1])
            for filename in usable:
                dependencies.update(map(name_in, builds[filename]))
        pending = dependencies - seen
    return None if any(subdir.has_wheels for subdir in subdirs.values()) else reached


def _has_private_api(data: subdir_data.SubdirData) -> bool:
    """Return whether conda's private methods still work as this module expects, by trying them on one record."""
    entry = {"name": "a", "version": "1", "build": "0", "build_number": 0, "depends": []}
    try:
        _base_url(data, {})
        names = [record.name for record in _to_records(data, {}, {"a-1-0.conda": entry})]
        return names == ["a"] and callable(data.repo_fetch.fetch_latest_path)
    except (AttributeError, LookupError, TypeError):
        return False


def _to_records(data: subdir_data.SubdirData, info: dict[str, Any], entries: dict[str, Any]) -> list[PackageRecord]:
    records = data._process_raw_repodata({"info": info, "packages": entries}, None)["_package_records"]
    # conda's list makes a PackageRecord of an entry only when it is indexed.
    return [records[number] for number in range(len(records))]


def _base_url(data: subdir_data.SubdirData, info: dict[str, Any]) -> str:
    url: str = data._get_base_url({"info": info}, with_credentials=True)
    return url.rstrip("/") + "/"


def _shard_index(data: subdir_data.SubdirData) -> Any:
    """Return conda's index of a subdir's shards, or None if the channel has none or this conda cannot read them."""
    if not (hasattr(subdir_data, "query_all") and context.repodata_use_shards):
        return None
    try:
        from conda._private.shards.shards import fetch_shards_index
    except ImportError:  # Sharded channels have a repodata.json too.
        return None
    return fetch_shards_index(data)
