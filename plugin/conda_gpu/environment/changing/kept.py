"""Sets aside the files that are in the way of a change and may be the user's."""

from __future__ import annotations

import os
import time
from itertools import count
from pathlib import Path

from ...conda_api.disk import long_path
from .files import move

FOLDER = "conda-gpu-kept"
#: How many files the notice names.
_NAMED = 3


class Kept:
    """One command's folder below FOLDER. Files keep their paths from the prefix."""

    def __init__(self, prefix: Path) -> None:
        stamp = time.strftime("%Y-%m-%d-%H%M%S")
        names = (f"{stamp}-{number}" if number else stamp for number in count())
        folders = (prefix / FOLDER / name for name in names)
        self.folder = next(folder for folder in folders if not folder.exists())
        self.paths: list[str] = []

    def take(self, file: str, path: str) -> None:
        """Move `file` to `path` in this folder. A number is added to the name if that path is taken."""
        names = (f"{path}.{number}" if number else path for number in count())
        name = next(name for name in names if not os.path.lexists(self._place(name)))
        move(file, self._place(name))
        self.paths.append(name)

    def notice(self) -> str | None:
        if not self.paths:
            return None
        named = ", ".join(sorted(self.paths)[:_NAMED])
        if len(self.paths) > _NAMED:
            named += f" and {len(self.paths) - _NAMED} more"
        return f"Files that may be yours were in the way, and are now in {self.folder}: {named}."

    def _place(self, name: str) -> str:
        return long_path(str((self.folder / name).absolute()))
