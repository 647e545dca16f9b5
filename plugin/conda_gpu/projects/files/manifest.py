"""Collect what a pyproject.toml asks for while each tool's tables are read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ...catalogue import exports
from . import groups
from .entries import with_markers
from .indexes import add_index, checked_index
from .project import NOWHERE, Entry, Index, IndexOption, Place, Project, Tie
from .tables import Table


@dataclass
class Manifest:
    project: Project
    document: Table
    #: What the file asks for. `finish` adds these to the project, after every tool's tables have been applied.
    entries: list[Entry] = field(default_factory=list)
    #: The names of the extras, groups and features whose requirements are among the entries.
    installed_sets: set[str] = field(default_factory=set)

    def add_groups(self, names: list[str]) -> None:
        self._add_optional(groups.group_requirements(self.document, names))
        self.installed_sets.update(map(canonicalize_name, names))

    def add_extras(self, names: list[str]) -> None:
        self._add_optional(self._of_extras(names))

    def _of_extras(self, names: list[str]) -> list[Entry]:
        self.installed_sets.update(map(canonicalize_name, names))
        return groups.extra_requirements(self.document, names)

    def _add_optional(self, entries: list[Entry]) -> None:
        name = self.document.table("project").string("name")
        self.entries += groups.without_self_references(entries, name, self._of_extras)

    def add_index(self, option: IndexOption, address: str, table: Table, *, flat: bool = False) -> None:
        add_index(self.project, Index(option, address, table.place(address), flat))

    def tie(self, pattern: str, address: str, place: Place, marker: str = "", *, flat: bool = False) -> None:
        """Take a package from one index only. An empty address stands for the index that pip is configured with."""
        index = Index("--index-url", address, place, flat)
        checked_marker = with_markers(Entry("pip", pattern, pattern, place), marker).marker
        if address:
            index = checked_index(index)
        self.project.ties.append(Tie(canonicalize_name(pattern), index, checked_marker))

    def refuse(self, table: Table, keys: Iterable[str]) -> None:
        """Record a refusal for each of these keys that is set."""
        self.project.unsupported += [table.unsupported(key) for key in keys if table.values.get(key)]

    def constrain(self, entry: Entry) -> None:
        if entry.kind != "pip":
            self.project.unsupported.append(entry.place.wrong("a constraint is a name and a range of versions."))
        else:
            self.project.add(replace(entry, kind="constraint"))

    def override(self, entry: Entry) -> None:
        """Make a requirement replace every other requirement for its package."""
        if entry.kind != "pip" or entry.address:
            self.project.unsupported.append(entry.place.wrong("an override is a name and a range of versions."))
        elif exports.is_kind("runtime", entry.name):
            problem = (
                f"{entry.name} is part of the CUDA that conda-gpu chooses for the GPU, so it cannot be overridden."
            )
            self.project.unsupported.append(entry.place.wrong(problem))
        else:
            self.project.overrides.append(entry)
            # The constraint limits the package when conda provides it too.
            self.constrain(entry)

    def exclude(self, table: Table, key: str) -> None:
        """Leave out the packages under this key, by overriding them with a marker that never holds."""
        for entry in table.requirements(key):
            self.override(with_markers(entry, NOWHERE))

    def finish(self) -> None:
        """Add the entries to the project, with the overrides applied."""
        for entry in self.entries:
            overrides = [each for each in self.project.overrides if each.name == entry.name]
            if not overrides or entry.kind != "pip" or entry.address:
                self.project.add(entry)
                continue
            for override in overrides:
                requirement = Requirement(override.text)
                requirement.extras |= Requirement(entry.text).extras
                self.project.add(with_markers(replace(override, text=str(requirement)), entry.marker))
