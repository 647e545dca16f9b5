"""File operations on an environment, which also work on paths longer than Windows' limit."""

from __future__ import annotations

import filecmp
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ...conda_api.disk import long_path

#: Our work folder. It is inside the prefix so that both lie on one disk. conda neither reads nor clones it.
WORK = "conda-meta/.conda-gpu"
#: The top folders in which packages and their scripts write, in lower case.
PACKAGE_FOLDERS = frozenset({"bin", "conda-meta", "dlls", "etc", "include", "lib", "library", "scripts", "share"})


class Tree:
    """The files below a folder. Every path is relative to it, with forward slashes."""

    def __init__(self, root: os.PathLike[str] | str) -> None:
        self.root = os.path.abspath(root)

    def full(self, path: str) -> str:
        return long_path(f"{self.root}/{path}")

    def relative(self, path: os.PathLike[str] | str) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    def status(self, path: str) -> os.stat_result | None:
        """Return the status of a file, link or folder itself, or None where there is none."""
        try:
            return os.lstat(self.full(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def is_folder(self, path: str) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def inside(self, paths: Iterable[str]) -> list[str]:
        """Return the paths that stay inside the root once `..` and links to folders are resolved."""
        paths = list(paths)
        root = Path(self.root).resolve()
        folders = {path.rpartition("/")[0] for path in paths}
        within = {folder for folder in folders if (root / folder).resolve().is_relative_to(root)}
        return [path for path in paths if path.rpartition("/")[0] in within]

    def package_folders(self) -> list[str]:
        return [name for name in os.listdir(self.full("")) if name.lower() in PACKAGE_FOLDERS]

    def walk(self, folders: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
        """Yield everything below these folders but the work folder. Links are not followed. "" is the root."""
        waiting = [folder for folder in folders if self.is_folder(folder)]
        while waiting:
            folder = waiting.pop()
            with suppress(FileNotFoundError, PermissionError):
                for name in os.listdir(self.full(folder)):
                    path = f"{folder}/{name}" if folder else name
                    status = self.status(path)
                    if status and path != WORK:
                        yield path, status
                        if stat.S_ISDIR(status.st_mode):
                            waiting.append(path)

    def files(self, folders: Iterable[str]) -> list[str]:
        return [path for path, status in self.walk(folders) if not stat.S_ISDIR(status.st_mode)]

    def prune(self, folders: Iterable[str]) -> None:
        """Remove each folder that is empty, or that holds only the bytecode of sources that are gone."""
        for folder in sorted(set(folders), reverse=True):
            if not self.is_folder(folder):
                continue
            cache = f"{folder}/__pycache__"
            for path in self.files([cache]):
                source = f"{folder}/{path.rpartition('/')[2].partition('.')[0]}.py"
                if is_bytecode(path) and not self.status(source):
                    with suppress(OSError):
                        os.unlink(self.full(path))
            for each in (cache, folder):
                with suppress(OSError):
                    os.rmdir(self.full(each))


def parents(paths: Iterable[str]) -> set[str]:
    """Return every folder above these paths, but for the root."""
    found: set[str] = set()
    for path in paths:
        folder = path.rpartition("/")[0]
        while folder and folder not in found:
            found.add(folder)
            folder = folder.rpartition("/")[0]
    return found


def is_bytecode(path: str) -> bool:
    return path.endswith(".pyc") and "__pycache__/" in path


def move(source: str, target: str) -> None:
    """Move a file, link or folder. Windows lets a library in use be moved, and not deleted."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(source, target)


def merge(source: str, target: str) -> None:
    """Move what is in one folder into another, replacing files. A folder that is new there moves in one piece."""
    for name in os.listdir(source):
        moving, place = os.path.join(source, name), os.path.join(target, name)
        if not os.path.isdir(moving):
            # What stands there may be a link into a cache, so it is not written through.
            with suppress(FileNotFoundError):
                os.unlink(place)
            shutil.move(moving, place)
            continue
        if not os.path.lexists(place):
            # This fails across disks, and on Windows while a virus scanner reads a file inside.
            with suppress(OSError):
                os.rename(moving, place)
                continue
        os.makedirs(place, exist_ok=True)
        merge(moving, place)


def same_file(first: str, second: str) -> bool:
    return os.path.samestat(os.lstat(first), os.lstat(second))


def same_content(first: str, second: str) -> bool:
    try:
        if os.path.islink(first) or os.path.islink(second):
            return os.readlink(first) == os.readlink(second)
        return os.path.samefile(first, second) or filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False
