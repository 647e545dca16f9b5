"""Find the files of a plan's packages: in the environment if they stay there, and otherwise in the caches."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ..conda_api import package_cache, progress
from ..environment.changes import Changes
from ..environment.fetching import check_addresses
from ..environment.layout import Layout
from ..facts.linkage import Files, libraries_among
from ..facts.wheels import files_of
from ..model import Package
from ..wheels import Unpacked, WheelIndex, is_cached, unpacking


class PackageFiles:
    def __init__(self, index: WheelIndex, layout: Layout | None = None, changes: Changes | None = None) -> None:
        """With no `layout` there is no environment, and every package is downloaded."""
        self.index = index
        self._layout = layout
        #: These have the addresses from which this machine can download.
        self._added = {(package.manager, package.name): package for package in changes.add} if changes else {}

    def is_installed(self, package: Package) -> bool:
        return self._layout is not None and (package.manager, package.name) not in self._added

    def of(self, packages: Sequence[Package]) -> list[Files]:
        """Return the files of each package. Download those that are neither installed nor in a cache."""
        coming = [self._added.get((each.manager, each.name), each) for each in packages if not self.is_installed(each)]
        downloaded = self._download(coming) if coming else {}
        return [
            _installed(self._layout, each)
            if self._layout and self.is_installed(each)
            else downloaded[each.manager, each.name]
            for each in packages
        ]

    def _download(self, packages: Sequence[Package]) -> dict[tuple[str, str], Files]:
        check_addresses(packages, self.index)
        wheels = [package for package in packages if package.manager == "pip"]
        from_conda = [package for package in packages if package.manager == "conda"]
        absent = [package for package in wheels if not is_cached(self.index, package)]
        with unpacking(self.index, wheels) as wait:
            from_conda = package_cache.fetch(from_conda)
            with progress.download_bar("wheels to read", absent) as advance:
                unpacked = wait(advance)
        found: dict[tuple[str, str], Files] = {("conda", each.name): _extracted(each) for each in from_conda}
        for name, wheel in unpacked.items():
            found["pip", name] = files_of(wheel) if isinstance(wheel, Unpacked) else {}
        return found


def _extracted(package: Package) -> Files:
    record = package_cache.cached(package)
    assert record
    folder = Path(record.extracted_package_dir)
    return _real_libraries({path.relative_to(folder).as_posix(): path for path in folder.rglob("*.*")})


def _installed(layout: Layout, package: Package) -> Files:
    """Return the files that an installed package's record lists. One with no readable record has none."""
    with suppress(OSError, ValueError, KeyError):
        if package.manager == "conda":
            record = layout.prefix / "conda-meta" / f"{package.name}-{package.version}-{package.build}.json"
            return _real_libraries({name: layout.prefix / name for name in json.loads(record.read_bytes())["files"]})
        for distribution in metadata.distributions(name=package.name, path=[str(layout.site_packages)]):
            files = {file.as_posix(): layout.site_packages / file for file in distribution.files or ()}
            return {name: path for name, path in files.items() if path.is_file()}
    return {}


def _real_libraries(files: Files) -> Files:
    return {name: path for name, path in libraries_among(files).items() if path.is_file() and not path.is_symlink()}
