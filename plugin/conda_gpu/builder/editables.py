"""Handle the files that an editable build writes into the user's folder, and not into its wheel.

They are taken out after the build, and put in with the install. A failed install thus leaves the earlier binaries.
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
    """Surround a build. Copy what it writes in `folder` to `into`, and then put the folder's binaries back."""
    before = {path: _signature(path) for path in files_in(folder)}
    with _backups([path for path in before if is_binary(path)]) as restore:
        try:
            yield
            for path in files_in(folder):
                if before.get(path) != _signature(path):
                    _copy(path, into / path.relative_to(folder))
        finally:
            for path in filter(is_binary, list(files_in(folder))):
                if before.get(path) != _signature(path):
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


def _signature(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino
