"""Offer the resolver the sources that can be built, beside the index's wheels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.packages import SOURCE_ONLY
from ..catalogue.source_packages import UNKNOWN_VERSION, source_package
from ..errors import Cause, Refusal
from ..model import Package, Source
from ..scrubbing import expand_scrubbed_variables, scrubbed
from ..sources import IndexWheels
from ..wheels import DistFile, Target, Wanted, WheelIndex
from ..wheels.addresses import file_name, without_user
from ..wheels.files import canonical
from ..wheels.listing import Listing, Project
from ..wheels.pages import Link, Page
from .reader import SourceReader

#: A project has stopped making wheels if so many of its newest releases have none.
_RELEASES = 3
#: Each release that is tried costs a download.
_MAX_SDISTS_READ = 5


class BuildableIndex(WheelIndex):
    """A view of an index, in which a source that can be built stands where a release has no wheel."""

    def __init__(
        self,
        index: WheelIndex,
        reader: SourceReader,
        asked: Mapping[str, Source],
        ranges: Mapping[str, SpecifierSet],
        known: Mapping[str, Package],
    ) -> None:
        """`asked` and `ranges` are what the request says of some packages. The `known` ones need not be read again."""
        vars(self).update(vars(index))
        self._index = index
        self._reader = reader
        self._asked = dict(asked)
        self._ranges = ranges
        self._known = known
        self._platforms: dict[tuple[str, Version], set[str]] = {}
        #: The sources that have been read, by name and address.
        self._read: dict[tuple[str, str], Package] = {}

    def project(self, name: str) -> Project:
        name = canonical(name)
        source = self._asked.get(name)
        if not (source and source.location):
            return self._index.project(name)
        if is_wheel(source):
            return Project(name, [Listing.of(name, Page("file:", [self._link_to_wheel(name, source)]))])
        return Project(name, [Listing(uploads={self._direct(name).version: None})])

    def wheels(self, name: str, version: Version, target: Target, **options: Any) -> list[DistFile]:
        name = canonical(name)
        source = self._asked.get(name)
        if source and is_wheel(source):
            return super().wheels(name, version, target)
        if source and source.location:
            file, recipe = self.direct_file(name), self._direct(name).recipe
            assert file and recipe
            return [file] if file.version == version and target.admits(recipe.requires_python) else []
        if source:
            return self._index.sdists(name, version, target)
        wheels = self._index.wheels(name, version, target, **options)
        return wheels or self.buildable(name, version, target, self._ranges.get(name, ()))

    def buildable(self, name: str, version: Version, target: Target, allowed: Iterable[Specifier]) -> list[DistFile]:
        """Return a release's source, unless it is hopeless, or another Python or glibc would get a wheel instead."""
        if name in self._asked:
            return self.wheels(name, version, target)
        if name in SOURCE_ONLY or framework_of(name) or name.startswith("nvidia-"):
            return []
        systems = {"any", _system(target)}
        known = gpu_package(name)
        if target.platform == "win-64" or (known and known.releases):
            systems.add("linux_x86_64")  # If its authors make wheels and leave this system out, a build would fail.
        clauses = list(allowed)
        for other in takewhile(lambda each: each >= version, self.versions(name)):
            will_do = other == version or (not other.is_prerelease and all(each.contains(other) for each in clauses))
            if will_do and systems & self._systems(name, other):
                return []
        files = self._index.sdists(name, version, target)
        if sum(read == name for read, _ in list(self._read)) >= _MAX_SDISTS_READ:
            return [file for file in files if (name, file.url) in self._read]
        return files

    def sdists(self, name: str, version: Version, target: Target) -> list[DistFile]:
        return [] if canonical(name) in self._asked else self._index.sdists(name, version, target)

    def is_named(self, name: str) -> bool:
        return bool(self._asked.get(name, Source()).location)

    def prefers_source(self, name: str, target: Target) -> bool:
        if name in self._asked or source_package(name):
            return True
        releases = islice((version for version in self.versions(name) if not version.is_prerelease), _RELEASES)
        return not any(self._systems(name, version) & {"any", _system(target)} for version in releases)

    def knows_requirements(self, file: DistFile) -> bool:
        return file.is_wheel or file.name not in SOURCE_ONLY or file.name in self._asked

    def requirements(self, file: DistFile) -> Sequence[Requirement]:
        if file.is_wheel:
            return [self._as_resolvable(each, file) for each in self._index.requirements(file)]
        recipe = self.package_of(file).recipe
        assert recipe
        stated = list(map(Requirement, recipe.requires))
        if recipe.framework and recipe.compiles != "nothing":
            # Extensions seldom declare the framework that they are compiled against.
            stated.append(Requirement(frameworks()[recipe.framework].module))
        return [self._as_resolvable(each, file) for each in stated]

    def size_of(self, file: DistFile) -> int | None:
        return self._index.size_of(file) if file.is_wheel else file.size

    def direct_file(self, name: str) -> DistFile | None:
        """Return the folder, repository or archive that is asked for under a name. A wheel gives None."""
        if is_wheel(self._asked[name]):
            return None
        package = self._direct(name)
        self._read[name, package.url] = package
        return DistFile(name, Version(package.version), name, package.url, package.sha256)

    def package_of(self, file: DistFile) -> Package:
        """Return a source that `wheels` has offered, with its recipe."""
        key = (file.name, file.url)
        if key not in self._read:
            source = self._asked.get(file.name, Source())
            known = self._known.get(file.name)
            if known and known.recipe and (known.sha256, known.recipe.source) == (file.sha256, source):
                self._read[key] = self._reader.as_learned(replace(known, url=file.url))
            else:
                self._read[key] = self._reader.sdist(file, source)
        return self._read[key]

    def with_recipe(self, package: Package) -> Package:
        """Return a package that the resolver has chosen, with its recipe if it is a source."""
        read = self._read.get((package.name, package.url))
        return replace(package, sha256=read.sha256, md5=None, recipe=read.recipe) if read else package

    def _link_to_wheel(self, name: str, source: Source) -> Link:
        if not source.is_local:
            written = expand_scrubbed_variables(source.written or source.location)
            self._index.add_credentials(written)
            address, _, digest = without_user(written).partition("#sha256=")
            return Link(file_name(address), address, digest or None)
        path = Path(source.location)
        if path.is_file():
            return Link(path.name, path.as_uri(), self._reader.sha256_of_file(path))
        # An installed wheel's file may be gone. What it requires is cached under its hash.
        known = self._known.get(name)
        return Link(path.name, path.as_uri(), known.sha256 if known else None)

    def _direct(self, name: str) -> Package:
        source, known = self._asked[name], self._known.get(name)
        if known and known.recipe and known.recipe.source == source:
            package = self._reader.as_learned(replace(known, recipe=replace(known.recipe, source=source)))
        else:
            package = self._reader.direct(source, name)
        if package.name != name:
            raise Refusal(Cause.BAD_INPUT, f"{source.location} is asked for as {name}, but it is {package.name}.")
        return package

    def _as_resolvable(self, requirement: Requirement, parent: DistFile) -> Requirement:
        """Follow an address that a named source requires. Take a version that is not known yet to be the right one."""
        name = canonical(requirement.name)
        if requirement.url and self._asked.get(parent.name, Source()).location and not framework_of(name):
            self._asked.setdefault(name, Source(scrubbed(requirement.url), written=requirement.url))
        if name not in self._asked:
            return requirement
        requirement = Requirement(str(requirement))
        requirement.url = None
        if requirement.specifier and self.versions(name) == (Version(UNKNOWN_VERSION),):
            requirement.specifier = SpecifierSet()
        return requirement

    def _systems(self, name: str, version: Version) -> set[str]:
        """Return the systems that a release has wheels for, on any Python 3 and any glibc."""
        if (name, version) in self._platforms:
            return self._platforms[name, version]
        found = set()
        for tag in self._index.project(name).tags(version):
            python, _, platform = tag.split("-")
            if "py3" not in python and "cp3" not in python:
                continue
            if "linux" in platform and "musl" not in platform:
                found.add("linux_aarch64" if "aarch64" in platform else f"linux_{platform[-6:]}")
            else:
                found.add(platform)
        self._platforms[name, version] = found
        return found


class BuildableWheels(IndexWheels):
    """The same, in the form that the solver takes."""

    index: BuildableIndex

    def resolve(self, target: Target, wanted: Sequence[Wanted], **options: Any) -> tuple[Package, ...]:
        return tuple(map(self.index.with_recipe, super().resolve(target, wanted, **options)))


def is_wheel(source: Source) -> bool:
    return file_name(source.location).endswith(".whl")


def _system(target: Target) -> str:
    return {"linux-64": "linux_x86_64", "linux-aarch64": "linux_aarch64", "win-64": "win_amd64"}[target.platform]
