"""Finds a lock's files where this machine can reach them: beside the lock, or on its own mirrors."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ..conda_api import archives, package_cache, settings
from ..conda_api.index import ChannelIndex
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Package
from ..scrubbing import without_credentials
from ..storage import atomic_write
from ..wheels import Target, WheelIndex, is_cached
from .fetching import check_addresses, fetch_wheels


def locate_files(lock: Lock, beside: Path, index: WheelIndex) -> tuple[Package, ...]:
    """Return the lock's packages, each with the nearest address that has the same file.

    `beside` is the lock's folder, which is looked in first. A download's hash is checked wherever it comes from.
    """
    found = []
    with settings.targeting(lock.platform, None, None):
        absent = [
            p for p in lock.managed_by("conda") if not _place(beside, p).is_file() and not package_cache.cached(p)
        ]
        on_channels = _on_channels(absent)
        target = Target(lock.platform, lock.python, lock.machines[0].glibc)
        index.prefetch(
            p.name
            for p in lock.managed_by("pip")
            if not (p.is_direct_source or _carried(beside, p) or _place(beside, p).is_file() or is_cached(index, p))
        )
        for package in lock.packages:
            local = _carried(beside, package) or _place(beside, package)
            if package.is_direct_source and not _carried(beside, package):
                pass  # No index or folder of downloads has it.
            elif local.is_file():
                package = replace(package, url=local.resolve().as_uri(), size=local.stat().st_size)
            elif package.manager == "pip":
                package = package if is_cached(index, package) else _on_index(package, index, target)
            else:
                package = on_channels.get(package.name, package)
            found.append(package)
    return tuple(found)


def on_own_channels(packages: Sequence[Package], platform: str) -> list[Package]:
    """Return conda packages, each with its address on the configured channels if they have the same file."""
    with settings.targeting(platform, None, None):
        found = _on_channels([package for package in packages if not package_cache.cached(package)])
    return [found.get(package.name, package) for package in packages]


def built_folder(folder: Path, sha256: str) -> Path:
    """Return where a folder of downloads keeps the build whose wheel has this hash."""
    return folder / "built" / sha256[:16]


def _carried(folder: Path, package: Package) -> Path | None:
    if not (package.recipe and package.recipe.carried):
        return None
    return next(built_folder(folder, package.recipe.carried).glob("*.whl"), None)


def download_to_folder(lock: Lock, packages: Sequence[Package], folder: Path, index: WheelIndex) -> Lock:
    """Fill a folder with a lock's files, from the addresses in `packages`. Return the lock with every hash."""
    check_addresses(packages, index)
    hashed = {}
    try:
        wheels, files = fetch_wheels([package for package in packages if package.manager == "pip"], index)
        for package in (*(each for each in packages if each.manager == "conda"), *wheels):
            place = _place(folder, package)
            if place.exists() and not archives.has_expected_hash(package, place):
                message = f"{place} exists, and is not the file that the lock names. It is left as it is."
                raise Refusal(Cause.BAD_INPUT, message, [Alternative("Move it away, or name another folder.")])
            place.parent.mkdir(parents=True, exist_ok=True)
            if package.manager == "conda":
                package = package_cache.save(package, place)
            elif not place.exists():
                with atomic_write(place) as draft:
                    shutil.copyfile(files[package.name], draft)
            hashed[package.manager, package.name] = package
    except OSError as error:
        raise Refusal(Cause.DOWNLOAD_FAILED, f"Could not fill {folder}: {error}") from None
    complete = []
    for package in lock.packages:
        saved = hashed.get((package.manager, package.name), package)
        complete.append(replace(package, sha256=saved.sha256, md5=saved.md5))
    return replace(lock, packages=tuple(complete))


def _place(folder: Path, package: Package) -> Path:
    """Return a package's path below `folder`. conda reads a package's platform from the name of its subfolder."""
    subdir = package.url.rsplit("/", 2)[-2] if package.manager == "conda" else "wheels"
    return folder / Path(subdir).name.strip(".") / Path(package.filename).name


def _hashes_agree(package: Package, sha256: str | None, md5: str | None) -> bool:
    """Tell whether each kind of hash that both sides state is equal."""
    pairs = [(package.sha256, sha256), (package.md5, md5)]
    return all(ours == theirs for ours, theirs in pairs if ours and theirs)


def _on_channels(packages: Sequence[Package]) -> dict[str, Package]:
    """Return, by name, the packages that the configured channels have, each with its address there."""
    found: dict[str, Package] = {}
    if not packages:
        return found
    with suppress(Refusal):  # The lock's own addresses may still answer.
        channels = ChannelIndex(settings.channels())
        channels.prefetch([package.name for package in packages])
        for package in packages:
            for record in channels.matching(package.name):
                hashes = record.get("sha256", None), record.get("md5", None)
                if record.fn == package.filename and _hashes_agree(package, *hashes):
                    here = replace(package, url=without_credentials(record.url), size=record.get("size", None))
                    found.setdefault(package.name, here)
    return found


def _on_index(package: Package, index: WheelIndex, target: Target) -> Package:
    with suppress(Refusal, InvalidVersion):
        version = Version(package.version)
        for file in index.files(package.name, version, target):
            if file.filename == package.filename and _hashes_agree(package, file.sha256, file.md5):
                return replace(package, url=file.url, size=file.size)
    return package
