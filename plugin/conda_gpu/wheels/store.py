"""Keep downloaded files. Each is in a folder named by its sha256, under its own name, which pip needs."""

from __future__ import annotations

import errno
import hashlib
import re
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import Cause, Refusal
from ..model import Package
from ..storage import Cache, hashed_filename
from .addresses import file_name, is_local, local_path, without_user
from .background import POLL_SECONDS
from .files import SAFE_NAME, DistFile
from .transfer import Progress, Stopped, Transfer
from .transport import Failure, Transport

Item = Package | DistFile


def sha256_of(path: Path) -> str:
    return _digest(path, "sha256")


class FileStore:
    def __init__(self, transport: Transport, folder: Path) -> None:
        self._transport = transport
        self._folder = folder
        #: The sha256 that was computed after the download, for each file whose index gave none.
        self._computed_hashes = Cache(folder / "hashes-v1")

    def holds(self, item: Item) -> bool:
        """Return whether the file is on this computer. Its hash is not checked, since that reads gigabytes."""
        try:
            return any(
                path.is_file() and item.size in (None, path.stat().st_size) for path, _ in self._possible_paths(item)
            )
        except OSError:
            return False

    def fetch(self, item: Item, progress: Progress | None = None, stop: threading.Event | None = None) -> Path:
        """Return the file's path, with its hash checked. Download it if needed. A local file stays in place."""
        stop = stop or threading.Event()
        try:
            path = self._verified_path(item)
            if path:
                return path
            if is_local(item.url):
                exists = local_path(item.url).is_file()
                raise Failure(f"it does not match its {_hash_name(item)}" if exists else "there is no such file")
            key = hashed_filename(item.sha256 or _identity(item))
            with self._lock(key, stop):
                # Another process may have fetched it while we waited.
                return self._verified_path(item) or self._download(
                    item, key, progress or (lambda done, total: None), stop
                )
        except Failure as failure:
            reason = str(failure)
        except OSError as error:
            problem = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or str(error)
            reason = f"{problem} (the cache is {self._folder})"
        raise Refusal(Cause.DOWNLOAD_FAILED, f"Cannot get {_name(item)} from {item.url}: {reason}.")

    def _possible_paths(self, item: Item) -> Iterator[tuple[Path, str | None]]:
        """Yield each path where the file may be, with the sha256 that it must have there."""
        name, sha256 = _name(item), _sha256(item)
        if is_local(item.url):
            yield local_path(item.url), sha256
        elif not sha256:
            sha256 = (self._computed_hashes.read(_identity(item)) or b"").decode()
        if sha256:
            yield self._folder / "files" / sha256 / name, sha256

    def _verified_path(self, item: Item) -> Path | None:
        return next((path for path, sha256 in self._possible_paths(item) if _matches(path, sha256, item.md5)), None)

    def _download(self, item: Item, key: str, progress: Progress, stop: threading.Event) -> Path:
        part = self._folder / "partial" / f"{key}.part"
        if not (item.sha256 or item.md5):
            # Nothing could tell us whether what an earlier run left belongs to the same file.
            part.unlink(missing_ok=True)
        # The first attempt may have resumed a damaged partial file, so there is a second.
        for _ in range(2):
            try:
                Transfer(self._transport, item.url, part, progress, stop).run()
            except OSError:
                # Do not leave the disk full.
                with suppress(OSError):
                    part.unlink()
                raise
            sha256 = sha256_of(part)
            if _is_expected_download(part, sha256, item):
                path = self._folder / "files" / sha256 / _name(item)
                path.parent.mkdir(parents=True, exist_ok=True)
                part.replace(path)
                if not item.sha256:
                    self._computed_hashes.write(_identity(item), sha256.encode())
                return path
            part.unlink()
        raise Failure(f"what the server sends does not match its {_hash_name(item)}")

    @contextmanager
    def _lock(self, key: str, stop: threading.Event) -> Iterator[None]:
        # filelock is imported late: it brings in asyncio, and most plans download nothing.
        from filelock import FileLock, Timeout

        folder = self._folder / "partial"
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
