"""Wheels unpacked once, for every environment to link its files from.

The files are numbered and lie side by side, with their names in a manifest. That keeps paths short for Windows.
"""

from __future__ import annotations

import csv
import json
import os
import re
import shutil
import stat
import struct
import tempfile
import threading
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile

from isal.igzip_lib import IgzipDecompressor, IsalError
from isal.isal_zlib import crc32

from ..errors import Cause, Refusal
from .transfer import Stopped

_MANIFEST = "manifest.json"
_FAILURES: Any = (OSError, ValueError, EOFError, RuntimeError, BadZipFile, zlib.error, IsalError, csv.Error)
_ABANDONED_SECONDS = 24 * 3600
_BLOCK = 1 << 20
_OUTSIDE = re.compile(r"^([/\\]|\w:)|(^|[/\\])\.\.([/\\]|$)")


class Member(NamedTuple):
    name: str
    #: As the wheel's RECORD states it, such as `sha256=...`. May be empty.
    digest: str
    size: int
    executable: bool
    #: An editor that writes into an environment's link changes the cache too, and this shows it.
    mtime_ns: int


@dataclass(frozen=True)
class Unpacked:
    """Member N is the file of that number in the folder."""

    sha256: str
    folder: Path
    members: list[Member]


class UnpackedWheels:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def holds(self, sha256: str | None) -> bool:
        """Quick: only `get` looks at the files."""
        return bool(sha256 and sha256.isalnum() and (self._place(sha256) / _MANIFEST).is_file())

    def get(self, sha256: str | None) -> Unpacked | None:
        """None where the wheel is not here, or a file of it has changed."""
        if sha256 and self.holds(sha256):
            folder = self._place(sha256)
            with suppress(OSError, ValueError, TypeError, KeyError):
                members = list(map(Member._make, json.loads((folder / _MANIFEST).read_bytes())))
                found = {entry.name: entry.stat() for entry in os.scandir(folder)}
                states = (found[str(number)] for number in range(len(members)))
                if [(each.st_size, each.st_mtime_ns) for each in states] == [(m.size, m.mtime_ns) for m in members]:
                    return Unpacked(sha256.lower(), folder, members)
        return None

    def put(self, wheel: Path, sha256: str, stop: threading.Event) -> Unpacked:
        """A folder appears whole or not at all, whatever other processes do."""
        folder = self._place(sha256)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._sweep()
            with tempfile.TemporaryDirectory(prefix="draft", dir=self._folder, ignore_cleanup_errors=True) as scratch:
                (draft := Path(scratch, "new")).mkdir()
                members = _unpack(wheel, draft, stop)
                (draft / _MANIFEST).write_text(json.dumps(members), encoding="ascii")
                if theirs := self.get(sha256):
                    return theirs
                with suppress(FileNotFoundError):
                    folder.rename(Path(scratch, "old"))
                draft.rename(folder)
        except _FAILURES as error:
            if theirs := self.get(sha256):
                return theirs
            reason = getattr(error, "strerror", None) or error
            raise Refusal(Cause.INSTALL_FAILED, f"Cannot unpack {wheel.name} into {self._folder}: {reason}.") from None
        return Unpacked(sha256.lower(), folder, members)

    def _sweep(self) -> None:
        """Removes what killed commands left. A draft that is in use changes all the time."""
        for draft in self._folder.glob("draft*"):
            with suppress(OSError):
                if time.time() - max(each.stat().st_mtime for each in (draft, *draft.iterdir())) > _ABANDONED_SECONDS:
                    shutil.rmtree(draft)

    def _place(self, sha256: str) -> Path:
        return self._folder / sha256.lower()[:32]


def _unpack(wheel: Path, folder: Path, stop: threading.Event) -> list[Member]:
    members: list[Member] = []
    with zipfile.ZipFile(wheel) as archive, wheel.open("rb") as raw:
        records = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/RECORD", name)]
        lines = archive.read(records[0]).decode(errors="replace").splitlines() if records else []
        digests = {row[0]: row[1] for row in csv.reader(lines) if len(row) > 1}
        for entry in (entry for entry in archive.infolist() if not entry.is_dir()):
            if _OUTSIDE.search(entry.filename):
                raise ValueError(f"its file {entry.filename!r} would lie outside the environment")
            executable = bool(entry.external_attr >> 16 & stat.S_IXUSR)
            path = folder / str(len(members))
            opener = partial(os.open, mode=0o777 if executable else 0o666)
            with open(path, "wb", opener=opener) as copy:
                for block in _blocks(archive, raw, entry):
                    if stop.is_set():
                        raise Stopped
                    copy.write(block)
            digest = digests.get(entry.filename, "")
            members.append(Member(entry.filename, digest, entry.file_size, executable, path.stat().st_mtime_ns))
    return members


def _blocks(archive: zipfile.ZipFile, raw: BinaryIO, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """Inflating is most of a first install, and ISA-L does it in less than half of zlib's time."""
    with archive.open(entry) as source:  # This checks the entry's header.
        if entry.compress_type != zipfile.ZIP_DEFLATED:
            yield from iter(partial(source.read, _BLOCK), b"")
            return
    raw.seek(entry.header_offset)
    raw.seek(sum(struct.unpack("<26xHH", raw.read(30))), os.SEEK_CUR)
    inflater, left, size, crc = IgzipDecompressor(), entry.compress_size, 0, 0
    while not inflater.eof and size <= entry.file_size:
        data = raw.read(min(left, _BLOCK)) if inflater.needs_input else b""
        if inflater.needs_input and not data:
            break
        left -= len(data)
        block = inflater.decompress(data, _BLOCK)
        size, crc = size + len(block), crc32(block, crc)
        yield block
    if (size, crc) != (entry.file_size, entry.CRC):
        raise BadZipFile(f"its file {entry.filename!r} is damaged")
