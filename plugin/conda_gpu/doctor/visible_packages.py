"""Find every package that an environment's Python can import, whatever installed it."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..catalogue import packages
from ..conda_api.installed import Installed, is_stub, owned_entries, read_installed
from ..conda_api.records import to_package
from ..model import Package
from ..scrubbing import scrubbed
from .subject import Subject

_BINARY_ENDINGS = (".so", ".dll", ".pyd", ".bc", "/ptxas", "/ptxas.exe")


class DirectSource(msgspec.Struct):
    """The parts of a `direct_url.json` that say how to install the package again."""

    url: str
    dir_info: dict[str, Any] = {}
    vcs_info: dict[str, Any] = {}
    subdirectory: str = ""

    @property
    def is_editable(self) -> bool:
        return bool(self.dir_info.get("editable"))

    @property
    def folder(self) -> Path:
        return Path(url2pathname(self.url.removeprefix("file://")))

    @property
    def requirement(self) -> str:
        """Return it as pip takes it, without credentials."""
        if self.vcs_info:
            address = f"{self.vcs_info.get('vcs')}+{self.url}@{self.vcs_info.get('commit_id')}"
        else:
            address = str(self.folder) if self.url.startswith("file:") else self.url
        if self.subdirectory:
            address += f"#subdirectory={self.subdirectory}"
        return scrubbed(f"-e {address}" if self.is_editable else address)


@dataclass(frozen=True)
class PackageCopy:
    """One installed copy of a Python package, as its `.dist-info` or `.egg-info` describes it."""

    name: str
    version: str
    metadata_path: Path
    #: False for a copy that Python finds elsewhere, such as on PYTHONPATH.
    in_environment: bool
    from_conda: bool

    @property
    def requirements(self) -> Iterator[Requirement]:
        with suppress(OSError, ValueError):
            for text in metadata.PathDistribution(self.metadata_path).requires or ():
                with suppress(InvalidRequirement):
                    yield Requirement(text)

    @property
    def folder(self) -> Path:
        """Return the folder on `sys.path` that holds this copy."""
        return self.metadata_path.parent

    @property
    def dependencies(self) -> list[str]:
        """Return the names of the packages that it requires with no extra."""
        return [canonicalize_name(each.name) for each in self.requirements if "extra" not in str(each.marker)]

    @cached_property
    def record(self) -> dict[str, int | None]:
        """Return the size of each file in its RECORD, by the path from `folder`."""
        try:
            rows = list(csv.reader(self._read("RECORD").splitlines()))
        except csv.Error:
            return {}
        return {row[0].replace("\\", "/"): int(row[-1]) if row[-1].isdecimal() else None for row in rows if row}

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.record]

    @cached_property
    def source(self) -> DirectSource | None:
        """Return the folder, the file or the address that it was installed from. None stands for an index."""
        try:
            return msgspec.json.decode(self._read("direct_url.json"), type=DirectSource)
        except msgspec.MsgspecError:
            return None

    @property
    def contents(self) -> dict[str, Path]:
        """Return its files by their names. The binaries of an editable install are in its project's folder."""
        if not (self.source and self.source.is_editable):
            return {name: self.folder / name for name in self.record}
        found: dict[str, Path] = {}
        for root in self.source.folder, self.source.folder / "src":
            for module in filter(str.isidentifier, self._read("top_level.txt").split()):
                paths = [*root.glob(f"{module}.*"), *root.glob(f"{module}/**/*")]
                found |= {path.relative_to(root).as_posix(): path for path in paths}
        return found

    def _read(self, name: str) -> str:
        try:
            return metadata.PathDistribution(self.metadata_path).read_text(name) or ""
        except (OSError, ValueError):
            return ""


@dataclass(frozen=True)
class VisiblePackages:
    """conda's records, and the Python packages on `sys.path`. Methods take a package's name on the wheel index."""

    prefix: Path
    installed: Installed
    #: The copies of each package, in the order in which Python searches.
    copies: Mapping[str, list[PackageCopy]]

    def main_copy(self, name: str) -> PackageCopy | None:
        """Return the environment's own copy of a package, or else one from outside it.

        If conda and pip both installed one, return pip's, which has usually overwritten conda's.
        """
        copies = self.copies.get(name, ())
        return min(copies, key=lambda copy: (not copy.in_environment, copy.from_conda), default=None)

    def main_copies(self, names: Iterable[str]) -> list[PackageCopy]:
        """Return the main copy of each of these packages that is installed."""
        return [copy for copy in map(self.main_copy, names) if copy]

    def versions_in_environment(self, name: str) -> list[PackageCopy]:
        """Return one copy for each version of a package that has files in the environment."""
        return list({copy.version: copy for copy in self.copies[name] if copy.in_environment}.values())

    def version(self, name: str) -> str | None:
        copy = self.main_copy(name)
        if copy:
            return copy.version
        for conda_name in packages.conda_names(name):
            record = self.installed.records.get(conda_name)
            # The same name can be another project in conda: its docker-py is the wheel docker.
            if record and packages.wheel_name(conda_name) == canonicalize_name(name):
                return str(record.version)
        return None

    @property
    def packages(self) -> list[Package]:
        """Return the packages as a lock would list them. The wheels have no addresses."""
        wheels = [copy for copy in self.main_copies(self.copies) if not copy.from_conda]
        return [
            *map(to_package, self.installed.records.values()),
            *(Package(copy.name, copy.version, "pip", "") for copy in wheels),
        ]

    def damaged(self) -> set[str]:
        """Return the names of the packages that have lost a binary, or have two versions' files mixed."""
        names = set()
        for name, record in self.installed.records.items():
            if _lost_a_binary(self.prefix / file for file in record.files):
                names.add(name)
        for name in self.copies:
            copies = self.versions_in_environment(name)
            if len(copies) > 1 or any(_lost_a_binary(copy.files) for copy in copies if not copy.from_conda):
                names |= {name, *packages.conda_names(name)}
        return names


def read_visible_packages(subject: Subject) -> VisiblePackages:
    installed = read_installed(subject.prefix) if subject.is_conda else Installed()
    owned_by_conda = owned_entries(installed.records.values())
    copies = defaultdict(list)
    for folder in dict.fromkeys(folder.resolve() for folder in subject.view.path):
        for path in sorted([*folder.glob("*.dist-info"), *folder.glob("*.egg-info")]):
            version = _read_version(path)
            if version and not is_stub(path):
                name: str = canonicalize_name(path.stem.partition("-")[0])
                in_environment = subject.contains(path)
                from_conda = in_environment and path.name in owned_by_conda
                copies[name].append(PackageCopy(name, version, path, in_environment, from_conda))
    return VisiblePackages(subject.prefix, installed, dict(copies))


def _read_version(metadata_path: Path) -> str | None:
    """Return the version in the folder's name, or else in its metadata. Return None if it is not valid."""
    in_name = metadata_path.stem.partition("-")[2].partition("-")[0]
    try:
        return str(Version(in_name or metadata.PathDistribution(metadata_path).version))
    except (InvalidVersion, OSError, TypeError, KeyError):
        return None


def _lost_a_binary(files: Iterable[Path]) -> bool:
    binaries = (file for file in files if file.as_posix().endswith(_BINARY_ENDINGS) or ".so." in file.name)
    return not all(file.exists() for file in binaries)
