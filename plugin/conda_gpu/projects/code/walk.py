"""List the files of a project's folder that hold its own code."""

from __future__ import annotations

import os
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

MAX_FILES = 5000
#: So many names are looked at in one folder. A folder with more holds data.
MAX_NAMES_IN_FOLDER = 10_000
MAX_NAMES = 200_000

_SKIPPED_FOLDERS = re.compile(
    r"\..*|__pycache__|.*\.egg-info|build|dist|docs?|node_modules|site-packages|wandb"
    r"|tests?|testing|unit_?tests?|.*_tests?"
    r"|_?vendor(ed)?|(third|3rd)[_-]?party|extern(als?)?|submodules|deprecated"
)
_SKIPPED_FILES = re.compile(r"test_.*|.*_tests?\.py|conftest\.py|setup\.py|noxfile\.py|\..*")
#: A folder that holds one of these is an environment, or another project's checkout.
_NOT_OURS = frozenset({"pyvenv.cfg", "conda-meta", ".git"})


@dataclass
class Listing:
    #: The scripts and notebooks, those nearest to the top first.
    files: list[Path] = field(default_factory=list)
    #: By folder, the names that `import` would find there before any installed package.
    modules: dict[Path, set[str]] = field(default_factory=dict)
    #: The name of every folder and Python file, since code may put any folder on its path.
    names: set[str] = field(default_factory=set)
    #: A limit was reached, so some files are not listed.
    is_cut: bool = False


def is_skipped_folder(path: Path) -> bool:
    return bool(_SKIPPED_FOLDERS.fullmatch(path.name.lower()))


def list_code(root: Path) -> Listing:
    """Walk a folder, breadth first. Links are never followed."""
    listing = Listing()
    waiting = deque([root])
    names_left = MAX_NAMES
    while waiting and names_left > 0 and len(listing.files) <= MAX_FILES:
        folder = waiting.popleft()
        entries = _entries(folder)
        names_left -= len(entries) + 1
        listing.is_cut |= len(entries) == MAX_NAMES_IN_FOLDER and any(each.name.endswith(".py") for each in entries)
        stems = {entry.name.partition(".")[0] for entry in entries if _is_module_or_folder(entry)}
        listing.names |= stems
        if "__init__" in stems:
            listing.modules.setdefault(folder.parent, set()).add(folder.name)
        if folder == root or not (is_skipped_folder(folder) or any(entry.name in _NOT_OURS for entry in entries)):
            waiting += _add_files(listing, folder, entries)
    listing.is_cut |= bool(waiting) or len(listing.files) > MAX_FILES
    del listing.files[MAX_FILES:]
    return listing


def _add_files(listing: Listing, folder: Path, entries: list[os.DirEntry[str]]) -> list[Path]:
    """Add a folder's code to the listing, and return its subfolders."""
    subfolders = []
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            subfolders.append(folder / entry.name)
        elif entry.name.endswith((".py", ".ipynb")) and entry.is_file(follow_symlinks=False):
            if entry.name.endswith(".py"):
                listing.modules.setdefault(folder, set()).add(entry.name.removesuffix(".py"))
            if not _SKIPPED_FILES.fullmatch(entry.name):
                listing.files.append(folder / entry.name)
    return subfolders


def _is_module_or_folder(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith((".py", ".pyx", ".so", ".pyd")) or "." not in entry.name


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as scan:
            entries = [entry for entry, _ in zip(scan, range(MAX_NAMES_IN_FOLDER), strict=False)]
    except OSError:
        return []
    return sorted(entries, key=lambda entry: entry.name)
