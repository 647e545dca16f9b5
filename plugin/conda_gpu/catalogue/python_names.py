"""Which releases of Python and of popular packages have which names, and what some old packages use of them."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from packaging.utils import canonicalize_name

from .tables import Row, load


class Survey(Row, frozen=True):
    """What `python dev.py measure-names` looks at for one package."""

    #: Oldest first. Each is a version, the Python to run it on, and any requirements that it needs beside it.
    releases: list[str]
    #: The modules whose names are listed, by importing each release.
    modules: tuple[str, ...] = ()
    #: The modules that are looked for in each release's list of files, in place of that.
    files: tuple[str, ...] = ()
    #: A smaller wheel with the same names, to install where the index has it.
    wheel: str = ""


class Stated(Row, frozen=True):
    """A limit of an unmaintained package that its imports do not show."""

    package: str
    versions: str
    why: str


class _NamesFile(Row, frozen=True):
    """The model of data/python_names/sources.toml, whose comments explain each key."""

    not_in_files: list[str]
    python_2: frozenset[str]
    unmaintained: list[str]
    packages_of: dict[str, list[str]]
    stated: dict[str, list[Stated]]
    surveys: dict[str, Survey]


class Dependency(Row, frozen=True):
    """What the last release of an unmaintained package uses, of the names that have ended."""

    version: str
    #: By name, the file and line that use it.
    uses: dict[str, str]


class _MeasuredFile(Row, frozen=True):
    """The model of data/python_names/measured.toml, which `python dev.py measure-names` writes."""

    #: By package, by range of versions, and by module: the names that only those versions have.
    names: dict[str, dict[str, dict[str, str]]]
    dependencies: dict[str, Dependency]


class NameRow(NamedTuple):
    name: str
    #: The package's name on the wheel index, or `python`.
    package: str
    #: The releases that have the name, as pip's version specifiers.
    versions: str


@cache
def data() -> _NamesFile:
    return load("python_names/sources", _NamesFile)


@cache
def measured() -> _MeasuredFile:
    return load("python_names/measured", _MeasuredFile)


def prefixes(name: str) -> Iterator[str]:
    """Yield `a`, `a.b` and `a.b.c` for `a.b.c`."""
    parts = name.split(".")
    for count in range(1, len(parts) + 1):
        yield ".".join(parts[:count])


def row_of(name: str) -> NameRow | None:
    """Return the row of a dotted name, or of the nearest name above it that has one."""
    known = _rows()
    return next((known[prefix] for prefix in reversed(list(prefixes(name))) if prefix in known), None)


def has_rows(module: str) -> bool:
    """Say whether any row is about a name in or below a module."""
    return module in _modules_with_rows()


def is_standard(top: str) -> bool:
    """Say whether a top-level module belongs to some release of Python 3."""
    row = _rows().get(top)
    return top in sys.stdlib_module_names or top == "__main__" or (row is not None and row.package == "python")


def packages_of(top: str) -> list[str]:
    """Return the names that the package of a top-level module may have on the wheel index."""
    name = canonicalize_name(top)
    return data().packages_of.get(top, [name, f"py{name}", f"python-{name}", f"{name}-python"])


def shows_in_files(name: str) -> bool:
    """Say whether a wheel's files show if a module exists. Some packages make their modules as they are imported."""
    return not any(re.match(rf"{re.escape(module)}(\.|$)", name) for module in data().not_in_files)


@cache
def _rows() -> dict[str, NameRow]:
    """Return every row by its dotted name."""
    found = {}
    for package, by_versions in measured().names.items():
        for versions, by_module in by_versions.items():
            for module, names in by_module.items():
                for name in names.split():
                    dotted = f"{module}.{name}" if module else name
                    found[dotted] = NameRow(dotted, package, versions)
    return found


@cache
def _modules_with_rows() -> frozenset[str]:
    return frozenset(prefix for name in _rows() for prefix in prefixes(name.rpartition(".")[0]))
