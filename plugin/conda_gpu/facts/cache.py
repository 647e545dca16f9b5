"""Remember the facts of each wheel by its sha256, so that its binaries are read once."""

from __future__ import annotations

import msgspec

from .. import __version__
from ..conda_api import settings
from ..lockfile.facts import from_record, to_record
from ..lockfile.schema import FactsRecord
from ..model import GpuFacts
from ..storage import Cache


class FactsCache:
    def __init__(self) -> None:
        folder = settings.cache_dir_if_any()
        self._cache = Cache(folder / "facts-v1") if folder else None

    def get(self, sha256: str | None) -> GpuFacts | None:
        """Return a wheel's facts, or None if it has none. Raise KeyError if it has not been read."""
        stored = self._cache.read(_key(sha256)) if self._cache and sha256 else None
        try:
            record = msgspec.json.decode(stored or b"", type=FactsRecord | None)
        except msgspec.MsgspecError:
            raise KeyError(sha256) from None
        return from_record(record) if record else None

    def put(self, sha256: str, facts: GpuFacts | None) -> None:
        if self._cache:
            self._cache.write(_key(sha256), msgspec.json.encode(to_record(facts) if facts else None))


def _key(sha256: str) -> str:
    # Another release of conda-gpu may read the same file differently.
    return f"{__version__} {sha256}"
