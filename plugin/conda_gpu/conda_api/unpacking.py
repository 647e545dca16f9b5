"""Unpack a conda package's archive into a folder of conda's cache.

conda's own unpacking moves a few kilobytes at a time. Large blocks take a third less processor time for CUDA's
libraries. conda-package-streaming still checks each path and sets each file's mode.
"""

from __future__ import annotations

import bz2
import json
import sys
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from conda.base.context import context
from conda.common.url import has_platform
from conda.gateways.disk.create import write_as_json_to_file
from conda.gateways.disk.delete import rm_rf
from conda.gateways.disk.read import compute_sum
from conda.models.channel import Channel
from conda.models.records import PackageRecord
from conda_package_streaming.extract import extract_stream
from conda_package_streaming.package_streaming import TarfileNoSameOwner

from ..model import Package
from ..scrubbing import without_credentials

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

#: What a damaged archive or a failing disk raises.
FAILURES = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, zstd.ZstdError),
)
_BLOCK = 512 * 1024


def unpack(package: Package, archive: Path, folder: Path, stop: threading.Event) -> None:
    """Replace `folder` with the content of an archive whose hash has been checked. A failure leaves no folder."""
    rm_rf(str(folder))
    try:
        for stream in _tar_streams(archive, stop):
            tar = TarfileNoSameOwner(fileobj=stream, copybufsize=_BLOCK, encoding="utf-8")
            extract_stream(((tar, first) for first in [tar.firstmember]), folder)
        # This file comes last, because it marks the package as complete.
        write_as_json_to_file(str(folder / "info" / "repodata_record.json"), _record(package, archive, folder))
    except BaseException:
        rm_rf(str(folder))
        raise


def _tar_streams(archive: Path, stop: threading.Event) -> Iterator[Any]:
    """Yield the one tar file in a .tar.bz2, or the two in a .conda."""
    with archive.open("rb") as file:
        if archive.name.endswith(".tar.bz2"):
            with bz2.open(_LargeReads(file, stop)) as stream:
                yield stream
            return
        with zipfile.ZipFile(file) as outer:
            for part in ("pkg", "info"):
                names = [name for name in outer.namelist() if name.startswith(f"{part}-") and name.endswith(".tar.zst")]
                if len(names) != 1:
                    raise ValueError(f"it holds {len(names)} files named {part}-*.tar.zst")
                with outer.open(names[0]) as inner, zstd.open(_LargeReads(inner, stop)) as stream:
                    yield stream


class _LargeReads:
    """A file that answers each read with a large block. Python's decompressors ask for 8 KB, and take any amount."""

    def __init__(self, file: IO[bytes], stop: threading.Event) -> None:
        self._file = file
        self._stop = stop
        self.close = file.close
        self.seek = file.seek
        self.seekable = file.seekable

    def read(self, _size: int = -1) -> bytes:
        if self._stop.is_set():
            raise KeyboardInterrupt
        return self._file.read(_BLOCK)


def _record(package: Package, archive: Path, folder: Path) -> PackageRecord:
    url = without_credentials(package.url)
    return PackageRecord.from_objects(
        json.loads((folder / "info" / "index.json").read_bytes()),
        url=url,
        channel=Channel(url if has_platform(url, context.known_subdirs) else None),
        fn=package.filename,
        size=archive.stat().st_size,
        md5=package.md5 or compute_sum(archive, "md5"),
        sha256=package.sha256 or compute_sum(archive, "sha256"),
    )
