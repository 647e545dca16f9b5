"""The files inside wheels and conda packages, as streams."""

from __future__ import annotations

import bz2
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from conda_package_streaming.package_streaming import stream_conda_component

from .window import CHUNK, Damaged

#: A name, its contents and their size. The stream is good until the next member is asked for.
Member = tuple[str, IO[bytes], int]
SUFFIXES = (".whl", ".conda", ".tar.bz2")


def members(path: Path, wanted: Callable[[str], object]) -> Iterator[Member]:
    """The regular files whose names are wanted. Raises whatever the decompressors do."""
    with path.open("rb") as file:
        if path.name.endswith(".whl"):
            yield from _wheel(file, wanted)
        elif path.name.endswith(".conda"):
            yield from _conda(file, wanted)
        else:
            yield from _tarball(file, wanted)


def _wheel(file: IO[bytes], wanted: Callable[[str], object]) -> Iterator[Member]:
    with _zip(file) as archive:
        for info in archive.infolist():
            if wanted(info.filename):
                with archive.open(info) as stream:
                    yield info.filename, stream, info.file_size
                    _drain(stream)


def _conda(file: IO[bytes], wanted: Callable[[str], object]) -> Iterator[Member]:
    with _zip(file) as archive:
        # The only checksum in the format, and a reader of the tar stops before it is reached.
        if broken := archive.testzip():
            raise Damaged(f"{broken} does not match its checksum")
        parts = [name for name in archive.namelist() if name.startswith("pkg-") and name.endswith(".tar.zst")]
    if len(parts) != 1:
        raise Damaged("it does not hold exactly one pkg-*.tar.zst")
    # The library finds the part by the package's file name, which a download may have changed.
    original = parts[0].removeprefix("pkg-").removesuffix(".tar.zst") + ".conda"
    yield from _tar(stream_conda_component(original, file), wanted)


def _tarball(file: IO[bytes], wanted: Callable[[str], object]) -> Iterator[Member]:
    with bz2.open(file) as stream:
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            yield from _tar(((tar, info) for info in tar), wanted)
        # tarfile takes a garbled header for the end of the archive. The checksum of the block comes after it.
        _drain(stream)


def _tar(
    entries: Iterable[tuple[tarfile.TarFile, tarfile.TarInfo]], wanted: Callable[[str], object]
) -> Iterator[Member]:
    for tar, info in entries:
        if info.issparse():
            raise Damaged(f"{info.name} is a sparse file, which conda packages do not hold")
        if not (info.islnk() or info.issym()) and (stream := tar.extractfile(info)):
            if wanted(info.name):
                yield info.name, stream, info.size
            # Left to skip a member itself, tarfile counts through whatever size the header claims, data or not.
            _drain(stream)


def _zip(file: IO[bytes]) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    # zipfile inflates the other methods with no limit on memory.
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in archive.infolist()):
        raise Damaged("it uses a compression method other than deflate")
    return archive


def _drain(stream: IO[bytes] | bz2.BZ2File) -> None:
    while stream.read(CHUNK):
        pass
