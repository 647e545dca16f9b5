"""What the channels hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy

from conda import CondaError
from conda.base.constants import ChannelPriority
from conda.base.context import context
from conda.exceptions import CondaSignalInterrupt
from conda.models.channel import Channel, all_channel_urls
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..errors import Cause, Refusal
from .repodata import ReachableSubset, Subdir, fetch_shards, reachable

UNREADABLE = "Cannot read the conda channels."


@contextmanager
def reading_channels() -> Iterator[None]:
    """Turn a failure to fetch or decode an index into a refusal. For shards, conda lets its libraries' errors out."""
    try:
        yield
    except (Refusal, CondaSignalInterrupt):
        raise
    except (CondaError, OSError) as error:
        raise Refusal(Cause.DOWNLOAD_FAILED, f"{UNREADABLE}\n{str(error).strip()}") from None
    except Exception as error:
        message = f"{UNREADABLE}\nAn index is damaged: {type(error).__name__}: {error}"
        raise Refusal(Cause.DOWNLOAD_FAILED, message) from None


class ChannelIndex:
    """The records of some channels for conda's current platform, read by name as they are asked for."""

    def __init__(self, channels: Sequence[str]) -> None:
        self.channels = tuple(channels)
        self._subdirs: dict[str, Subdir] = {}
        self._installed: Mapping[str, PackageRecord] = {}
        self._records: dict[tuple[str, str | None], tuple[PackageRecord, ...]] = {}
        self._matches: dict[MatchSpec, tuple[PackageRecord, ...]] = {}

    def beside(self, installed: Mapping[str, PackageRecord]) -> ChannelIndex:
        """Return the same index with the installed records added. Their channel may be gone."""
        other = copy(self)
        other._installed = installed
        return other

    @property
    def sharded(self) -> bool:
        """Whether every channel that has been read is sharded."""
        return all(subdir.sharded for subdir in self._subdirs.values())

    def matching(self, spec: MatchSpec | str) -> list[PackageRecord]:
        spec = MatchSpec(spec)
        if spec not in self._matches:
            channel = spec.get_exact_value("channel")
            key = (spec.name, channel.canonical_name if channel else None)
            if key not in self._records:
                self._records[key] = self._read(spec.name, [channel] if channel else self.channels)
            self._matches[spec] = tuple(filter(spec.match, self._records[key]))
        records = list(self._matches[spec])
        there = self._installed.get(spec.name)
        return [*records, there] if there and spec.match(there) and there not in records else records

    def prefetch(self, names: Sequence[str]) -> None:
        """Fetch the shards of many names at once, which `matching` would fetch one after another."""
        with reading_channels():
            fetch_shards(map(self._subdir, all_channel_urls(self.channels, context.subdirs)), names)

    def reachable(
        self, roots: Iterable[str], urls: Iterable[str], limits: Mapping[str, str]
    ) -> dict[str, ReachableSubset] | None:
        """Return the records that a solver needs for some names. A whole index takes longer to load than to solve."""
        return reachable(roots, {url: self._subdir(url) for url in urls}, limits)

    def _read(self, name: str, channels: Sequence[str | Channel]) -> tuple[PackageRecord, ...]:
        records: list[PackageRecord] = []
        with reading_channels():
            for channel in channels:
                fetch_shards(map(self._subdir, all_channel_urls([channel], context.subdirs)), [name])
                for url in all_channel_urls([channel], context.subdirs):
                    records += self._subdir(url).records(name)
                if records and context.channel_priority is ChannelPriority.STRICT:
                    break
        return tuple(records)

    def _subdir(self, url: str) -> Subdir:
        """Return one folder of a channel. The first call reads those of all channels at once."""
        if url not in self._subdirs:
            urls = {url, *all_channel_urls(self.channels, context.subdirs)} - self._subdirs.keys()
            with ThreadPoolExecutor(context.repodata_threads) as executor:
                self._subdirs.update(zip(urls, executor.map(Subdir, urls), strict=True))
        return self._subdirs[url]
