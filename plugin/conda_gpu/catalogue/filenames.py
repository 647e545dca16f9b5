"""The file names of CUDA's libraries, such as libcublas.so.12 and cublas64_12.dll."""

from __future__ import annotations

from functools import cache
from typing import Annotated

import msgspec

from .cuda import toolkits
from .ranges import contains, series
from .tables import Row, load

_LibraryName = Annotated[
    str, msgspec.Meta(pattern="^(cudart|nvrtc|nvjitlink|cublas|cublaslt|cufft|curand|cusolver|cusparse)$")
]


class _FileVersions(Row, frozen=True):
    #: The range of CUDA versions that the row applies to.
    cuda: str
    #: Maps a library to the version in its file name. Any other library has the toolkit's `major.minor` there.
    versions: dict[_LibraryName, str]


class _FilenamesFile(Row, frozen=True):
    names: tuple[_FileVersions, ...]


@cache
def _data() -> _FilenamesFile:
    return load("filenames", _FilenamesFile)


def of_toolkit(library: str, cuda: str, *, windows: bool) -> str:
    """Return the file name that a library, such as "cublas", has in this CUDA version."""
    version = _file_version(library, cuda)
    if windows and library in ("nvrtc", "nvJitLink"):
        # These two DLLs always have a minor version in their names, and from CUDA 10 on a further number.
        digits = version.replace(".", "") if "." in version else f"{version}0"
        suffix = "_0" if contains(">=10", cuda) else ""
        return f"{_windows_stem(library)}{digits}{suffix}.dll"
    return _filename(library, version, windows)


def pattern(library: str, *, windows: bool) -> str:
    """Return the glob that matches any version of a library's file."""
    return f"{_windows_stem(library)}*.dll" if windows else f"lib{library}.so.*"


def of_cudnn(part: str, cudnn: str, *, windows: bool) -> str:
    """Return the file name that a part of cuDNN, such as "cudnn_ops", has in this cuDNN version."""
    return _filename(part, cudnn.partition(".")[0], windows)


def toolkits_with(library: str, number: str) -> list[str]:
    """Return the CUDA versions whose file of this library has `number` in its name.

    If there are none, take `number` for a CUDA version. If that is unknown too, return every CUDA version.
    """
    if number.isdigit() and int(number) >= 70:  # Windows writes 9.0 as 90 and 10.1 as 101.
        number = f"{number[:-1]}.{number[-1]}"
    for spelling in (number, number.removesuffix(".0")):
        found = [cuda for cuda in toolkits() if _file_version(library, cuda) == spelling]
        if found:
            return found
    cuda = series(number) if "." in number else number
    return toolkits(f"{cuda}.*") or toolkits()


def _file_version(library: str, cuda: str) -> str:
    row = next(row for row in _data().names if contains(row.cuda, cuda))
    return row.versions.get(library.lower(), cuda)


def _filename(library: str, version: str, windows: bool) -> str:
    if windows:
        return f"{_windows_stem(library)}{version.replace('.', '')}.dll"
    return f"lib{library}.so.{version}"


def _windows_stem(library: str) -> str:
    """Return the part of a DLL's name that comes before the version."""
    return "nvJitLink_" if library == "nvJitLink" else f"{library}64_"
