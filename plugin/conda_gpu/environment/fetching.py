"""Brings every file of a change into the caches, before any environment is touched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..conda_api import package_cache, progress
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Package
from ..scrubbing import variables_in
from ..wheels import IndexSettings, Unpacked, WheelIndex, download, is_cached, sha256_of, unpacking
from .changes import Changes
from .deferred import check_present


@dataclass(frozen=True)
class Fetched:
    """A lock that has a hash for each package, and the changes that lead to it, with their wheels' files."""

    lock: Lock
    changes: Changes
    wheels: Mapping[str, Unpacked | Path]
    #: The index settings with which pip installs the deferred requirements.
    index: IndexSettings
    #: The clones to copy into the environment, for the editable repositories with these names.
    checkouts: Mapping[str, Path] = field(default_factory=dict)


def download_size(packages: Sequence[Package], index: WheelIndex) -> int:
    """Return the bytes still to download. A package whose size the channel or index does not state counts as 0."""
    return _size([package for package in packages if not _is_cached(package, index)])


def check_addresses(packages: Sequence[Package], index: WheelIndex) -> None:
    """Refuse where a file must be downloaded, and its address has a variable that is not set."""
    for package in packages:
        unset = variables_in(package.url)
        if unset and not _is_cached(package, index):
            ways = [
                Alternative(f"Set {unset[0]}."),
                Alternative("Name a channel with -c, or an index with -i, that has it."),
            ]
            message = f"The address of {package.name} needs the variable {unset[0]}, which is not set: {package.url}"
            raise Refusal(Cause.BAD_INPUT, message, ways)


def _is_cached(package: Package, index: WheelIndex) -> bool:
    if package.is_direct_source:
        return True  # Planning or building fetches it.
    return bool(package_cache.cached(package) if package.manager == "conda" else is_cached(index, package))


def fetch(lock: Lock, changes: Changes, index: WheelIndex) -> Fetched:
    """Download the files from the addresses in `changes`. The returned lock gains their hashes, and keeps its URLs.

    Sources are left to their builds.
    """
    sources = tuple(package for package in changes.add if package.recipe)
    changes = replace(changes, add=tuple(package for package in changes.add if not package.recipe))
    check_present([each for each in lock.deferred if each not in changes.settled])
    check_addresses(changes.add, index)
    absent = [package for package in changes.added("pip") if not is_cached(index, package)]
    with unpacking(index, changes.added("pip")) as wait:
        conda = package_cache.fetch(changes.added("conda"))
        with progress.download_bar("wheels", absent) as advance:
            files = wait(advance)
    wheels = [
        replace(package, sha256=package.sha256 or _sha256(files[package.name])) for package in changes.added("pip")
    ]
    wheels += _with_missing_hashes(lock, changes, index)
    done = {(package.manager, package.name): package for package in (*conda, *wheels)}
    packages = tuple(replace(done.get((p.manager, p.name), p), url=p.url) for p in lock.packages)
    add = (*(done[package.manager, package.name] for package in changes.add), *sources)
    return Fetched(replace(lock, packages=packages), replace(changes, add=add), files, index.settings)


def _with_missing_hashes(lock: Lock, changes: Changes, index: WheelIndex) -> list[Package]:
    """Return the wheels that stay and whose hash the index does not state, each with its hash."""
    added = {package.name for package in changes.added("pip")}
    unhashed = [package for package in lock.managed_by("pip") if not package.sha256 and package.name not in added]
    wheels = [replace(package, sha256=index.store.known_sha256(package)) for package in unhashed]
    downloaded, _ = fetch_wheels([package for package in wheels if not package.sha256], index)
    return [*(package for package in wheels if package.sha256), *downloaded]


def fetch_wheels(wheels: Sequence[Package], index: WheelIndex) -> tuple[list[Package], dict[str, Path]]:
    """Download wheels. Return the packages, each with its sha256, and their files by name."""
    with progress.download_bar("wheels", [p for p in wheels if not index.store.holds(p)]) as advance:
        files = download(index, wheels, advance)
    return [replace(package, sha256=package.sha256 or sha256_of(files[package.name])) for package in wheels], files


def _sha256(file: Unpacked | Path) -> str:
    return sha256_of(file) if isinstance(file, Path) else file.sha256


def _size(packages: Sequence[Package]) -> int:
    return sum(package.size or 0 for package in packages)
