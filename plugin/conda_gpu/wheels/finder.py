"""Find the files that satisfy a package's requirements, in the order to try them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product

from packaging.requirements import Requirement
from packaging.specifiers import Specifier
from packaging.version import InvalidVersion, Version

from .files import DistFile
from .index import WheelIndex
from .listing import Project
from .target import Target


class Finder:
    """Finds files for one target. `source_only` and `preferred` are as for `resolve`."""

    def __init__(
        self, index: WheelIndex, target: Target, source_only: Collection[str], preferred: Mapping[str, str]
    ) -> None:
        self.index = index
        self.target = target
        self._source_only = source_only
        self._preferred = preferred
        self._orders: dict[tuple[str, datetime | None], Sequence[Version]] = {}
        self._wheels: dict[tuple[str, Version], list[DistFile]] = {}

    def pin_file(self, file: DistFile) -> None:
        """Make this file the only wheel for its version."""
        self._wheels[file.name, file.version] = [file]

    def find_files(
        self, name: str, requirements: Sequence[Requirement], before: datetime | None = None, guess: bool = False
    ) -> Iterator[DistFile]:
        """Yield one file for each version that meets every requirement, best first.

        Versions uploaded before `before` come first. With `guess`, no metadata is fetched to check Requires-Python.
        """
        clauses = [clause for requirement in requirements for clause in requirement.specifier]
        pinned = any(map(is_pin, clauses))
        for prereleases, source in self._passes(name, clauses):
            found = False
            for version in self._matching_versions(name, clauses, before, prereleases):
                for file in self._files(name, version, source, clauses):
                    # As in pip, only an exact version selects a yanked file.
                    if (pinned or not file.yanked) and (guess or self.index.runs_on(file, self.target)):
                        found = True
                        yield file
                        break
            if found:
                return

    def _passes(self, name: str, clauses: Sequence[Specifier]) -> Iterable[tuple[bool, bool]]:
        """Return, for each pass over the versions, whether it takes pre-releases and whether it takes sdists.

        A pass is made only if the earlier ones found nothing.
        """
        prereleases = [True] if any(map(_allows_prereleases, clauses)) else [False, True]
        return product(prereleases, [False, True])

    def _matching_versions(
        self, name: str, clauses: Sequence[Specifier], before: datetime | None, prereleases: bool
    ) -> Iterator[Version]:
        # A local version, such as 2.1.0+cu118, is taken only when a requirement pins one.
        local = self.index.is_named(name) or any("+" in clause.version and is_pin(clause) for clause in clauses)
        for version in self._ordered_versions(name, before):
            if (version.is_prerelease and not prereleases) or (version.local and not local):
                continue
            if all(clause.contains(version, prereleases=True) for clause in clauses):
                yield version

    def _files(self, name: str, version: Version, source: bool, clauses: Sequence[Specifier]) -> list[DistFile]:
        if source and name in self._source_only:
            return self.index.sdists(name, version, self.target)
        if (name, version) not in self._wheels:
            self._wheels[name, version] = self.index.wheels(name, version, self.target)
        files = self._wheels[name, version]
        if self.index.is_named(name) or any(file.is_wheel for file in files):
            return [] if source else files
        if source or self._preferred.get(name) == str(version) or self.index.prefers_source(name, self.target):
            return self.index.buildable(name, version, self.target, clauses)
        return []

    def _ordered_versions(self, name: str, before: datetime | None) -> Sequence[Version]:
        if (name, before) not in self._orders:
            project = self.index.project(name)
            versions = _nearest_to_date(project, before) if before else project.versions
            if name in self._preferred:
                versions = sorted(versions, key=lambda version: str(version) != self._preferred[name])
            self._orders[name, before] = versions
        return self._orders[name, before]


def is_pin(clause: Specifier) -> bool:
    return clause.operator in ("==", "===") and not clause.version.endswith("*")


def _allows_prereleases(clause: Specifier) -> bool:
    """Return whether a clause asks for pre-releases. `<5.0.0dev` names one only to exclude them."""
    with suppress(InvalidVersion):
        return clause.operator not in ("<", "!=") and Version(clause.version.removesuffix(".*")).is_prerelease
    return False


def _nearest_to_date(project: Project, before: datetime) -> list[Version]:
    """Return the versions from before the date, newest first, and then the later ones, oldest first."""
    early: list[Version] = []
    late: list[Version] = []
    side = early
    for version in reversed(project.versions):
        # A version with no upload time goes with the one below it. If none has a time, all count as early.
        uploaded = project.uploaded(version)
        if uploaded:
            side = early if uploaded < before else late
        side.append(version)
    return [*reversed(early), *late]
