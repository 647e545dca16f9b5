"""Remember what was read from each package file by its sha256, so that its binaries are read once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import msgspec

from .. import __version__
from ..conda_api import settings
from ..lockfile.facts import from_record, to_record
from ..lockfile.schema import FactsRecord
from ..model import GpuFacts, Package
from ..storage import Cache

T = TypeVar("T")


class Reading(NamedTuple):
    """What one package's binaries show."""

    #: None for a package that has no part in using the GPU.
    facts: GpuFacts | None
    needs_numpy_1: bool


class FactsCache:
    """A package with no sha256 is never found, and never stored."""

    def __init__(self) -> None:
        folder = settings.cache_dir_if_any()
        self._cache = Cache(folder / "facts-v1") if folder else None

    def reading(self, package: Package) -> Reading | None:
        stored = self._get("reading", [package], tuple[FactsRecord | None, bool])
        if stored is None:
            return None
        record, needs_numpy_1 = stored
        return Reading(from_record(record) if record else None, needs_numpy_1)

    def put_reading(self, package: Package, reading: Reading) -> None:
        self._put("reading", [package], (to_record(reading.facts) if reading.facts else None, reading.needs_numpy_1))

    def links(self, packages: Sequence[Package]) -> bool | None:
        """Say whether the first package finds its symbols in the others. Return None if that is not known."""
        return self._get("links", packages, bool)

    def put_links(self, packages: Sequence[Package], links: bool) -> None:
        self._put("links", packages, links)

    def _get(self, kind: str, packages: Sequence[Package], model: type[T]) -> T | None:
        key = _key(kind, packages)
        stored = self._cache.read(key) if self._cache and key else None
        try:
            return msgspec.json.decode(stored or b"", type=model)
        except msgspec.MsgspecError:
            return None

    def _put(self, kind: str, packages: Sequence[Package], value: object) -> None:
        key = _key(kind, packages)
        if self._cache and key:
            self._cache.write(key, msgspec.json.encode(value))


def _key(kind: str, packages: Sequence[Package]) -> str | None:
    hashes = [package.sha256 for package in packages if package.sha256]
    # Another release of conda-gpu may read the same file differently.
    return " ".join([__version__, kind, *hashes]) if len(hashes) == len(packages) else None
