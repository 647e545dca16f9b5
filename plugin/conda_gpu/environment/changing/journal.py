"""Takes the steps of a change so that they can be undone, by this process or by a later one.

Before a path is touched, that is logged and its file gets a backup. After a step, the size and time of what it wrote
are logged. Undoing deletes only files that still have that size and time, and sets any other file aside.

A parameter named `until` is the last moment at which the command can have written: its last heartbeat if it was
killed, and otherwise infinity.
"""

from __future__ import annotations

import math
import os
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ...storage import copy_owner
from .files import WORK, Tree, is_bytecode, move, parents, same_content, same_file
from .kept import Kept
from .log import FORMAT, HEARTBEAT, Began, Event, Log, Original, Signature, State, Touching, Watched, Watching, Wrote
from .ownership import Ownership

FOLDER = f"{WORK}/journal"
#: Seconds after its last heartbeat in which a killed command, or a program that it started, may still have written.
_LINGERING = 1.0
#: Temporary files: conda's test of hard links and its script wrappers, and our own drafts.
_LITTER = re.compile(r"\.tmp\.index\.json\.\w+|\.tmp\w{8}(\.bat)?|\.messages\.txt|\.[0-9a-f]{12}\.new")
_LITTERED_FOLDERS = ("", "conda-meta", "etc/conda-gpu", "etc/conda/activate.d", "etc/conda/deactivate.d")


class Journal:
    """The steps of one change. Paths are relative to the prefix, with forward slashes."""

    def __init__(self, prefix: Path) -> None:
        """Open the journal that a killed command left, or an empty one."""
        self.prefix = prefix
        self.tree = Tree(prefix)
        self.log = Log(prefix / FOLDER)
        #: Whether there was no environment before the change.
        self.fresh = False
        self._began = math.inf
        self._ownership: Ownership | None = None
        self._numbers = count(1)
        self._originals: dict[str, Original] = {}
        self._written: dict[str, set[Signature]] = defaultdict(set)
        self._writing: list[str] = []
        self._folders: set[str] = set()
        self._watch: Watching | None = None
        for event in self.log.read():
            self._replay(event)

    @property
    def scratch(self) -> Path:
        """Return a temporary folder on the environment's disk, which is deleted with the journal."""
        return self.log.folder / "scratch"

    def begin(self, ownership: Ownership, *, fresh: bool) -> None:
        self._ownership = ownership
        self.scratch.mkdir(parents=True)
        (self.log.folder / "backups").mkdir()
        self._record(Began(FORMAT, fresh, self.scratch.stat().st_ctime))

    def remove(self, paths: Iterable[str]) -> None:
        """Take files out of the environment."""
        present = [path for path in paths if self.tree.status(path) and not self.tree.is_folder(path)]
        originals = self._new_originals(present)
        self._record(Touching(originals))
        for original in originals:
            move(self.tree.full(original.path), self._backup(original))
        for path in present:
            if self.tree.status(path):  # An earlier step wrote it.
                self._discard(path)

    def remove_folder(self, folder: str) -> None:
        """Take a folder of the user's out of the environment in one piece. It is kept if the change is accepted."""
        status = self.tree.status(folder)
        if status:
            original = Original(folder, _signature(status), next(self._numbers), keep=True)
            self._record(Touching([original]))
            move(self.tree.full(folder), self._backup(original))

    @contextmanager
    def writing(self, paths: Iterable[str], edited: Iterable[str] = ()) -> Iterator[None]:
        """Surround a step that creates, replaces or removes `paths`, and may write into the `edited` files.

        The step must carry over whatever the user has in an edited file.
        """
        edited = list(edited)
        paths = [*paths, *edited]
        folders = parents(paths)
        absent = {folder for folder in folders if not os.path.lexists(self.tree.full(folder))}
        # Most paths of a new package lie in folders that do not exist yet, so there is nothing to look at.
        possible = [path for path in paths if path.rpartition("/")[0] not in absent]
        # The step may delete a folder that stands where it puts a file, and a file that stands where it needs a folder.
        in_the_way = self.tree.files(possible)
        in_the_way += [folder for folder in folders - absent if os.path.isfile(self.tree.full(folder))]
        originals = self._new_originals([*paths, *in_the_way], never_kept=set(edited), absent=absent)
        self._record(Touching(originals, paths, [folder for folder in folders if not self.tree.is_folder(folder)]))
        for original in originals:
            self._back_up(original, edited=original.path in edited)
        yield
        self._log_written(until=math.inf)

    @contextmanager
    def watching(self, exclusive: Sequence[str] = ()) -> Iterator[None]:
        """Surround a program, such as pip or a link script, that does not say beforehand what it writes.

        It is watched in the packages' folders and in the `exclusive` ones, which nobody else knows of yet.
        """
        found = list(self.tree.walk(self.tree.package_folders()))
        folders = [*self.tree.package_folders(), *(path for path, status in found if stat.S_ISDIR(status.st_mode))]
        files = {path: status for path, status in found if not (stat.S_ISDIR(status.st_mode) or is_bytecode(path))}
        originals = [Original(path, _signature(status), next(self._numbers)) for path, status in files.items()]
        self._record(Watching(list(exclusive), folders, originals))
        for original in originals:
            if _key(original.path) not in self._originals:
                self._back_up(original)
        yield
        self._end_watch(until=math.inf)

    def undo(self, kept: Kept, *, killed: bool) -> None:
        """Put back what was there. This can be interrupted, and run again."""
        self.log.enter(State.APPLYING)
        until = self.log.last_heartbeat() if killed else math.inf
        with suppress(OSError):  # A full disk takes no more events, and this process has them in memory.
            self._end_watch(until)
        with suppress(OSError):
            self._log_written(until)
        # A link that now stands where a folder was must go before the paths that lead through it are looked at.
        originals = sorted(self._originals.values(), key=lambda original: original.path.count("/"))
        for original in originals:
            self._take_out(original, kept, until)
        self._sweep(until)
        self.tree.prune(self._folders)
        for original in originals:
            self._restore(original, kept)
        self.log.end()

    def accept(self, kept: Kept) -> None:
        """Let the change stay. The backups that may be the user's go to `kept`."""
        self.log.enter(State.ACCEPTED)
        for original in self._originals.values():
            backup = self._backup(original)
            if original.keep and os.path.lexists(backup) and not same_content(backup, self.tree.full(original.path)):
                kept.take(backup, original.path)
        self.log.end()

    def _record(self, event: Event) -> None:
        self._replay(event)
        self.log.append(event)

    def _replay(self, event: Event) -> None:
        """Update the state in memory from one event."""
        if isinstance(event, Began):
            self.fresh = event.fresh
            self._began = event.time
        if isinstance(event, Touching | Watched):
            for original in event.originals:
                self._originals.setdefault(_key(original.path), original)
            self._folders.update(event.folders)
        if isinstance(event, Wrote | Watched):
            for path, signature in event.written.items():
                self._written[_key(path)].add(signature)
        if isinstance(event, Touching | Wrote):
            self._writing = event.writing if isinstance(event, Touching) else []
        if isinstance(event, Watching | Watched):
            self._watch = event if isinstance(event, Watching) else None

    def _new_originals(
        self, paths: Iterable[str], never_kept: Container[str] = (), absent: Container[str] = ()
    ) -> list[Original]:
        """Describe the paths that no earlier step has touched. The `absent` folders are known not to exist."""
        originals = {}
        for path in paths:
            key = _key(path)
            if key in self._originals or key in originals:
                continue
            status = None if path.rpartition("/")[0] in absent else self.tree.status(path)
            if status and not stat.S_ISDIR(status.st_mode):
                keep = path not in never_kept and not self._may_delete(path, self.tree.full(path))
                originals[key] = Original(path, _signature(status), next(self._numbers), keep)
            else:
                originals[key] = Original(path)
        return list(originals.values())

    def _may_delete(self, path: str, file: str) -> bool:
        return self._ownership is not None and self._ownership.may_delete(path, file)

    def _backup(self, original: Original) -> str:
        return self.tree.full(f"{FOLDER}/backups/{original.backup}")

    def _back_up(self, original: Original, *, edited: bool = False) -> None:
        """Back a file up with a hard link. A file that may be written into, and not replaced, is copied."""
        status = self.tree.status(original.path) if original.signature else None
        if not status:
            return
        source = self.tree.full(original.path)
        backup = self._backup(original)
        if not (edited or stat.S_ISLNK(status.st_mode) or _may_be_edited(original.path, status)):
            with suppress(OSError):
                os.link(source, backup)
                return
        draft = self.tree.full(f"{FOLDER}/scratch/backup")
        shutil.copy2(source, draft, follow_symlinks=False)
        copy_owner(status, draft)
        os.replace(draft, backup)

    def _log_written(self, until: float) -> None:
        """Log as ours what stands at the paths that were being written, if it stood there by `until`."""
        files = {}
        for path in self._writing:
            status = self.tree.status(path)
            # A link into the package cache gets a new time whenever another environment links that file.
            if status and (_changed_at(status) <= until + 2 * HEARTBEAT or status.st_nlink > 1):
                files[path] = _signature(status)
        self._record(Wrote(files))

    def _end_watch(self, until: float) -> None:
        """Log what changed in the watched folders by `until`, as if a step had announced it."""
        watch = self._watch
        if not watch:
            return
        announced = set(self._writing)
        before = {original.path: original for original in watch.files if original.path not in announced}
        top = [*self.tree.package_folders(), *watch.exclusive]
        now = {path: status for path, status in self.tree.walk(top) if not (is_bytecode(path) or path in announced)}
        folders = {*top, *parents(top), *(path for path, status in now.items() if stat.S_ISDIR(status.st_mode))}
        changed = {}
        for path, status in now.items():
            if path in folders or _changed_at(status) >= until:
                continue
            original = before.get(path) or Original(path)
            if original.signature != _signature(status):
                changed[path] = original
        gone = [original for path, original in before.items() if path not in now and self._was_gone_by(path, until)]
        originals = [
            Original(each.path, each.signature, each.backup, not self._may_delete(each.path, self._backup(each)))
            for each in (*changed.values(), *gone)
        ]
        ours = self._provably_ours(changed.values(), watch)
        written = {path: _signature(now[path]) for path in ours}
        self._record(Watched(originals, sorted(folders - set(watch.folders)), written))

    def _was_gone_by(self, path: str, until: float) -> bool:
        """Tell from the nearest folder above it whether a file can have gone by `until`."""
        statuses = (self.tree.status(folder) for folder in sorted(parents([path]), reverse=True))
        nearest = next(filter(None, statuses), None)
        return nearest is None or nearest.st_mtime <= until + _LINGERING

    def _provably_ours(self, changed: Iterable[Original], watch: Watching) -> list[str]:
        """Return the paths that the watched program must have written. A running job may have written the others."""
        records = None if self.fresh else Ownership(self.prefix)
        exclusive = tuple(f"{folder}/" for folder in watch.exclusive)
        ours = []
        for original in changed:
            path = original.path
            file = self.tree.full(path)
            listed = records is None or records.may_delete(path, file)
            if listed or path.startswith(exclusive) or same_content(file, self._backup(original)):
                ours.append(path)
        return ours

    def _take_out(self, original: Original, kept: Kept, until: float) -> None:
        """Free a path for its original. Our own file there is deleted, and anyone else's is set aside."""
        path = original.path
        status = self.tree.status(path)
        if not status or stat.S_ISDIR(status.st_mode) or _signature(status) == original.signature:
            return
        if original.signature and not self._has_whole_backup(original):
            return
        if _signature(status) in self._written[_key(path)] or is_bytecode(path):
            self._discard(path)
        elif original.signature or _changed_at(status) <= until + _LINGERING:
            kept.take(self.tree.full(path), path)

    def _has_whole_backup(self, original: Original) -> bool:
        """Tell whether a backup exists apart from the file itself.

        It does not before it is made, after it is restored, or if a hard-linked file was written into.
        """
        backup = self._backup(original)
        return os.path.lexists(backup) and not same_file(backup, self.tree.full(original.path))

    def _restore(self, original: Original, kept: Kept) -> None:
        backup = self._backup(original)
        path = original.path
        if not (original.signature and os.path.lexists(backup)):
            return
        self.tree.prune([path])
        if self.tree.is_folder(path):
            kept.take(self.tree.full(path), path)
        if not self.tree.status(path):
            move(backup, self.tree.full(path))

    def _discard(self, path: str) -> None:
        file = self.tree.full(path)
        try:
            os.unlink(file)
        except PermissionError:  # On Windows: it is in use, or read-only.
            move(file, self.tree.full(f"{FOLDER}/scratch/{os.urandom(8).hex()}"))

    def _sweep(self, until: float) -> None:
        """Remove the temporary files that were made while the change ran."""
        for folder in filter(self.tree.is_folder, _LITTERED_FOLDERS):
            for name in filter(_LITTER.fullmatch, os.listdir(self.tree.full(folder))):
                path = f"{folder}/{name}" if folder else name
                status = self.tree.status(path)
                if status and stat.S_ISREG(status.st_mode) and self._began <= status.st_ctime <= until + _LINGERING:
                    self._discard(path)


def _key(path: str) -> str:
    return os.path.normcase(path)


def _signature(status: os.stat_result) -> Signature:
    return status.st_size, status.st_mtime_ns


def _changed_at(status: os.stat_result) -> float:
    """Return when a file last changed. `st_ctime` alone will not do, because on Windows it is the time of creation."""
    return max(status.st_ctime, status.st_mtime)


def _may_be_edited(path: str, status: os.stat_result) -> bool:
    """Tell whether a script or pip might write into a file, where otherwise they replace it."""
    if path.endswith(".pth"):
        return True
    return status.st_nlink == 1 and status.st_size < 1 << 20 and "site-packages/" not in path
