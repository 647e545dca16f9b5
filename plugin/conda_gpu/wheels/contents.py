"""Read which modules a wheel holds, and the source of single ones, without downloading the wheel."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Callable
from functools import cache
from typing import IO, cast

from ..storage import Cache
from .addresses import is_local, local_path
from .files import DistFile
from .remote_file import RemoteFile
from .transport import Failure, Transport

MAX_SOURCE_BYTES = 4 << 20
_UNREADABLE = (Failure, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, KeyError)
_MODULE_FILE = re.compile(r"(?:[^/]+\.data/(?:pure|plat)lib/)?((?:\w+/)*\w+)(\.[\w-]+)?\.(py|pyc|so|pyd)")


class WheelContents:
    """Answers are kept on disk. One that cannot be had, as from a server with no range requests, is None."""

    def __init__(self, transport: Transport, answers: Cache) -> None:
        self._transport = transport
        self._answers = answers
        self._open = cache(self._open_archive)
        self.modules = cache(self._modules)

    def _modules(self, file: DistFile) -> dict[str, str] | None:
        """Return the path of each module by its dotted name. A folder with no `__init__` has an empty path."""
        listing = self._cached(file, "", lambda archive: "\n".join(filter(_MODULE_FILE.fullmatch, archive.namelist())))
        if listing is None:
            return None
        modules: dict[str, str] = {}
        for match in filter(None, map(_MODULE_FILE.fullmatch, listing.splitlines())):
            parts = match[1].split("/")
            for count in range(1, len(parts)):
                modules.setdefault(".".join(parts[:count]), "")
            modules[".".join(parts).removesuffix(".__init__")] = match[0]
        return modules

    def source(self, file: DistFile, path: str) -> str | None:
        def read(archive: zipfile.ZipFile) -> str:
            if archive.getinfo(path).file_size > MAX_SOURCE_BYTES:
                raise ValueError("the module is too large")
            with archive.open(path) as stream:
                return stream.read(MAX_SOURCE_BYTES).decode(errors="replace")

        return self._cached(file, path, read) if path.endswith(".py") else None

    def _cached(self, file: DistFile, path: str, read: Callable[[zipfile.ZipFile], str]) -> str | None:
        # People rebuild their own wheels under the same name, so only a file with a hash is remembered.
        key = f"{file.sha256} {path}"
        stored = self._answers.read(key) if file.sha256 else None
        if stored is not None:
            return zlib.decompress(stored).decode()
        try:
            archive = self._open(file)
            text = read(archive) if archive else None
        except _UNREADABLE:
            return None
        if text is not None and file.sha256:
            self._answers.write(key, zlib.compress(text.encode(errors="replace")))
        return text

    def _open_archive(self, file: DistFile) -> zipfile.ZipFile | None:
        try:
            if is_local(file.url):
                return zipfile.ZipFile(local_path(file.url))
            return zipfile.ZipFile(cast("IO[bytes]", RemoteFile(self._transport, file.url, file.size)))
        except _UNREADABLE:
            return None
