"""Remember which packages in conda's cache conda-gpu downloaded, and keep only their unpacked copies.

Each has a marker file in our cache, with the name of its folder. The marker's time is that of its last use.
A package that conda downloaded has no marker, and is never removed.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from .. import leases
from ..model import Package
from ..storage import atomic_write
from .settings import cache_dir, cache_dir_if_any, packages_dir

MARKERS = "conda-packages-v1"
_EXTENSIONS = (".conda", ".tar.bz2")


class _Path(msgspec.Struct):
    path: str = msgspec.field(name="_path")
    path_type: str = "hardlink"
    size_in_bytes: int | None = None


class _Paths(msgspec.Struct):
    paths: list[_Path]


def folder_name(filename: str) -> str:
    """Return the name of the folder that conda unpacks an archive into."""
    return Path(filename).name.removesuffix(".conda").removesuffix(".tar.bz2")


def contents(folder: Path) -> dict[str, int]:
    """Return the size of each file that an unpacked package installs, or nothing if it does not list them."""
    try:
        listed = msgspec.json.decode((folder / "info" / "paths.json").read_bytes(), type=_Paths)
    except (OSError, msgspec.MsgspecError):
        return {}
    return {each.path: each.size_in_bytes or 0 for each in listed.paths if each.path_type != "softlink"}


def lease(packages: Sequence[Package]) -> None:
    """Keep these packages in the cache until this command ends."""
    cache = cache_dir_if_any()
    if not cache or not packages:
        return
    names = [folder_name(package.filename) for package in packages]
    leases.take(cache, names)
    for name in names:
        with suppress(OSError):
            os.utime(cache / MARKERS / name)


@contextmanager
def marking(package: Package) -> Iterator[None]:
    """Mark a package that is downloaded inside the block, and delete its archive.

    A package is left alone if conda's cache had its archive or its folder before.
    """
    name = folder_name(package.filename)
    is_new = not archives(name) and (is_marked(name) or not (packages_dir() / name).exists())
    yield
    if is_new:
        with suppress(*leases.CANNOT_LOCK):
            _mark(name)
            _discard_archives(name)


def is_marked(name: str) -> bool:
    """Return whether conda-gpu downloaded the package in this folder, and conda has not unpacked it again since."""
    try:
        return (cache_dir() / MARKERS / name).read_bytes() == _unpacking_time(name)
    except OSError:
        return False


def archives(name: str) -> list[Path]:
    paths = [packages_dir() / f"{name}{extension}" for extension in _EXTENSIONS]
    return [path for path in paths if path.is_file()]


def _mark(name: str) -> None:
    unpacked = _unpacking_time(name)
    with atomic_write(cache_dir() / MARKERS / name) as draft:
        draft.write_bytes(unpacked)


def _unpacking_time(name: str) -> bytes:
    # conda writes this file last. Archives of a cache keep only whole seconds.
    return b"%d" % (packages_dir() / name / "info" / "repodata_record.json").stat().st_mtime


def _discard_archives(name: str) -> None:
    """Delete a package's archive, unless another command uses it. Then the last of them deletes it as it ends."""
    with leases.of_other_commands(cache_dir()) as in_use:
        if name not in in_use:
            for path in archives(name):
                path.unlink()
