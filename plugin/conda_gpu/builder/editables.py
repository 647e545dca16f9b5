"""Handle the files that an editable build writes into the user's folder, and not into its wheel.

A binary is replaced only together with the install, so a failed build or install leaves the earlier one.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..storage import atomic_write
from .scratch import scratch_folder
from .trees import files_in, is_binary


@contextmanager
def collecting(folder: Path, into: Path) -> Iterator[None]:
    """Surround a build. Copy the code that it writes in `folder` to `into`, and put back the binaries it replaced."""
    before = {path: _signature(path) for path in files_in(folder)}
    binaries = list(filter(is_binary, before))
    with _backups(binaries) as restore:
        try:
            yield
            for path in files_in(folder):
                if (is_binary(path) or path.suffix == ".py") and before.get(path) != _signature(path):
                    _copy(path, into / path.relative_to(folder))
        finally:
            for path in binaries:
                if before[path] != _signature(path):
                    restore(path)


@contextmanager
def placed(files: Path, folder: Path) -> Iterator[Callable[[], None]]:
    """Put a build's files in `folder`. They stay only if the function that this yields is called."""
    pairs = [(path, folder / path.relative_to(files)) for path in files.rglob("*") if path.is_file()]
    # Any other file that is there may have been edited since.
    pairs = [(path, place) for path, place in pairs if is_binary(place) or not place.exists()]
    accepted: list[bool] = []
    with _backups([place for _, place in pairs if place.exists()]) as restore:
        try:
            for path, place in pairs:
                _copy(path, place)
            yield lambda: accepted.append(True)
        finally:
            if not accepted:
                for _, place in pairs:
                    restore(place)


@contextmanager
def _backups(paths: list[Path]) -> Iterator[Callable[[Path], None]]:
    """Yield a function that puts a file back as it was, or removes one that is not among `paths`."""
    with scratch_folder() as scratch:
        copies = {path: Path(scratch, str(number)) for number, path in enumerate(paths)}
        for path, copy in copies.items():
            shutil.copy2(path, copy)

        def restore(path: Path) -> None:
            if path in copies:
                _copy(copies[path], path)
            else:
                path.unlink(missing_ok=True)

        yield restore


def _copy(path: Path, place: Path) -> None:
    """Copy to a new file, because a running program may have the old one loaded."""
    with atomic_write(place) as draft:
        shutil.copy2(path, draft)


def _signature(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino
