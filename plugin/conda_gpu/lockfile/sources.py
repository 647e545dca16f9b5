"""Convert sources and their toolchain to and from the form in which a lock stores them."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from ..model import Deferred, Lock, Package, Recipe, Source
from ..scrubbing import scrubbed
from .foreign import at_commit
from .paths import absolute, relative
from .schema import BuildRecord, SourceRecord

#: The fields that have one name and one type in both forms.
_PLAIN = tuple(set(BuildRecord.__struct_fields__) & set(Recipe.__dataclass_fields__) - {"source", "requires"})
_ADDRESS = re.compile(r"(git\+(https?|ssh|git|file)|https?)://[^\s-]\S*")


def source_record(source: Source, folder: Path | None) -> SourceRecord:
    if source.is_local:
        return SourceRecord(path=relative(source.location, folder), editable=source.editable, settings=source.settings)
    return SourceRecord(address=source.location, editable=source.editable, settings=source.settings)


def source_from(record: SourceRecord, folder: Path) -> Source:
    if record.address and not _ADDRESS.fullmatch(record.address):
        raise ValueError(f"{record.address[:200]!r} is no address of a source")
    location = record.address if record.path is None else absolute(record.path, folder)
    return Source(location, record.editable, record.settings)


def build_record(package: Package, folder: Path | None) -> BuildRecord:
    recipe = package.recipe
    assert recipe
    unlisted = package.is_direct_source
    return BuildRecord(
        source=source_record(recipe.source, folder),
        version=package.version if unlisted else None,
        sha256=package.sha256 if unlisted else None,
        dependencies=dict(sorted(package.dependencies.items())) if unlisted else {},
        requires=tuple(map(scrubbed, recipe.requires)),
        **{name: getattr(recipe, name) for name in _PLAIN},
    )


def with_builds(packages: tuple[Package, ...], builds: dict[str, BuildRecord], folder: Path) -> tuple[Package, ...]:
    """Give the listed sources their recipes, and add those that only the record has."""
    recipes = {name: _recipe(record, folder) for name, record in builds.items()}
    found = [replace(each, recipe=recipes.get(each.name)) if each.manager == "pip" else each for each in packages]
    for name, record in builds.items():
        source = recipes[name].source
        if source.location:
            url = Path(source.location).as_uri() if source.is_local else source.location
            version = str(Version(record.version or ""))
            found.append(
                Package(
                    name, version, "pip", url, record.sha256, dependencies=record.dependencies, recipe=recipes[name]
                )
            )
    return tuple(found)


def left_to_pip(lock: Lock) -> Lock:
    """Return the lock for tools that cannot build as we do. Each source that no index has becomes pip's to install."""
    deferred = []
    for package in lock.sources:
        assert package.recipe
        source, commit = package.recipe.source, package.recipe.commit
        if source.location:
            address = at_commit(source.location, commit) if commit else source.location
            deferred.append(Deferred(package.name, address, editable=source.editable, locked=True))
    packages = tuple(package for package in lock.packages if not package.is_direct_source)
    return replace(lock, packages=packages, deferred=(*deferred, *lock.deferred))


def _recipe(record: BuildRecord, folder: Path) -> Recipe:
    return Recipe(
        source=source_from(record.source, folder),
        requires=tuple(str(Requirement(text)) for text in record.requires),
        **{name: getattr(record, name) for name in _PLAIN},
    )
