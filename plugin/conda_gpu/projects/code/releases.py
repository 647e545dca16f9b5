"""Ask a package's wheels whether an import holds, and find the releases in which it does."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from importlib.util import resolve_name

from packaging.version import Version

from ...catalogue import python_names
from ...wheels import DistFile
from ...wheels.contents import WheelContents
from .reading import Use

#: A package with one of these may supply modules that have no file.
_MAKES_MODULES = re.compile(r"sys\.modules(?!\[__name__\]|\.get)|meta_path|__path__\s*(\+?=|\.(append|insert|extend))")
#: A module with one of these may hold names that it does not spell out.
_MAKES_NAMES = re.compile(r"__getattr__|globals\(\)|locals\(\)|vars\(\)|setattr\(|exec\(|sys\.modules|_lazy")
_STAR = re.compile(r"from\s+([\w.]+)\s+import\s+\(?\s*\*")
#: So many modules are read in search of one name.
_MAX_SOURCES = 4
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
        source = _source_to_name(contents, file, use)
        if source is None:
            return None
        if _mentions(source, use):
            return True
        return None if _MAKES_NAMES.search(source) else False
    for path in filter(None, present):
        source = contents.source(file, path)
        if source is None or _MAKES_MODULES.search(source):
            return None
    return False


def may_be_lost_module(contents: WheelContents, file: DistFile, use: Use) -> bool:
    """Say whether `from package import name` may mean a module that this wheel lacks, where `holds` cannot tell.

    Such an import is taken to fail only if another release has that module.
    """
    is_package = (contents.modules(file) or {}).get(use.module, "").endswith("__init__.py")
    source = _source_to_name(contents, file, use) if is_package and use.name.rpartition(".")[2].islower() else None
    return source is not None and not _mentions(source, use)


def _mentions(source: str, use: Use) -> bool:
    return bool(re.search(rf"\b{use.name.rpartition('.')[2]}\b", source))


def _source_to_name(contents: WheelContents, file: DistFile, use: Use) -> str | None:
    """Return the source of an import's module and of those that it imports `*` from, until one mentions the name.

    Return None if one of them cannot be read.
    """
    modules = contents.modules(file) or {}
    waiting = [use.module]
    sources = []
    # The list grows as star imports are found.
    for module in waiting:
        path = modules.get(module)
        source = contents.source(file, path) if path else path
        if path is None or source is None:
            return None
        sources.append(source)
        if _mentions(source, use):
            break
        package = module if path.endswith("__init__.py") else module.rpartition(".")[0]
        try:
            waiting += [resolve_name(name, package) for name in _STAR.findall(source)]
        except ImportError:
            return None
        if len(waiting) > _MAX_SOURCES:
            return None
    return "\n".join(sources)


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
