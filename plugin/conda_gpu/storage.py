"""Writes conda-gpu's own files atomically, and keeps a small cache on disk."""

from __future__ import annotations

import hashlib
import math
import os
import stat
import sys
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. If the block succeeds, that file replaces `path` atomically.

    The new file gets the mode and the owner of the old one. If `path` is a symbolic link, its target is replaced.
    """
    if path.is_symlink():
        path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = path.stat() if path.is_file() else None
        if earlier:
            draft.touch(0o600)  # The earlier file may be private.
        yield draft
        if earlier:
            copy_owner(earlier, draft)
            draft.chmod(stat.S_IMODE(earlier.st_mode))
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def copy_owner(status: os.stat_result, path: Path | str) -> None:
    """Give a file the group and the owner of another, as far as this user may."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.lchown(path, -1, status.st_gid)
            os.lchown(path, status.st_uid, -1)


class Cache:
    """A cache of small values on disk. Every value can be computed again, so failures are ignored."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, key: str) -> bytes | None:
        """Return the value, or None if the entry is absent or damaged."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        value = stored[8:]
        return value if stored[:8] == _checksum(value) else None

    def write(self, key: str, value: bytes) -> None:
        with suppress(OSError), atomic_write(self._path(key)) as draft:
            draft.write_bytes(_checksum(value) + value)

    def age(self, key: str) -> float:
        """Return the seconds since the entry was written or renewed. A date far in the future counts as old too."""
        try:
            return abs(time.time() - self._path(key).stat().st_mtime)
        except OSError:
            return math.inf

    def renew(self, key: str) -> None:
        with suppress(OSError):
            os.utime(self._path(key))

    def _path(self, key: str) -> Path:
        return self._folder / hashed_filename(key)


def hashed_filename(key: str) -> str:
    """Return a file name for any key, short enough for Windows' limit on paths."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]


def _checksum(value: bytes) -> bytes:
    return b"%08x" % zlib.crc32(value)
