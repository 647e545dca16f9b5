"""Fetch sources, and describe each as a package with a recipe."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import parse_qs, urldefrag

import msgspec
from conda.base.context import context
from packaging.requirements import Requirement

from .. import __version__
from ..catalogue.frameworks import framework_of
from ..catalogue.source_packages import UNKNOWN_VERSION
from ..conda_api import settings
from ..errors import Alternative, Cause, Refusal
from ..model import Package, Recipe, Source, Stack
from ..scrubbing import expand_scrubbed_variables
from ..storage import Cache
from ..wheels import DistFile, WheelIndex, sha256_of
from ..wheels.addresses import file_name, is_local
from ..wheels.files import SAFE_NAME
from . import metadata, trees
from .inspecting import inspect, with_row
from .metadata import Metadata
from .repositories import Repository
from .scratch import scratch_folder


class SourceReader:
    """Reads each source once for a command. What a build revealed of a source is remembered across commands."""

    def __init__(self, index: WheelIndex, progress: Callable[[str], None]) -> None:
        self._index = index
        self._progress = progress
        #: A wheel of several GB is asked about many times in one plan.
        self.sha256_of_file = cache(sha256_of)
        self._direct: dict[Source, Package] = {}
        self._learned: dict[str | None, Metadata] = {}

    def direct(self, source: Source, name: str) -> Package:
        """Describe a folder, a repository or an archive. `name` stands in until the source has told its own."""
        if source not in self._direct:
            self._direct[source] = self._read_direct(source, name)
        return self.as_learned(self._direct[source])

    def sdist(self, file: DistFile, source: Source) -> Package:
        """Describe a source distribution that an index lists."""
        package = Package(file.name, str(file.version), "pip", file.url, self._index.sha256(file), size=file.size)
        found, recipe = self._inspect_archive(replace(package, recipe=Recipe(source)))
        return self.as_learned(_described(package, replace(found, name=None, version=None), recipe, source))

    def tree(self, package: Package, scratch: Path) -> Path:
        """Return the folder to build in. A local folder is built where it is, and any other source in `scratch`."""
        assert package.recipe
        source = package.recipe.source
        if source.is_repository:
            checkout, _ = Repository.of(source).checkout(package.recipe.commit)
            return _project_in(Path(shutil.copytree(checkout, scratch, symlinks=True)), source)
        if is_folder(source):
            return Path(source.location)
        return _project_in(trees.unpack(self._archive(package), scratch), source)

    def learn(self, package: Package, built: Metadata, planned_as: Package, stacks: Sequence[Stack]) -> None:
        """Take note of the name, the version and the requirements that a source's wheel turned out to have.

        A folder's files may have changed since it was planned for, so `planned_as` may have another hash.
        """
        assert package.recipe
        built_against = [stack for stack in stacks if stack.name == package.recipe.framework]
        stated = package.recipe.requires
        requires = tuple(text if text in stated else _unpinned(text, built_against) for text in built.requires or ())
        self._learned[package.sha256] = self._learned[planned_as.sha256] = replace(built, requires=requires)
        _cache().write(f"learned {package.sha256}", msgspec.json.encode(self._learned[package.sha256]))

    def as_learned(self, package: Package) -> Package:
        """Put what a build has revealed in the place of what was read or guessed."""
        assert package.recipe
        learned = self._learned.get(package.sha256)
        if learned is None and package.sha256 and (stored := _cache().read(f"learned {package.sha256}")):
            learned = msgspec.json.decode(stored, type=Metadata)
        if learned is None:
            return package
        if not package.is_direct_source:  # The index's name and version are what others ask for.
            learned = replace(learned, name=None, version=None)
        learned = replace(learned, requires_python=package.recipe.requires_python)
        return _described(package, learned, package.recipe, package.recipe.source)

    def _read_direct(self, source: Source, name: str) -> Package:
        url = Path(source.location).as_uri() if source.is_local else source.location
        stated = parse_qs(urldefrag(source.location).fragment).get("sha256", [None])[0]
        package = Package(name, UNKNOWN_VERSION, "pip", url, stated, recipe=Recipe(source))
        if context.dry_run and not (source.is_local or url.startswith("git+file:")):
            return _described(replace(package, sha256=None), Metadata(), Recipe(), source)
        commit = None
        if source.is_repository:
            self._progress(f"Fetching {source.location}")
            checkout, commit = Repository.of(source).checkout()
            folder = _project_in(checkout, source)
        elif is_folder(source):
            folder = Path(source.location)
        else:
            package = replace(package, sha256=self._sha256_now(package))
            return _described(package, *self._inspect_archive(package), source)
        recipe = replace(inspect(folder, source.location), commit=commit)
        return _described(
            replace(package, sha256=trees.digest(trees.hashes(folder))), metadata.of_folder(folder), recipe, source
        )

    def _sha256_now(self, package: Package) -> str:
        """Return the hash of an archive as it is today. An address such as `main.zip` serves other files over time."""
        key = f"last seen at {package.url}"
        if context.offline and not package.sha256 and not is_local(package.url):
            package = replace(package, sha256=(_cache().read(key) or b"").decode() or None)
        digest = sha256_of(self._archive(package))
        _cache().write(key, digest.encode())
        return digest

    def _inspect_archive(self, package: Package) -> tuple[Metadata, Recipe]:
        assert package.recipe
        key = f"{__version__} {package.sha256} {subdirectory(package.recipe.source)}"
        if stored := _cache().read(key):
            return msgspec.json.decode(stored, type=tuple[Metadata, Recipe])
        with scratch_folder() as scratch:
            folder = self.tree(package, Path(scratch, "source"))
            recipe = inspect(folder, file_name(package.url))
            found = metadata.of_folder(folder), recipe
        _cache().write(key, msgspec.json.encode(found))
        return found

    def _archive(self, package: Package) -> Path:
        """Return a source's archive, with its hash checked."""
        assert package.recipe
        source = package.recipe.source
        url = package.url
        if source.is_local:
            check_present(source)
            path = Path(source.location)
            if package.sha256 not in (None, sha256_of(path)):
                raise Refusal(Cause.BAD_INPUT, f"{path} does not have the sha256 that the lock states for it.")
            return path
        if source.location and not url.startswith("file:"):
            url = expand_scrubbed_variables(source.written or source.location)
        url = urldefrag(url).url
        if not SAFE_NAME.fullmatch(file_name(url)):
            raise Refusal(Cause.BAD_INPUT, f"The address {source.location} does not end in an archive's name.")
        if not package.sha256:
            url += f"#{uuid.uuid4().hex}"  # The cache would answer a known address with what it served before.
        return self._index.store.fetch(replace(package, url=url))


def is_folder(source: Source) -> bool:
    return source.is_local and Path(source.location).is_dir()


def check_present(source: Source) -> None:
    if source.is_local and not Path(source.location).exists():
        beside = Alternative("A lock names a local source by its path from the lock: keep the two together.")
        raise Refusal(Cause.BAD_INPUT, f"{source.location} must be built, and is not there.", [beside])


def subdirectory(source: Source) -> str:
    if source.is_local:
        return ""
    return parse_qs(urldefrag(source.location).fragment).get("subdirectory", [""])[0]


def _project_in(top: Path, source: Source) -> Path:
    folder = top / subdirectory(source)
    if not (folder.is_dir() and folder.resolve().is_relative_to(top.resolve())):
        raise Refusal(Cause.BAD_INPUT, f"{source.location} has no folder {subdirectory(source)}.")
    return folder


def _described(package: Package, found: Metadata, recipe: Recipe, source: Source) -> Package:
    name, version = found.name or package.name, found.version or package.version
    recipe = replace(
        with_row(recipe, name, version),
        source=source,
        requires=found.requires or (),
        requires_python=found.requires_python,
        complete=found.requires is not None,
    )
    return replace(package, name=name, version=version, recipe=recipe)


def _unpinned(text: str, built_against: Sequence[Stack]) -> str:
    """Drop a wheel's pin of the very framework that it was built against. Another build would pin another."""
    requirement = Requirement(text)
    framework = framework_of(requirement.name.lower())
    for stack in built_against:
        if framework and framework.name == stack.name and str(requirement.specifier).startswith(f"=={stack.version}"):
            return f"{requirement.name}; {requirement.marker}" if requirement.marker else requirement.name
    return text


def _cache() -> Cache:
    return Cache(settings.cache_dir() / "sources-v1")
