"""Read a wheel's metadata, downloading as little of the wheel as the server allows."""

from __future__ import annotations

import hashlib
import json
import re
import zipfile
import zlib
from contextlib import suppress
from email.parser import HeaderParser
from pathlib import Path
from typing import IO, NamedTuple, cast

from ..errors import Cause, Refusal
from ..storage import Cache
from .addresses import is_local, local_path
from .background import Background
from .files import DistFile, canonical
from .remote_file import RemoteFile
from .store import FileStore
from .transport import Failure, Transport, read_body

MAX_METADATA_BYTES = 16 * 2**20
#: What zipfile raises for a damaged, encrypted or oddly compressed archive.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Metadata(NamedTuple):
    requires_dist: list[str]
    requires_python: str | None
    #: The wheel's size in bytes, if reading the metadata revealed it.
    size: int | None


class MetadataReader:
    def __init__(self, transport: Transport, cache: Cache, store: FileStore, background: Background) -> None:
        self._transport = transport
        self._cache = cache
        self._store = store
        self._once = background.once

    def read(self, file: DistFile) -> Metadata:
        return self.read_cheaply(file) or self._once(("whole", file.url), lambda: self._from_download(file))

    def read_cheaply(self, file: DistFile) -> Metadata | None:
        """Return the metadata, or None if that would take downloading the whole wheel."""
        return self._once(("metadata", file.url), lambda: self._without_download(file))

    def _without_download(self, file: DistFile) -> Metadata | None:
        cached = self._cache.read(_cache_key(file))
        if cached:
            return Metadata(*json.loads(cached))
        if is_local(file.url) or self._store.holds(file):
            return self._from_download(file)
        for method in (self._from_unpacked, self._from_metadata_file, self._from_ranges):
            # The whole download is the last resort, and it reports whatever is really wrong.
            with suppress(Failure, *_UNREADABLE):
                return self._add_to_cache(file, method(file))
        return None

    def _from_unpacked(self, file: DistFile) -> Metadata:
        sha256 = self._store.known_sha256(file)
        # `get` takes a lease, which is slow, and most wheels of a first plan are not in the cache.
        unpacked = self._store.unpacked.holds(sha256) and self._store.unpacked.get(sha256)
        if unpacked:
            for number, member in enumerate(unpacked.members):
                if _is_metadata(member.name, file) and member.size <= MAX_METADATA_BYTES:
                    return _parse((unpacked.folder / str(number)).read_bytes(), file, size=None)
        raise Failure("the wheel is not in the cache")

    def _from_metadata_file(self, file: DistFile) -> Metadata:
        if not file.has_metadata:
            raise Failure("the index offers no metadata file")
        path, mark, query = file.url.partition("?")

        def fetch() -> bytes:
            with self._transport.get(f"{path}.metadata{mark}{query}", {}) as response:
                return read_body(response, MAX_METADATA_BYTES)

        text = self._transport.retrying(fetch)
        if file.metadata_sha256 not in (None, hashlib.sha256(text).hexdigest()):
            raise Failure("the metadata file does not match its hash")
        return _parse(text, file, size=None)

    def _from_ranges(self, file: DistFile) -> Metadata:
        remote = RemoteFile(self._transport, file.url, file.size)
        return _parse(_extract(cast("IO[bytes]", remote), file), file, remote.size)

    def _from_download(self, file: DistFile) -> Metadata:
        # A local wheel is read in place. Its hash is checked when it is installed.
        path = local_path(file.url) if is_local(file.url) else self._store.fetch(file)
        try:
            return self._add_to_cache(file, _parse(_extract(path, file), file, path.stat().st_size))
        except _UNREADABLE as error:
            raise Refusal(Cause.DOWNLOAD_FAILED, f"{file.url} is not a readable wheel: {error}.") from None

    def _add_to_cache(self, file: DistFile, metadata: Metadata) -> Metadata:
        self._cache.write(_cache_key(file), json.dumps(metadata).encode())
        return metadata


def _cache_key(file: DistFile) -> str:
    digest = file.sha256 or file.md5
    if digest:
        return digest
    if is_local(file.url):
        # People rebuild their own wheels under the same name.
        with suppress(OSError):
            status = local_path(file.url).stat()
            return f"{file.url} {status.st_size} {status.st_mtime_ns}"
    return f"{file.url} {file.size} {file.uploaded}"


def _is_metadata(path: str, file: DistFile) -> bool:
    folder, _, rest = path.partition("/")
    return rest == "METADATA" and folder.endswith(".dist-info") and canonical(folder).startswith(f"{file.name}-")


def _extract(wheel: Path | IO[bytes], file: DistFile) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if _is_metadata(member.filename, file):
                if member.file_size > MAX_METADATA_BYTES:
                    raise ValueError(f"its metadata is larger than the limit of {MAX_METADATA_BYTES // 2**20} MiB")
                with archive.open(member) as stream:
                    return stream.read(MAX_METADATA_BYTES)
    raise ValueError("it has no METADATA file")


def _parse(text: bytes, file: DistFile, size: int | None) -> Metadata:
    # packaging.metadata.parse_email would save no line here. It is slower, and hides a field that is stated twice.
    # The description after the first blank line is most of the file, and is not parsed.
    head = re.split(rb"\n\r?\n", text, maxsplit=1)[0]
    headers = HeaderParser().parsestr(head.decode("utf-8-sig", "replace"))
    if canonical(str(headers["Name"]).strip()) != file.name:
        raise ValueError(f"its metadata is not that of {file.name}")
    requires = [" ".join(str(value).split()) for value in headers.get_all("Requires-Dist", [])]
    return Metadata([line for line in requires if line], headers["Requires-Python"], size)
