"""Classifies the package names found in project files and exported environments."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from packaging.utils import canonicalize_name

from .tables import Row, load


class _System(Row, frozen=True):
    title: str
    #: The start of the names of this system's conda platforms, such as "win".
    platform: str
    #: Patterns for the packages that exist only on this system.
    names: tuple[str, ...]


class _ExportsFile(Row, frozen=True):
    """The model of data/exports.toml, whose comments explain each key."""

    runtime: tuple[str, ...]
    compiler: tuple[str, ...]
    plumbing: tuple[str, ...]
    indirect: tuple[str, ...]
    renamed: dict[str, str]
    gpu_signs: dict[str, str]
    system: tuple[_System, ...]


_DATA = load("exports", _ExportsFile)
#: Maps an older name or another build of a package to the name to ask for.
RENAMED = _DATA.renamed
#: Maps a framework to the word that shows, in a line of an export, that its GPU build was installed on purpose.
GPU_SIGNS = _DATA.gpu_signs


def is_kind(kind: Literal["runtime", "compiler", "plumbing", "indirect"], name: str) -> bool:
    """Return whether a package is of this kind. data/exports.toml describes the kinds."""
    return _matches_any(name, getattr(_DATA, kind))


def other_system(name: str, platform: str) -> str | None:
    """Return the operating system that a package is for, or None if the package may exist on `platform`."""
    for system in _DATA.system:
        if not platform.startswith(system.platform) and _matches_any(name, system.names):
            return system.title
    return None


def _matches_any(name: str, patterns: Iterable[str]) -> bool:
    name = canonicalize_name(name)
    return any(fnmatchcase(name, pattern) for pattern in patterns)
