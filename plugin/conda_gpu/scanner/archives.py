"""Streams the files inside wheels and conda packages."""

from __future__ import annotations

import bz2
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from conda_package_streaming.package_streaming import stream_conda_component

from .window import CHUNK, Damaged

#: A file's name, its contents and its size. The stream is valid only until the next member is requested.
Member = tuple[str, IO[bytes], int]
SUFFIXES = (".whl", ".conda", ".tar.bz2")


def members(path: Path, wanted: Callable[[str], object]) -> Iterator[Member]:
    """Yield the regular files whose names `wanted` accepts. Errors of the decompressors are not caught."""
    with path.open("rb") as file:
        if path.name.endswith(".whl"):
            yield from _wheel_members(file, wanted)
        elif path.name.endswith(".conda"):
            yield from _conda_members(file, wanted)
        else:
            yield from _tar_bz2_members(file, wanted)


def _wheel_members(file: IO[bytes], wanted: Callable[[str], object]) -> Iterator[Member]:
    with _open_zip(file) as archive:
        for info in archive.infolist():
            if wanted(info.filename):
                with archive.open(info) as stream:
                    yield info.filename, stream, info.file_size
                    _drain(stream)


def _conda_members(file: IO[bytes], wanted: Callable[[str], object]) -> Iterator[Member]:
    with _open_zip(file) as archive:
        # The zip has the format's only checksum, and reading the tar inside would stop before verifying it.
        broken = archive.testzip()
        if broken:
            raise Damaged(f"{broken} does not match its checksum")
        parts = [name for name in archive.namelist() if name.startswith("pkg-") and name.endswith(".tar.zst")]
    if len(parts) != 1:
        raise Damaged("it does not hold exactly one pkg-*.tar.zst")
    # The library finds the part by the package's file name, which a download may have changed.
    original = parts[0].removeprefix("pkg-").removesuffix(".tar.zst") + ".conda"
    yield from _tar_members(stream_conda_component(original, file), wanted)


def _tar_bz2_members(file: IO[bytes], wanted: Callable[[str], object]) -> Iterator[Member]:
    with bz2.open(file) as stream:
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            yield from _tar_members(((tar, info) for info in tar), wanted)
        # tarfile mistakes a damaged header for the end of the archive. Reading on verifies bzip2's checksum.
        _drain(stream)


def _tar_members(
    entries: Iterable[tuple[tarfile.TarFile, tarfile.TarInfo]], wanted: Callable[[str], object]
) -> Iterator[Member]:
    for tar, info in entries:
        if info.issparse():
            raise Damaged(f"{info.name} is a sparse file, which conda packages do not hold")
        if info.islnk() or info.issym():
            continue
        stream = tar.extractfile(info)
        if stream is None:
            continue
        if wanted(info.name):
            yield info.name, stream, info.size
        # To skip a member, tarfile would loop over the whole size that its header claims, even if the data has ended.
        _drain(stream)


def _open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    # zipfile inflates the other methods with no limit on memory.
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in archive.infolist()):
        raise Damaged("it uses a compression method other than deflate")
    return archive


def _drain(stream: IO[bytes] | bz2.BZ2File) -> None:
    while stream.read(CHUNK):
        pass
