"""Follow a project's rules on which index each package comes from, and on what a package requires."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import requests
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.version import Version

from ..errors import Alternative, Refusal
from ..model import Package
from .addresses import file_name
from .files import DistFile, canonical, project_and_version
from .index import WheelIndex
from .listing import Project
from .settings import IndexSettings
from .target import Target


@dataclass(frozen=True)
class Location:
    """One index that a project names."""

    #: The address includes its credentials.
    address: str = field(repr=False)
    #: A flat index is one page or folder of files, like a --find-links location.
    flat: bool = False
    #: What the user can do if the index cannot be read.
    advice: str = field(default="", compare=False)


@dataclass(frozen=True)
class Routes:
    #: Packages whose name matches a pattern may come only from that pattern's index.
    ties: Mapping[str, Location] = field(default_factory=dict)
    #: These packages may come only from the files that were passed to `remember`.
    held: frozenset[str] = frozenset()
    #: These indexes are asked before pip's own sources. The first that has a package supplies it.
    first: tuple[Location, ...] = ()
    #: These indexes are asked about a package that no other source has.
    fallback: tuple[Location, ...] = ()
    #: An override replaces whatever any wheel requires of the same package.
    overrides: tuple[Requirement, ...] = ()
    #: The sdists of these packages are hidden. `*` stands for all packages.
    wheels_only: frozenset[str] = frozenset()


class RoutedIndex(WheelIndex):
    """Takes each package's list of files from one of several indexes.

    Its own `settings` combine all of them. They serve downloads, and are handed to pip.
    """

    def __init__(
        self,
        settings: IndexSettings,
        session_for: Callable[[str], requests.Session],
        cache_dir: Path,
        offline: bool,
        routes: Routes,
        tied_to: Sequence[Location] = (),
    ) -> None:
        """Open the indexes. `tied_to` lists every index that `with_ties` may be given later."""
        additional = (*routes.first, *routes.fallback)
        combined = replace(
            settings,
            extra_index_urls=(*settings.extra_index_urls, *(each.address for each in additional if not each.flat)),
            find_links=(*settings.find_links, *(each.address for each in additional if each.flat)),
            # A download finds its credentials among these addresses.
            addresses=(*settings.addresses, *(each.address for each in tied_to)),
        )
        super().__init__(combined, session_for, cache_dir, offline)

        def open_index(chosen: IndexSettings) -> WheelIndex:
            return WheelIndex(chosen, session_for, cache_dir, offline)

        self.routes = routes
        self._configured = open_index(settings)
        self._remembered = open_index(settings_for_only(settings, None))
        self._by_location = {each: open_index(settings_for_only(combined, each)) for each in (*additional, *tied_to)}
        releases = (project_and_version(file_name(address)) for address in settings.addresses)
        self._by_address = {release[0] for release in releases if release}

    def with_ties(self, ties: Mapping[str, Location]) -> RoutedIndex:
        """Return a view of this index with one platform's ties. A tie may hold on some platforms only."""
        view = copy(self)
        view.routes = replace(self.routes, ties=ties)
        # The planner suggests no other index for a package that has one of its own.
        own = {pattern: location.address for pattern, location in ties.items()}
        view.settings = replace(self.settings, project_indexes={**self.settings.project_indexes, **own})
        return view

    def tie_of(self, name: str) -> Location | None:
        """Return the one index that a package may come from, if it has one. An exact name wins over a pattern."""
        name = canonical(name)
        ties = self.routes.ties
        return ties.get(name) or next((ties[pattern] for pattern in ties if fnmatchcase(name, pattern)), None)

    def is_tied(self, name: str) -> bool:
        return self.tie_of(name) is not None or canonical(name) in self.routes.held

    def close(self) -> None:
        super().close()
        for index in (self._configured, self._remembered, *self._by_location.values()):
            index.close()

    def warnings(self) -> list[str]:
        return self._configured.warnings()

    def remember(self, packages: Sequence[Package]) -> None:
        self._configured.remember(packages)
        self._remembered.remember(packages)
        super().remember(packages)

    def project(self, name: str) -> Project:
        if canonical(name) in self._by_address:
            return self._configured.project(name)
        location = self.tie_of(name)
        if location:
            return self._project_at(location, name)
        if canonical(name) in self.routes.held:
            return self._remembered.project(name)
        for location in self.routes.first:
            found = self._project_at(location, name)
            if found.versions:
                return found
        found = self._configured.project(name)
        for location in self.routes.fallback:
            if not found.versions:
                found = self._project_at(location, name)
        return found

    def wheels(self, name: str, version: Version, target: Target, **options: Any) -> list[DistFile]:
        """Return the wheels. An installed one comes first if the index has other files for its version."""
        listed = super().wheels(name, version, target, **options)
        if self.tie_of(name) or canonical(name) in self._by_address or not all(file.sha256 for file in listed):
            return listed
        hashes = {file.sha256 for file in listed}
        installed = self._remembered.wheels(name, version, target)
        return [*(file for file in installed if file.sha256 not in hashes), *listed]

    def sdists(self, name: str, version: Version, target: Target) -> list[DistFile]:
        if {"*", canonical(name)} & self.routes.wheels_only:
            return []
        return super().sdists(name, version, target)

    def requirements(self, file: DistFile) -> Sequence[Requirement]:
        requirements = []
        for stated in super().requirements(file):
            overrides = [each for each in self.routes.overrides if each.name == canonical(stated.name)]
            requirements += [_overridden(stated, override) for override in overrides] or [stated]
        return requirements

    def _project_at(self, location: Location, name: str) -> Project:
        try:
            return self._by_location[location].project(name)
        except Refusal as refusal:
            raise Refusal(refusal.cause, refusal.message, [Alternative(location.advice)]) from None


def settings_for_only(settings: IndexSettings, location: Location | None) -> IndexSettings:
    """Return settings whose only source is this location."""
    bare = replace(settings, extra_index_urls=(), find_links=(), no_index=True, project_indexes={}, addresses=())
    if location is None:
        return bare
    if location.flat:
        return replace(bare, find_links=(location.address,))
    return replace(bare, index_url=location.address, no_index=False)


def _overridden(stated: Requirement, override: Requirement) -> Requirement:
    """Return the override with the stated requirement's marker added, since that marker may name an extra."""
    result = Requirement(str(override))
    if stated.marker:
        result.marker = Marker(f"({stated.marker}) and ({override.marker})") if override.marker else stated.marker
    return result
