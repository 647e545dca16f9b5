"""Download files into the cache, and keep one copy of each.

A download lies in a folder named by its sha256, under its own name, which pip needs. A wheel stays there only until it
is unpacked.
"""

from __future__ import annotations

import errno
import hashlib
import os
import re
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .. import leases
from ..errors import Cause, Refusal
from ..model import Package
from ..storage import Cache, hashed_filename
from .addresses import file_name, is_local, local_path, without_user
from .background import POLL_SECONDS
from .files import SAFE_NAME, DistFile
from .transfer import Progress, Stopped, Transfer
from .transport import Failure, Transport
from .unpacked import Unpacked, UnpackedWheels

Item = Package | DistFile
# The folders of the cache.
PARTIAL = "partial"
PACKED = "files"
UNPACKED = "unpacked-v1"


def sha256_of(path: Path) -> str:
    return _digest(path, "sha256")


class FileStore:
    def __init__(self, transport: Transport, folder: Path) -> None:
        self._transport = transport
        self._folder = folder
        self.unpacked = UnpackedWheels(folder / UNPACKED)
        #: The sha256 that was computed after the download, for each file whose index gave none.
        self._computed_hashes = Cache(folder / "hashes-v1")

    def holds(self, item: Item) -> bool:
        """Return whether the packed file is on this computer. Its hash is not checked, since that reads gigabytes."""
        try:
            return any(
                path.is_file() and item.size in (None, path.stat().st_size) for path in self._possible_paths(item)
            )
        except OSError:
            return False

    def known_sha256(self, item: Item) -> str | None:
        """Return the sha256 that is stated for a file, or else the one that it had when it was downloaded."""
        if item.sha256 or is_local(item.url):
            return _sha256(item)
        return (self._computed_hashes.read(_identity(item)) or b"").decode() or None

    def sha256(self, item: Item) -> str:
        """Return a file's sha256. If it is not known, download the file."""
        known = self.known_sha256(item)
        if known:
            return known
        path = self.fetch(item)
        return self.known_sha256(item) or sha256_of(path)

    def fetch(self, item: Item, progress: Progress | None = None, stop: threading.Event | None = None) -> Path:
        """Return the file's path, with its hash checked. Download it if needed. A local file stays in place."""
        stop = stop or threading.Event()
        with self._refusing(item):
            path = self._verified_path(item)
            if path:
                return path
            if is_local(item.url):
                exists = local_path(item.url).is_file()
                raise Failure(f"it does not match its {_hash_name(item)}" if exists else "there is no such file")
            with self._lock(item, stop):
                # Another process may have fetched it while we waited.
                return self._verified_path(item) or self._download(item, progress or (lambda done, total: None), stop)

    def fetch_unpacked(self, item: Item, progress: Progress, stop: threading.Event) -> Unpacked:
        """Return a wheel unpacked. Download it if needed, and delete the download once it is unpacked."""
        unpacked = self.unpacked.get(self.known_sha256(item))
        if unpacked:
            return unpacked
        if is_local(item.url):
            path = self.fetch(item, progress, stop)
            sha256 = _sha256(item) or sha256_of(path)
            return self.unpacked.get(sha256) or self.unpacked.put(path, sha256, stop)
        with self._refusing(item), self._lock(item, stop):
            # Another process may have unpacked it while we waited.
            unpacked = self.unpacked.get(self.known_sha256(item))
            if unpacked:
                return unpacked
            path = self._verified_path(item) or self._download(item, progress, stop)
            sha256 = path.parent.name
            unpacked = self.unpacked.get(sha256) or self.unpacked.put(path, sha256, stop)
            self._discard(path)
            return unpacked

    def _discard(self, packed: Path) -> None:
        """Delete a download, unless another command is reading it. Then the last of them deletes it as it ends."""
        with suppress(*leases.CANNOT_LOCK), leases.of_other_commands(self._folder) as in_use:
            if packed.parent.name not in in_use:
                packed.unlink()
                packed.parent.rmdir()

    @contextmanager
    def _refusing(self, item: Item) -> Iterator[None]:
        """Turn a failure of the server or the disk into a refusal that names the file."""
        try:
            yield
        except Failure as failure:
            reason = str(failure)
        except OSError as error:
            problem = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or str(error)
            reason = f"{problem} (the cache is {self._folder})"
        else:
            return
        raise Refusal(Cause.DOWNLOAD_FAILED, f"Cannot get {_name(item)} from {item.url}: {reason}.")

    def _possible_paths(self, item: Item) -> Iterator[Path]:
        name, sha256 = _name(item), self.known_sha256(item)
        if is_local(item.url):
            yield local_path(item.url)
        if sha256:
            yield self._folder / PACKED / sha256 / name

    def _verified_path(self, item: Item) -> Path | None:
        sha256 = self.known_sha256(item)
        if sha256:
            leases.take(self._folder, [sha256])
            with suppress(OSError):
                os.utime(self._folder / PACKED / sha256)  # This is the time of its last use.
        return next((path for path in self._possible_paths(item) if _matches(path, sha256, item.md5)), None)

    def _download(self, item: Item, progress: Progress, stop: threading.Event) -> Path:
        part = self._folder / PARTIAL / f"{_key(item)}.part"
        if not (item.sha256 or item.md5):
            # Nothing could tell us whether what an earlier run left belongs to the same file.
            part.unlink(missing_ok=True)
        # The first attempt may have resumed a damaged partial file, so there is a second.
        for _ in range(2):
            try:
                sha256 = Transfer(self._transport, item.url, part, progress, stop).run()
            except OSError:
                # Do not leave the disk full.
                with suppress(OSError):
                    part.unlink()
                raise
            if _is_expected_download(part, sha256, item):
                leases.take(self._folder, [sha256])
                path = self._folder / PACKED / sha256 / _name(item)
                path.parent.mkdir(parents=True, exist_ok=True)
                part.replace(path)
                if not item.sha256:
                    self._computed_hashes.write(_identity(item), sha256.encode())
                size = path.stat().st_size
                progress(size, size)
                return path
            part.unlink()
        raise Failure(f"what the server sends does not match its {_hash_name(item)}")

    @contextmanager
    def _lock(self, item: Item, stop: threading.Event) -> Iterator[None]:
        # filelock is imported late: it brings in asyncio, and most plans download nothing.
        from filelock import FileLock, Timeout

        folder, key = self._folder / PARTIAL, _key(item)
        leases.take(self._folder, [f"{key}.lock", f"{key}.part"])
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f"{key}.lock")
        while not lock.is_locked:
            if stop.is_set():
                raise Stopped
            with suppress(Timeout):
                lock.acquire(timeout=POLL_SECONDS)
        try:
            yield
        finally:
            lock.release()


def _name(item: Item) -> str:
    name = file_name(item.url)
    if not SAFE_NAME.fullmatch(name):
        raise Refusal(Cause.BAD_INPUT, f"The address of {item.name} does not end in a file name: {item.url}")
    return name


def _sha256(item: Item) -> str | None:
    """Return the stated sha256. It is checked, because it names a folder and may come from an edited lock."""
    if item.sha256 and not re.fullmatch(r"[0-9a-fA-F]{64}", item.sha256):
        raise Refusal(Cause.BAD_INPUT, f"The sha256 of {item.name} is not 64 hexadecimal digits: {item.sha256!r}")
    return item.sha256.lower() if item.sha256 else None


def _key(item: Item) -> str:
    """Return the name of a file while it is being downloaded."""
    return hashed_filename(item.sha256 or _identity(item))


def _identity(item: Item) -> str:
    """Return the cache key of a file that has no stated sha256."""
    return f"{without_user(item.url)} {item.md5}"


def _hash_name(item: Item) -> str:
    if item.sha256:
        return "sha256"
    return "md5" if item.md5 else "listed size or kind"


def _matches(path: Path, sha256: str | None, md5: str | None) -> bool:
    if not path.is_file():
        return False
    if sha256:
        return sha256_of(path) == sha256
    return not md5 or _digest(path, "md5") == md5.lower()


def _is_expected_download(path: Path, sha256: str, item: Item) -> bool:
    if item.sha256:
        return sha256 == item.sha256.lower()
    if item.md5:
        return _digest(path, "md5") == item.md5.lower()
    # With no hash to go by, at least do not take a login page for a wheel.
    return item.size in (None, path.stat().st_size) and (not _name(item).endswith(".whl") or zipfile.is_zipfile(path))


def _digest(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            digest.update(block)
    return digest.hexdigest()
