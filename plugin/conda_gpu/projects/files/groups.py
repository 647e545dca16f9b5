"""Read a pyproject.toml's extras and dependency groups."""

from __future__ import annotations

from collections.abc import Iterable

from packaging.utils import canonicalize_name

from .project import Entry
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


def _find_key(table: Table, name: str, what: str) -> str:
    for key in table:
        if canonicalize_name(key) == canonicalize_name(name):
            return key
    raise table.place(name).wrong(f"the project has no {what} named '{name[:80]}'.")
