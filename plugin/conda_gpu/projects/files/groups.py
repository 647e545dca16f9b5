"""Read a pyproject.toml's extras and dependency groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .entries import with_markers
from .project import Entry, Place
from .tables import Table


def group_requirements(document: Table, names: Iterable[str]) -> list[Entry]:
    """Return the requirements of some dependency groups, and of the groups that those include."""
    table = document.table("dependency-groups")
    waiting = list(names)
    seen = set()
    entries = []
    while waiting:
        key = _find_key(table, waiting.pop(0), "dependency group")
        if key in seen:
            continue
        seen.add(key)
        for item in table.tables(key, short="requirement"):
            included = item.string("include-group")
            if included:
                waiting.append(included)
            else:
                entries.append(table.requirement(item.string("requirement")))
    return entries


def extra_requirements(document: Table, names: Iterable[str]) -> list[Entry]:
    table = document.table("project", "optional-dependencies")
    return [entry for name in dict.fromkeys(names) for entry in table.requirements(_find_key(table, name, "extra"))]


def without_self_references(
    entries: list[Entry], name: str, of_extras: Callable[[list[str]], list[Entry]]
) -> list[Entry]:
    """Replace each requirement such as `NAME[train]` by that extra's own, so that no stranger's NAME is installed."""
    waiting = list(entries)
    seen: set[tuple[str, Place]] = set()
    result = []
    while waiting:
        entry = waiting.pop(0)
        if entry.kind != "pip" or entry.address or entry.name != canonicalize_name(name):
            result.append(entry)
            continue
        # Markers grow with each step, so extras that name each other are cut off by the line that names them.
        extras = [extra for extra in sorted(Requirement(entry.text).extras) if (extra, entry.place) not in seen]
        seen.update((extra, entry.place) for extra in extras)
        waiting += [with_markers(each, entry.marker) for each in of_extras(extras)]
    return result


def _find_key(table: Table, name: str, what: str) -> str:
    for key in table:
        if canonicalize_name(key) == canonicalize_name(name):
            return key
    raise table.place(name).wrong(f"the project has no {what} named '{name[:80]}'.")
