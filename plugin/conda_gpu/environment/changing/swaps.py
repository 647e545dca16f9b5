"""Recovers what conda-gpu 0.1 left when it was killed. It built a change in a copy, and swapped the two folders.

Its work folder stood beside the prefix. There, `new` is the copy before the swap, `old` the environment after the swap,
`done` the sign that the change had passed its checks, and `trash*` a folder that was being deleted. Until `done`, the
prefix holds a marker. People have gone on using such environments, so any of these folders may hold their files.
"""

from __future__ import annotations

import stat
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ...conda_api.disk import delete
from ...conda_api.installed import project_of
from ...errors import Cause, Refusal
from ...lockfile import LOCK_PATH
from ..guard import record
from .files import PACKAGE_FOLDERS, Tree, move, same_content
from .kept import Kept
from .outcomes import Outcome
from .ownership import Ownership, dist_infos

MARKER = "conda-gpu-unfinished"


def work_folder(prefix: Path) -> Path:
    return prefix.with_name(f".{prefix.name}.conda-gpu")


def recover(prefix: Path, kept: Kept) -> Outcome | None:
    """Put whichever of the two environments is complete at `prefix`, and save the user's files from the other."""
    work = work_folder(prefix)
    marker = prefix / MARKER
    old = work / "old"
    done = work / "done"
    outcome = None
    if marker.exists() and (not work.is_dir() or _is_whole(prefix)):
        # With no work folder, this is a clone or a copy of an environment that had the marker.
        outcome = Outcome.UNCHECKED
        if work.is_dir():
            marker.rename(done)
        marker.unlink(missing_ok=True)
    elif marker.exists():
        outcome = Outcome.UNDONE if old.exists() else Outcome.NEVER_MADE
        prefix.rename(work / "unfinished")
    if old.exists() and not done.exists():
        outcome = Outcome.UNDONE
        _bring_back(old, prefix)
    for folder in (old, work / "new", work / "unfinished", *work.glob("trash*/environment")):
        if folder.is_dir():
            _salvage(folder, prefix, kept)
            delete(folder)
    for name in ("done", "lock"):
        (work / name).unlink(missing_ok=True)
    for folder in (*work.glob("trash*"), work):
        with suppress(OSError):
            folder.rmdir()
    return outcome


def _is_whole(prefix: Path) -> bool:
    """Tell whether the change was installed in full. Its last steps wrote the lock and then the guard's record."""
    with suppress(OSError, Refusal):
        guard = record.read(prefix)
        written = (prefix / LOCK_PATH).stat().st_mtime_ns > (prefix / MARKER).stat().st_mtime_ns
        return bool(written and guard and record.lock_is_intact(prefix, guard))
    return False


def _bring_back(old: Path, prefix: Path) -> None:
    if prefix.is_dir() and any(prefix.iterdir()):
        raise Refusal(
            Cause.ENVIRONMENT_EXISTS,
            f"An interrupted command left an earlier environment in {old}, and {prefix} has been made anew since. "
            "Move or delete the one that you do not want.",
        )
    with suppress(FileNotFoundError):
        prefix.rmdir()
    old.rename(prefix)


def _salvage(folder: Path, prefix: Path, kept: Kept) -> None:
    """Move each file that may be the user's to its own place in the prefix, or else to `kept`."""
    tree = Tree(folder)
    target = Tree(prefix)
    by_hand = {project_of(info) for info in dist_infos(folder) if not _installed_by_us(info)}
    ownership = Ownership(folder, by_hand)
    files = {path: status for path, status in tree.walk([""]) if not stat.S_ISDIR(status.st_mode) and path != MARKER}
    links_here = Counter(status.st_ino for status in files.values())
    for path, status in files.items():
        file = tree.full(path)
        in_packages = path.partition("/")[0].lower() in PACKAGE_FOLDERS
        # A package that was half linked has no record yet, and its files are still in the cache.
        in_cache = in_packages and status.st_nlink > links_here[status.st_ino]
        if in_cache or ownership.may_delete(path, file) or same_content(file, target.full(path)):
            continue
        if in_packages or target.status(path):
            kept.take(file, path)
        else:
            move(file, target.full(path))


def _installed_by_us(info: Path) -> bool:
    with suppress(OSError):
        return (info / "INSTALLER").read_bytes().strip() in (b"conda-gpu", b"conda")
    return False
