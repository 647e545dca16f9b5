"""Ask a package's wheels whether an import holds, and find the releases in which it does."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from packaging.version import Version

from ...catalogue import python_names
from ...wheels import DistFile
from ...wheels.contents import WheelContents
from .reading import Use

#: A package with one of these may supply modules that have no file.
_MAKES_MODULES = re.compile(r"sys\.modules(?!\[__name__\]|\.get)|meta_path|__path__\s*(\+?=|\.(append|insert|extend))")
#: A module with one of these may hold names that it does not spell out.
_MAKES_NAMES = re.compile(
    r"import\s+\*|__getattr__|globals\(\)|locals\(\)|vars\(\)|setattr\(|exec\(|sys\.modules|_lazy"
)
#: So many releases on each side are tried, spread ever wider, before the search narrows in.
_SAMPLES = 8


def holds(contents: WheelContents, file: DistFile, use: Use) -> bool | None:
    """Say whether an import works with a wheel. Return None where its files cannot tell."""
    modules = contents.modules(file) if python_names.shows_in_files(use.name) else None
    if not modules or use.top not in modules:
        return None
    if use.name in modules:
        return True
    present = [modules[name] for name in python_names.prefixes(use.module) if name in modules]
    if use.module in modules:
        source = contents.source(file, present[-1]) if present[-1] else ""
        if source is None:
            return None
        if re.search(rf"\b{use.name.rpartition('.')[2]}\b", source):
            return True
        return None if _MAKES_NAMES.search(source) else False
    for path in filter(None, present):
        source = contents.source(file, path)
        if source is None or _MAKES_MODULES.search(source):
            return None
    return False


def range_that_holds(chosen: Version, versions: Sequence[Version], works: Callable[[Version], bool]) -> str | None:
    """Return a limit that moves from `chosen` to the releases that work, or None if none is found.

    `versions` are in rising order. Newer releases are tried first.
    """
    newer = [version for version in versions if version > chosen]
    older = [version for version in reversed(versions) if version < chosen]
    position = _first_that_works(newer, works)
    if position is not None:
        return f">={newer[position]}"
    position = _first_that_works(older, works)
    if position is not None:
        return f"<{older[position - 1] if position else chosen}"
    return None


def _first_that_works(versions: Sequence[Version], works: Callable[[Version], bool]) -> int | None:
    """Find the start of a run of versions that work, in few tries."""
    last = len(versions) - 1
    samples: list[int] = (
        sorted({round(last * (step / _SAMPLES) ** 1.5) for step in range(_SAMPLES + 1)}) if versions else []
    )
    failing = -1
    for working in samples:
        if works(versions[working]):
            break
        failing = working
    else:
        return None
    while working - failing > 1:
        middle = (failing + working) // 2
        if works(versions[middle]):
            working = middle
        else:
            failing = middle
    return working
