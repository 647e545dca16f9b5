"""Estimate the disk space that a change takes, and refuse one that cannot fit."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from conda.base.context import context
from conda.utils import human_bytes

from ..conda_api import downloaded, installer, package_cache, settings
from ..conda_api.disk import is_large_binary
from ..errors import Alternative, Cause, Refusal
from ..model import Package
from ..wheels import WheelIndex, is_cached

#: The usual ratio of unpacked size to packed size, by manager.
_USUAL_RATIO = {"pip": 1.9, "conda": 2.6}
#: A ratio on the low side, so that the check refuses only what cannot fit.
_LOW_RATIO = {"pip": 1.5, "conda": 1.5}
#: The usual part of a package's unpacked size that is copied into an environment, and not linked.
_USUALLY_COPIED = 0.06


@dataclass(frozen=True)
class DiskUse:
    """The bytes that a change adds to the cache and to the environment. A hard-linked file counts for the cache."""

    cache: int
    environment: int
    #: False if the size of some package is not known. It then counts as 0.
    complete: bool

    @property
    def total(self) -> int:
        return self.cache + self.environment


def estimate(packages: Sequence[Package], index: WheelIndex, prefix: Path) -> DiskUse:
    """Return the space that installing these packages is likely to take."""
    return _disk_use(packages, index, prefix, _USUAL_RATIO, _USUALLY_COPIED)


def check(packages: Sequence[Package], index: WheelIndex, prefix: Path) -> None:
    """Refuse to install packages that cannot fit."""
    least = _disk_use(packages, index, prefix, _LOW_RATIO, 0)
    cache = settings.packages_dir()
    needed: Counter[Path] = Counter({cache: least.cache + _passing_downloads(packages, index)})
    needed[cache if _on_one_disk(prefix) else _nearest_folder(prefix)] += least.environment
    for folder, size in needed.items():
        free = shutil.disk_usage(folder).free
        if size > free:
            raise Refusal(
                Cause.DISK_FULL,
                f"This needs at least {human_bytes(size)} on the disk of {folder}, which has {human_bytes(free)} free.",
                [
                    Alternative("Make room with `conda gpu-cache --prune` or `conda clean --all`."),
                    Alternative("Use another disk with -p and CONDA_PKGS_DIRS."),
                ],
            )


def _disk_use(
    packages: Sequence[Package], index: WheelIndex, prefix: Path, ratios: Mapping[str, float], copied_part: float
) -> DiskUse:
    links = _on_one_disk(prefix) and not context.always_copy
    cache = environment = 0.0
    complete = True
    for package in packages:
        files = _cached_files(package, index)
        if files is None:
            unpacked = (package.size or 0) * ratios[package.manager]
            cache += unpacked
            environment += unpacked * copied_part if links else unpacked
            complete = complete and package.size is not None
        else:
            environment += sum(size for path, size in files.items() if not (links and _is_linked(package, path, size)))
    return DiskUse(int(cache), int(environment), complete)


def _cached_files(package: Package, index: WheelIndex) -> dict[str, int] | None:
    """Return the size of each file of a package, or None if the cache does not have it unpacked."""
    if package.manager == "conda":
        # The folder is found by its name. Asking conda would read every record in its cache, and slow each plan.
        folders = [Path(cache, downloaded.folder_name(package.filename)) for cache in context.pkgs_dirs]
        found = next((folder for folder in folders if os.path.isdir(folder / "info")), None)  # noqa: PTH112
        return downloaded.contents(found) if found else None
    members = index.store.unpacked.members(index.store.known_sha256(package))
    return {member.name: member.size for member in members} or None


def _is_linked(package: Package, path: str, size: int) -> bool:
    if package.manager == "conda":
        return not installer.is_copied(path, size)
    return is_large_binary(path, size)


def _passing_downloads(packages: Sequence[Package], index: WheelIndex) -> int:
    """Return the bytes of the archives that must lie beside their unpacked copies for a while.

    Each archive goes once it is unpacked. conda's are all counted, because the largest are fetched at the same time.
    """
    conda = [each.size or 0 for each in packages if each.manager == "conda" and not package_cache.cached(each)]
    wheels = [each.size or 0 for each in packages if each.manager == "pip" and not is_cached(index, each)]
    return max([sum(conda), *wheels])


def _on_one_disk(prefix: Path) -> bool:
    try:
        return settings.packages_dir().stat().st_dev == _nearest_folder(prefix).stat().st_dev
    except OSError:
        return False


def _nearest_folder(path: Path) -> Path:
    """Return the folder itself if it exists, and otherwise the nearest one above it."""
    return next((each for each in (path, *path.parents) if os.path.isdir(each)), path)  # noqa: PTH112
