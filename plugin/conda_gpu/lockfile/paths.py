"""Local paths in a lock start at the lock's folder, so that a lock moves with its project."""

from __future__ import annotations

import os
from pathlib import Path


def relative(path: str, folder: Path | None) -> str:
    try:
        return Path(os.path.relpath(path, folder) if folder else path).as_posix()
    except ValueError:  # It is on another drive.
        return Path(path).as_posix()


def absolute(path: str, folder: Path) -> str:
    return os.path.normpath(folder.absolute() / path)
