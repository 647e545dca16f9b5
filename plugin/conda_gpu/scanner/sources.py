"""Scans a library, an archive, a folder or a list of files, and turns every fault in them into a Refusal."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..catalogue.library_code import LibraryCode
from ..errors import Cause, Refusal
from . import archives
from .binary import read_binary
from .window import Damaged, Window

_is_library = re.compile(r"\.(?:so(?:\.\d+)*|dll|pyd)$", re.IGNORECASE).search


def scan(path: str | os.PathLike[str]) -> tuple[LibraryCode, ...]:
    """The libraries that hold GPU code or name a CUDA library, by name: their path inside the archive or folder."""
    path = Path(path)
    with _reading(path):
        if path.is_dir():
            return _of_interest(_read_file(file, file.relative_to(path).as_posix()) for file in _libraries_in(path))
        if path.name.endswith(archives.SUFFIXES):
            return _of_interest(_read_archive(path))
        if library := _read_file(path, path.name):
            return _of_interest([library])
        raise Damaged("it is not an ELF or PE file, a wheel or a conda package")


def scan_files(paths: Iterable[str | os.PathLike[str]]) -> tuple[LibraryCode, ...]:
    """Like `scan`, for the libraries among `paths`. Each is read once, under the first path that leads to it."""
    files: dict[str, Path] = {}
    for path in map(Path, paths):
        if _is_library(path.name):
            with _reading(path):
                files.setdefault(os.path.realpath(path), path)
    return _of_interest(_read_file(path, str(path)) for path in files.values())


def _of_interest(libraries: Iterable[LibraryCode | None]) -> tuple[LibraryCode, ...]:
    found = (library for library in libraries if library and (library.fatbins or library.needs))
    return tuple(sorted(found, key=lambda library: library.name))


def _libraries_in(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        for name in filter(_is_library, names):
            if not (path := Path(parent, name)).is_symlink():
                yield path


def _read_file(path: Path, name: str) -> LibraryCode | None:
    with _reading(path):
        size = _size(path)
        with path.open("rb") as stream:
            return read_binary(name, Window(stream, size, seek=True))


def _read_archive(path: Path) -> Iterator[LibraryCode | None]:
    _size(path)
    try:
        for name, stream, size in archives.members(path, _is_library):
            with _reading(f"{name} in {path}"):
                library = read_binary(name, Window(stream, size))
            yield library
    except (Refusal, Damaged, PermissionError):
        raise
    # zipfile, tarfile and three decompressors fail in a dozen ways, and the zstd module differs between condas.
    except Exception as error:
        raise Damaged(f"the archive is damaged ({error or type(error).__name__})") from error


def _size(path: Path) -> int:
    status = path.stat()
    # Opening a pipe would wait for ever.
    if not stat.S_ISREG(status.st_mode):
        raise Damaged("it is not a regular file")
    return status.st_size


@contextmanager
def _reading(what: Path | str) -> Iterator[None]:
    try:
        yield
    except (Damaged, OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Refusal(Cause.BAD_INPUT, f"Cannot scan {what}: {reason}.") from None
