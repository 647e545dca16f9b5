"""Small values on disk. Anything here can be fetched again, so no failure of the cache is an error."""

from __future__ import annotations

import hashlib
import math
import os
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, key: str) -> bytes | None:
        """None if the entry is absent or damaged."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        value = stored[8:]
        return value if stored[:8] == _checksum(value) else None

    def write(self, key: str, value: bytes) -> None:
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(value) + value)
            draft.replace(self._path(key))
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def age(self, key: str) -> float:
        """Seconds since the entry was written or renewed. A date far in the future counts as old too."""
        try:
            return abs(time.time() - self._path(key).stat().st_mtime)
        except OSError:
            return math.inf

    def renew(self, key: str) -> None:
        with suppress(OSError):
            os.utime(self._path(key))

    def _path(self, key: str) -> Path:
        return self._folder / name_for(key)


def name_for(key: str) -> str:
    """A file name for any text, short enough for Windows' limit on paths."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]


def _checksum(value: bytes) -> bytes:
    return b"%08x" % zlib.crc32(value)
