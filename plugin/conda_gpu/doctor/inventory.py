"""Every package that an environment's Python can reach, whoever installed it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..catalogue import packages
from ..conda_api.installed import Installed, owned_entries, read_installed
from ..conda_api.records import to_package
from ..model import Package
from .subject import Subject

_BINARIES = (".so", ".dll", ".pyd", ".bc", "/ptxas", "/ptxas.exe")


@dataclass(frozen=True)
class Copy:
    """One `.dist-info` or `.egg-info`."""

    name: str
    version: str
    info: Path
    inside: bool
    from_conda: bool

    @property
    def requirements(self) -> Iterator[Requirement]:
        with suppress(OSError, ValueError):
            for text in metadata.PathDistribution(self.info).requires or ():
                with suppress(InvalidRequirement):
                    yield Requirement(text)

    @property
    def files(self) -> list[Path]:
        record = metadata.PathDistribution(self.info).read_text("RECORD") or ""
        return [self.info.parent / line.partition(",")[0] for line in record.splitlines()]


@dataclass(frozen=True)
class Inventory:
    prefix: Path
    installed: Installed
    #: By name, in the order of Python's search.
    copies: Mapping[str, list[Copy]]

    def own(self, name: str) -> Copy | None:
        """The environment's copy, or else the one that it borrows. Of two, pip's, which is mostly the one on top."""
        return min(self.copies.get(name, ()), key=lambda copy: (not copy.inside, copy.from_conda), default=None)

    def version(self, name: str) -> str | None:
        if copy := self.own(name):
            return copy.version
        records = (self.installed.records.get(each) for each in packages.conda_names(name))
        return next((record.version for record in records if record), None)

    @property
    def packages(self) -> list[Package]:
        """As a lock would list them, with no addresses for the wheels."""
        wheels = [copy for copy in map(self.own, self.copies) if copy and not copy.from_conda]
        return [
            *map(to_package, self.installed.records.values()),
            *(Package(copy.name, copy.version, "pip", "") for copy in wheels),
        ]

    def damaged(self) -> set[str]:
        """The packages that have lost a binary, or lie on top of one another."""

        def lost(files: list[Path]) -> bool:
            names = (file for file in files if file.as_posix().endswith(_BINARIES) or ".so." in file.name)
            return not all(file.exists() for file in names)

        records = self.installed.records
        found = {name for name, record in records.items() if lost([self.prefix / file for file in record.files])}
        for name in self.copies:
            copies = self.side_by_side(name)
            if len(copies) > 1 or any(lost(copy.files) for copy in copies if not copy.from_conda):
                found |= {name, *packages.conda_names(name)}
        return found

    def side_by_side(self, name: str) -> list[Copy]:
        """One for each version of a package that has files in the environment."""
        return list({copy.version: copy for copy in self.copies[name] if copy.inside}.values())


def take(subject: Subject) -> Inventory:
    installed = read_installed(subject.prefix) if subject.conda else Installed()
    owned = owned_entries(installed.records.values())
    copies = defaultdict(list)
    for folder in dict.fromkeys(folder.resolve() for folder in subject.view.path):
        inside = subject.holds(folder / "any")
        for info in sorted([*folder.glob("*.dist-info"), *folder.glob("*.egg-info")]):
            name, _, rest = info.stem.partition("-")
            with suppress(InvalidVersion, OSError, TypeError, KeyError):
                version = str(Version(rest.partition("-")[0] or metadata.PathDistribution(info).version))
                name = canonicalize_name(name)
                copies[name].append(Copy(name, version, info, inside, inside and info.name in owned))
    return Inventory(subject.prefix, installed, {name: found for name, found in copies.items() if found})
