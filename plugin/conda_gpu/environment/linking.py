"""Puts unpacked wheels into an environment by hard links, and takes wheels out of it.

Nothing is compiled to bytecode, which costs several times the rest: Python does that for what it imports.
"""

from __future__ import annotations

import configparser
import csv
import glob
import io
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import installer
from conda.base.context import context
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import Hash, RecordEntry
from installer.sources import WheelSource
from installer.utils import Scheme
from packaging.utils import canonicalize_name

from ..catalogue.ranges import series
from ..conda_api.disk import unlimited
from ..errors import Cause, Refusal
from ..model import Package
from ..wheels import Member, Unpacked
from .layout import Layout


def link_wheel(layout: Layout, package: Package, wheel: Unpacked) -> None:
    prefix, site = layout.prefix, str(layout.site_packages)
    headers = prefix / ("Include" if layout.windows else f"include/python{series(layout.lock.python)}") / package.name
    scripts = prefix / ("Scripts" if layout.windows else "bin")
    schemes = {"purelib": site, "platlib": site, "headers": str(headers), "scripts": str(scripts), "data": str(prefix)}
    destination = _Destination(schemes, str(layout.python), "win-amd64" if layout.windows else "posix")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # Of bytecode in a wheel, which is left out.
            installer.install(_Source(package, wheel), destination, {"INSTALLER": b"conda-gpu\n"})
    except (InstallerError, ValueError, KeyError, AssertionError, configparser.Error) as error:
        said = error.args[-1] if error.args else "its entry points cannot be read"
        raise Refusal(Cause.INSTALL_FAILED, f"{package.filename} is not a valid wheel: {said}") from None


def unlink_wheels(layout: Layout, names: Iterable[str]) -> list[str]:
    """Every version of each that lies there. Returns those that have no `.dist-info`, and are for pip to remove."""
    left, wanted = list(names), set(names)
    # After a change of Python, they lie in the folder of the earlier one.
    sites = [layout.site_packages] if layout.windows else layout.prefix.glob("lib/python3*/site-packages")
    for info in [info for site in {site.resolve() for site in sites} for info in site.glob("*.dist-info")]:
        if (name := canonicalize_name(info.stem.partition("-")[0])) in wanted:
            _remove(info, layout.prefix.resolve())
            left = [each for each in left if each != name]
    return left


def _remove(info: Path, prefix: Path) -> None:
    folders = set()
    with suppress(FileNotFoundError), (info / "RECORD").open(encoding="utf-8", errors="replace", newline="") as record:
        files = [Path(os.path.normpath(info.parent / row[0])) for row in csv.reader(record) if row]
        inside = {folder for folder in {file.parent for file in files} if folder.resolve().is_relative_to(prefix)}
        for file in (file for file in files if file.parent in inside and not file.is_dir()):
            compiled = file.parent.glob(f"__pycache__/{glob.escape(file.stem)}.*.pyc") if file.suffix == ".py" else ()
            for each in (*compiled, file):
                Path(unlimited(str(each))).unlink(missing_ok=True)
        folders = {each for folder in inside for each in (folder / "__pycache__", folder, *folder.parents)}
    shutil.rmtree(info, ignore_errors=True)
    # An empty folder would still import, as a namespace package.
    for folder in sorted((each for each in folders if info.parent in each.parents), reverse=True):
        with suppress(OSError):
            folder.rmdir()


@dataclass(frozen=True)
class _Cached:
    """Stands where `installer` expects a stream, so that a file that is linked is never opened."""

    path: str
    member: Member


class _Source(WheelSource):
    def __init__(self, package: Package, wheel: Unpacked) -> None:
        self._files = {m.name: _Cached(f"{wheel.folder}{os.sep}{number}", m) for number, m in enumerate(wheel.members)}
        tops = {name.partition("/")[0] for name in self._files}
        infos = [top for top in tops if top.endswith(".dist-info")]
        own = [info for info in infos if canonicalize_name(info.partition("-")[0]) == package.name]
        if len(own) != 1:
            raise ValueError(f"it has {len(own)} .dist-info folders for {package.name}")
        self._info = own[0]
        # Old wheels spell their name differently in these two.
        self._data = next((top for top in tops if top.endswith(".data")), f"{own[0]}.data")
        super().__init__(package.name, package.version)

    @property
    def dist_info_dir(self) -> str:
        return self._info

    @property
    def data_dir(self) -> str:
        return self._data

    @property
    def dist_info_filenames(self) -> list[str]:
        start = f"{self._info}/"
        return [name.removeprefix(start) for name in self._files if name.startswith(start)]

    def read_dist_info(self, filename: str) -> str:
        return Path(self._files[f"{self._info}/{filename}"].path).read_text(encoding="utf-8", errors="replace")

    def get_contents(self) -> Iterator[Any]:
        return (((name, "", ""), file, file.member.executable) for name, file in self._files.items())


@dataclass
class _Destination(SchemeDictionaryDestination):
    _folders: set[str] = field(default_factory=set)

    def write_file(self, scheme: Scheme, path: Any, stream: Any, is_executable: bool) -> RecordEntry:
        if not isinstance(stream, _Cached):
            return super().write_file(scheme, path, stream, is_executable)
        # A script gets the environment's Python in its first line, and tools write into .pth files.
        if scheme == "scripts" or path.endswith(".pth"):
            content = io.BytesIO(Path(stream.path).read_bytes())
            return super().write_file(scheme, path, content, is_executable or scheme == "scripts")
        target = unlimited(f"{self.scheme_dict[scheme]}/{path}")
        if (folder := target.rpartition(os.sep)[0]) not in self._folders:
            Path(folder).mkdir(parents=True, exist_ok=True)
            self._folders.add(folder)
        _link(stream.path, target)
        kind, _, digest = stream.member.digest.partition("=")
        return RecordEntry(path, Hash(kind, digest) if digest else None, stream.member.size)

    def write_to_fs(self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        # What is there may be a link into a cache, and must not be written through.
        Path(self.scheme_dict[scheme], path).unlink(missing_ok=True)
        return super().write_to_fs(scheme, path, stream, is_executable)

    def _compile_bytecode(self, scheme: Scheme, record: RecordEntry) -> None:
        """Even with nothing to compile, `installer`'s own takes longer than the linking."""


def _link(source: str, target: str) -> None:
    if not context.always_copy:
        with suppress(OSError):
            return os.link(source, target)
    # Another package has a file of that name, or the two lie on different disks.
    Path(target).unlink(missing_ok=True)
    shutil.copy(source, target)
    return None
