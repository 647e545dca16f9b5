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
import threading
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile

import msgspec
from isal.igzip_lib import IgzipDecompressor, IsalError
from isal.isal_zlib import crc32

from .. import leases
from ..errors import Cause, Refusal
from ..storage import atomic_write
from .transfer import Stopped

MANIFEST = "manifest.json"
#: The start of the name of a folder that a wheel is being unpacked into.
DRAFT = "draft"
_FAILURES: Any = (OSError, ValueError, EOFError, RuntimeError, BadZipFile, zlib.error, IsalError, csv.Error)
_BLOCK = 1 << 19
#: With a stated buffer size, opening a file takes fewer system calls. Each one makes other threads wait.
_BUFFER = 4096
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
    #: The content's CRC-32, which tells an edit from a change of the time alone. conda-gpu 0.1 stored none.
    crc: int | None = None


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
        return bool(sha256 and sha256.isalnum() and (self._folder_of(sha256) / MANIFEST).is_file())

    def get(self, sha256: str | None) -> Unpacked | None:
        """Return the unpacked wheel, or None if it is not in the cache or one of its files has changed."""
        if not sha256 or not sha256.isalnum():
            return None
        folder = self._folder_of(sha256)
        leases.take(self._folder.parent, [folder.name])
        listed = read_manifest(folder)
        members = _unchanged(folder, listed) if listed else None
        if not members:
            return None
        with suppress(OSError):
            if members != listed:
                with atomic_write(folder / MANIFEST) as draft:
                    draft.write_text(json.dumps(members), encoding="ascii")
            os.utime(folder)  # This is the time of its last use.
        return Unpacked(sha256.lower(), folder, members)

    def members(self, sha256: str | None) -> list[Member]:
        """Return the files of a wheel without checking them, or nothing if it is not in the cache."""
        return read_manifest(self._folder_of(sha256)) if sha256 and sha256.isalnum() else []

    def put(self, wheel: Path, sha256: str, stop: threading.Event) -> Unpacked:
        """Unpack a wheel into the cache. Its folder appears whole or not at all, whatever other processes do."""
        folder = self._folder_of(sha256)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._scratch(folder.name) as scratch:
                draft = scratch / "new"
                draft.mkdir()
                members = _unpack(wheel, draft, stop)
                (draft / MANIFEST).write_text(json.dumps(members), encoding="ascii")
                from_other_process = self.get(sha256)
                if from_other_process:
                    return from_other_process
                with suppress(FileNotFoundError):
                    folder.rename(scratch / "old")
                draft.rename(folder)
        except _FAILURES as error:
            from_other_process = self.get(sha256)
            if from_other_process:
                return from_other_process
            reason = getattr(error, "strerror", None) or error
            raise Refusal(Cause.INSTALL_FAILED, f"Cannot unpack {wheel.name} into {self._folder}: {reason}.") from None
        return Unpacked(sha256.lower(), folder, members)

    @contextmanager
    def _scratch(self, entry_name: str) -> Iterator[Path]:
        """Yield a new folder to make an entry in. Both are leased before they exist."""
        scratch = self._folder / f"{DRAFT}-{uuid.uuid4().hex[:12]}"
        leases.take(self._folder.parent, [entry_name, scratch.name])
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _folder_of(self, sha256: str) -> Path:
        return self._folder / folder_name(sha256)


def folder_name(sha256: str) -> str:
    return sha256.lower()[:32]


def read_manifest(folder: Path) -> list[Member]:
    """Return the files of an unpacked wheel, or nothing if its manifest is absent or damaged."""
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=list[Member])
    except (OSError, msgspec.MsgspecError):
        return []


def is_intact(folder: Path) -> bool:
    """Return whether an install could use the unpacked wheel in this folder."""
    return bool(_unchanged(folder, read_manifest(folder)))


def _unchanged(folder: Path, listed: list[Member]) -> list[Member] | None:
    """Return the members with their present times, or None if a file is missing or its content has changed.

    Copying a cache or restoring it from an archive changes every time, and no content.
    """
    members = []
    try:
        statuses = {entry.name: entry.stat() for entry in os.scandir(folder)}
        for number, member in enumerate(listed):
            status = statuses[str(number)]
            if status.st_size != member.size:
                return None
            if status.st_mtime_ns != member.mtime_ns:
                if member.crc is None or _crc_of(folder / str(number)) != member.crc:
                    return None
                member = member._replace(mtime_ns=status.st_mtime_ns)
            members.append(member)
    except (OSError, KeyError):
        return None
    return members


def _crc_of(path: Path) -> int:
    crc = 0
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK):
            crc = crc32(block, crc)
    return crc


def _unpack(wheel: Path, folder: Path, stop: threading.Event) -> list[Member]:
    members: list[Member] = []
    with zipfile.ZipFile(wheel) as archive, wheel.open("rb", _BLOCK) as raw:
        digests = _recorded_digests(archive)
        for entry in archive.infolist():
            if entry.is_dir():
                continue
            if _OUTSIDE.search(entry.filename):
                raise ValueError(f"its file {entry.filename!r} would lie outside the environment")
            executable = bool(entry.external_attr >> 16 & stat.S_IXUSR)
            path = f"{folder}{os.sep}{len(members)}"
            with open(path, "wb", _BUFFER, opener=partial(os.open, mode=0o777 if executable else 0o666)) as copy:
                for block in _blocks(archive, raw, entry):
                    if stop.is_set():
                        raise Stopped
                    copy.write(block)
            digest = digests.get(entry.filename, "")
            mtime_ns = os.stat(path).st_mtime_ns  # noqa: PTH116  (There are tens of thousands.)
            members.append(Member(entry.filename, digest, entry.file_size, executable, mtime_ns, entry.CRC))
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
    with archive.open(entry) as source:  # This checks the entry's header, and that it overlaps no other entry.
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
