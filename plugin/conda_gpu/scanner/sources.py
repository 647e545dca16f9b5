"""Scans a library, an archive, a folder or a list of files, and turns every fault in them into a Refusal."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..catalogue.library_code import LibraryCode
from ..errors import Cause, Refusal
from . import archives
from .binary import read_binary
from .headers import HEADER_SIZE, binary_format
from .window import Damaged, Window

is_library = re.compile(r"\.(?:so(?:\.\d+)*|dll|pyd)$", re.IGNORECASE).search


def scan(path: str | os.PathLike[str]) -> tuple[LibraryCode, ...]:
    """Scan a library, a wheel, a conda package or a folder.

    Return the libraries that hold GPU code or name a CUDA library. Each is named by its path inside the archive or
    folder, and they are sorted by that name.
    """
    path = Path(path)
    with _refusing_errors(path):
        if path.is_dir():
            return _cuda_libraries(_read_file(file, file.relative_to(path).as_posix()) for file in _libraries_in(path))
        if path.name.endswith(archives.SUFFIXES):
            return _cuda_libraries(_read_archive(path))
        library = _read_file(path, path.name)
        if library:
            return _cuda_libraries([library])
        raise Damaged("it is not an ELF or PE file, a wheel or a conda package")


def scan_files(paths: Iterable[str | os.PathLike[str]]) -> tuple[LibraryCode, ...]:
    """Scan the libraries among `paths`, as `scan` does. A file with several paths is read once, under the first."""
    files: dict[str, Path] = {}
    for path in map(Path, paths):
        if is_library(path.name):
            with _refusing_errors(path):
                files.setdefault(os.path.realpath(path), path)
    return _cuda_libraries(_read_file(path, str(path)) for path in files.values())


def scan_member(path: Path, name: str) -> LibraryCode | None:
    """Scan one file of an unpacked archive, which has `name` there. Return None if it is neither ELF nor PE."""
    with _refusing_errors(name), path.open("rb") as stream:
        return read_binary(name, Window(stream, _regular_file_size(path), seek=True))


@contextmanager
def opened_binary(path: Path, name: str) -> Iterator[BinaryIO | None]:
    """Open a file that has `name` in its package, or give None if it is neither ELF nor PE.

    A fault that is found in it inside the block becomes a Refusal.
    """
    with _refusing_errors(name):
        size = _regular_file_size(path)
        with path.open("rb") as stream:
            yield stream if binary_format(stream.read(HEADER_SIZE), size) else None


def _cuda_libraries(libraries: Iterable[LibraryCode | None]) -> tuple[LibraryCode, ...]:
    found = (library for library in libraries if library and (library.fatbins or library.needs))
    return tuple(sorted(found, key=lambda library: library.name))


def _libraries_in(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        for name in filter(is_library, names):
            path = Path(parent, name)
            if not path.is_symlink():
                yield path


def _read_file(path: Path, name: str) -> LibraryCode | None:
    with _refusing_errors(path):
        size = _regular_file_size(path)
        with path.open("rb") as stream:
            return read_binary(name, Window(stream, size, seek=True))


def _read_archive(path: Path) -> Iterator[LibraryCode | None]:
    _regular_file_size(path)
    try:
        for name, stream, size in archives.members(path, is_library):
            with _refusing_errors(f"{name} in {path}"):
                library = read_binary(name, Window(stream, size))
            yield library
    except (Refusal, Damaged, PermissionError):
        raise
    # zipfile, tarfile and three decompressors fail in a dozen ways, and the zstd module differs between condas.
    except Exception as error:
        raise Damaged(f"the archive is damaged ({error or type(error).__name__})") from error


def _regular_file_size(path: Path) -> int:
    """Return a file's size. Raises Damaged for anything but a regular file."""
    status = path.stat()
    # Opening a pipe would wait for ever.
    if not stat.S_ISREG(status.st_mode):
        raise Damaged("it is not a regular file")
    return status.st_size


@contextmanager
def _refusing_errors(what: Path | str) -> Iterator[None]:
    """Turn a failure to read `what` into a Refusal that names it."""
    try:
        yield
    except (Damaged, OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Refusal(Cause.BAD_INPUT, f"Cannot scan {what}: {reason}.") from None
