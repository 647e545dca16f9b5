"""Unpack each wheel once, into a cache that every environment links its files from.

A wheel's files are numbered and lie in one folder, with their names in a manifest. That keeps paths short for Windows.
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
#: A zip entry's header ends in the lengths of the name and the extra field, which lie between it and the data.
_LOCAL_HEADER = struct.Struct("<26xHH")
#: A path that is absolute, has a drive or has a `..`.
_OUTSIDE = re.compile(r"^([/\\]|\w:)|(^|[/\\])\.\.([/\\]|$)")


class Member(NamedTuple):
    name: str
    #: The hash in the wheel's RECORD, such as `sha256=...`. It may be empty.
    digest: str
    size: int
    executable: bool
    #: Editing a hard-linked file in an environment changes the cache too. A changed time reveals that.
    mtime_ns: int


@dataclass(frozen=True)
class Unpacked:
    """An unpacked wheel. The content of `members[N]` is the file named N in `folder`."""

    sha256: str
    folder: Path
    members: list[Member]


class UnpackedWheels:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def holds(self, sha256: str | None) -> bool:
        """Return whether the wheel is in the cache. To stay quick, this does not check its files."""
        return bool(sha256 and sha256.isalnum() and (self._folder_of(sha256) / _MANIFEST).is_file())

    def get(self, sha256: str | None) -> Unpacked | None:
        """Return the unpacked wheel, or None if it is not in the cache or one of its files has changed."""
        if not sha256 or not self.holds(sha256):
            return None
        folder = self._folder_of(sha256)
        try:
            members = list(map(Member._make, json.loads((folder / _MANIFEST).read_bytes())))
            statuses = {entry.name: entry.stat() for entry in os.scandir(folder)}
            for number, member in enumerate(members):
                status = statuses[str(number)]
                if status.st_size != member.size or status.st_mtime_ns != member.mtime_ns:
                    return None
        except (OSError, ValueError, TypeError, KeyError):
            return None
        return Unpacked(sha256.lower(), folder, members)

    def put(self, wheel: Path, sha256: str, stop: threading.Event) -> Unpacked:
        """Unpack a wheel into the cache. Its folder appears whole or not at all, whatever other processes do."""
        folder = self._folder_of(sha256)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._remove_abandoned_drafts()
            with tempfile.TemporaryDirectory(prefix="draft", dir=self._folder, ignore_cleanup_errors=True) as scratch:
                draft = Path(scratch, "new")
                draft.mkdir()
                members = _unpack(wheel, draft, stop)
                (draft / _MANIFEST).write_text(json.dumps(members), encoding="ascii")
                from_other_process = self.get(sha256)
                if from_other_process:
                    return from_other_process
                with suppress(FileNotFoundError):
                    folder.rename(Path(scratch, "old"))
                draft.rename(folder)
        except _FAILURES as error:
            from_other_process = self.get(sha256)
            if from_other_process:
                return from_other_process
            reason = getattr(error, "strerror", None) or error
            raise Refusal(Cause.INSTALL_FAILED, f"Cannot unpack {wheel.name} into {self._folder}: {reason}.") from None
        return Unpacked(sha256.lower(), folder, members)

    def _remove_abandoned_drafts(self) -> None:
        """Remove what killed commands left. A draft that is in use changes all the time."""
        for draft in self._folder.glob("draft*"):
            with suppress(OSError):
                if time.time() - max(each.stat().st_mtime for each in (draft, *draft.iterdir())) > _ABANDONED_SECONDS:
                    shutil.rmtree(draft)

    def _folder_of(self, sha256: str) -> Path:
        return self._folder / sha256.lower()[:32]


def _unpack(wheel: Path, folder: Path, stop: threading.Event) -> list[Member]:
    members: list[Member] = []
    with zipfile.ZipFile(wheel) as archive, wheel.open("rb") as raw:
        digests = _recorded_digests(archive)
        for entry in archive.infolist():
            if entry.is_dir():
                continue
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


def _recorded_digests(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the hash that the wheel's RECORD states for each file."""
    for name in archive.namelist():
        if re.fullmatch(r"[^/]+\.dist-info/RECORD", name):
            lines = archive.read(name).decode(errors="replace").splitlines()
            return {row[0]: row[1] for row in csv.reader(lines) if len(row) > 1}
    return {}


def _blocks(archive: zipfile.ZipFile, raw: BinaryIO, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield an entry's content. `raw` is the same archive, opened as a plain file.

    Inflating is most of a first install, and zipfile can use only zlib, so deflated entries are read here with ISA-L.
    That halves the time to unpack: 1.9 s of CPU against 4.2 s for cuBLAS 12.9 (816 MiB unpacked), and 2.3 s against
    4.6 s for torch 2.13+cpu (12,248 files).
    """
    with archive.open(entry) as source:  # This checks the entry's header.
        if entry.compress_type != zipfile.ZIP_DEFLATED:
            yield from iter(partial(source.read, _BLOCK), b"")
            return
    raw.seek(entry.header_offset)
    name_length, extra_length = _LOCAL_HEADER.unpack(raw.read(_LOCAL_HEADER.size))
    raw.seek(name_length + extra_length, os.SEEK_CUR)
    inflater = IgzipDecompressor()
    unread = entry.compress_size
    size = crc = 0
    while not inflater.eof and size <= entry.file_size:
        data = b""
        if inflater.needs_input:
            data = raw.read(min(unread, _BLOCK))
            if not data:
                break
            unread -= len(data)
        block = inflater.decompress(data, _BLOCK)
        size += len(block)
        crc = crc32(block, crc)
        yield block
    if (size, crc) != (entry.file_size, entry.CRC):
        raise BadZipFile(f"its file {entry.filename!r} is damaged")
