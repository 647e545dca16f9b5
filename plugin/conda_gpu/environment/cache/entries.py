"""List the large things in the cache: wheels, downloads, and the conda packages that conda-gpu downloaded."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...conda_api import downloaded, settings
from ...wheels import store, unpacked
from ...wheels.source_folders import BUILT, REPOSITORIES, SCRATCH

#: A leftover is of no use to anyone: the archive of what is also unpacked, or what a killed command left.
Kind = Literal["wheel", "conda-package", "built", "download", "leftover"]
TRASH = "trash-v1"
#: The folders of the cache that `entries` accounts for.
FOLDERS = (store.UNPACKED, store.PACKED, store.PARTIAL, downloaded.MARKERS, BUILT, REPOSITORIES, SCRATCH, TRASH)


@dataclass(frozen=True)
class Entry:
    kind: Kind
    #: The file's name. That of a wheel's folder says nothing, so use `title` for people.
    name: str
    path: Path
    #: The name by which a command leases it. An environment that uses it has the same key.
    key: str
    #: The path whose time is that of its last use.
    stamp: Path

    def title(self) -> str:
        if self.kind == "wheel":
            for member in unpacked.read_manifest(self.path):
                if found := re.fullmatch(r"([^/]+)\.dist-info/METADATA", member.name):
                    return found[1]
        return self.name

    def last_used(self) -> float:
        try:
            return self.stamp.lstat().st_mtime
        except OSError:
            return 0

    def size(self) -> int:
        """Return the size in bytes. It is taken from a list of the files where there is one, which is quicker."""
        listed = 0
        if self.kind == "wheel":
            listed = sum(member.size for member in unpacked.read_manifest(self.path))
        elif self.kind == "conda-package":
            listed = sum(downloaded.contents(self.path).values())
        return listed or measure(self.path).size


@dataclass(frozen=True)
class Measure:
    size: int
    #: The part of the size that is in files with a hard link elsewhere, and so takes no room of its own.
    shared: int


def entries() -> list[Entry]:
    cache = settings.cache_dir()
    trash = [_leftover(path) for path in (*children(cache / TRASH), *children(cache / SCRATCH))]
    return [
        *_wheels(cache),
        *_of_sources(cache),
        *_downloads(cache),
        *_partial_downloads(cache),
        *_conda_packages(cache),
        *trash,
    ]


def measure(path: Path) -> Measure:
    """Return the size of a file, or of all the files in a folder."""
    statuses = {}
    links_inside: Counter[int] = Counter()
    for file in _files(path):
        with suppress(OSError):
            status = os.lstat(file)
            statuses[status.st_ino] = status
            links_inside[status.st_ino] += 1
    shared = [status for inode, status in statuses.items() if status.st_nlink > links_inside[inode]]
    return Measure(sum(status.st_size for status in statuses.values()), sum(status.st_size for status in shared))


def children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _files(path: Path) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
    for folder, _, names in os.walk(path):
        yield from (f"{folder}{os.sep}{name}" for name in names)


def _leftover(path: Path, key: str | None = None) -> Entry:
    return Entry("leftover", path.name, path, key or path.name, path)


def _wheels(cache: Path) -> Iterator[Entry]:
    for folder in children(cache / store.UNPACKED):
        if folder.name.startswith(unpacked.DRAFT):
            yield _leftover(folder)
        else:
            yield Entry("wheel", folder.name, folder, folder.name, folder)


def _of_sources(cache: Path) -> Iterator[Entry]:
    for folder in children(cache / BUILT):
        name = next((wheel.name for wheel in folder.glob("*.whl")), folder.name)
        # Its key is that of its source, so every build of a source stays while an environment has that source.
        yield Entry("built", name, folder, folder.name.partition("-")[0], folder)
    for folder in children(cache / REPOSITORIES):
        yield Entry("download", "a repository", folder, folder.name, folder)


def _downloads(cache: Path) -> Iterator[Entry]:
    for folder in children(cache / store.PACKED):
        name = next((file.name for file in children(folder)), None)
        if name is None or unpacked.is_intact(cache / store.UNPACKED / unpacked.folder_name(folder.name)):
            yield Entry("leftover", name or folder.name, folder, folder.name, folder)
        else:
            yield Entry("download", name, folder, folder.name, folder)


def _partial_downloads(cache: Path) -> Iterator[Entry]:
    for file in children(cache / store.PARTIAL):
        if file.suffix == ".part":
            yield Entry("download", "an unfinished download", file, file.name, file)
        else:
            yield _leftover(file)


def _conda_packages(cache: Path) -> Iterator[Entry]:
    for marker in children(cache / downloaded.MARKERS):
        name = marker.name
        if downloaded.is_marked(name):
            yield Entry("conda-package", name, settings.packages_dir() / name, name, marker)
            yield from (_leftover(archive, name) for archive in downloaded.archives(name))
        else:
            yield _leftover(marker)
