"""Record which cache entries each running command uses, so that no other command removes them.

A command lists the names of its entries in a file, and holds a file lock beside that list. The system releases the
lock when the command ends, however it ends. A list whose lock is free is out of date.
"""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

FOLDER = "running-v1"
#: Taking a lease and removing an entry take turns. Either is quick, so a longer wait means that a command is stuck.
_TURN_SECONDS = 60
#: filelock's Timeout is an OSError. Some network disks have no locks at all.
CANNOT_LOCK = (OSError, NotImplementedError)


@dataclass
class _Lease:
    lock: BaseFileLock
    list_file: Path
    names: set[str] = field(default_factory=set)


#: This command's lease on each cache that it has used.
_leases: dict[Path, _Lease] = {}
_THREADS_TURN = threading.Lock()


def take(cache: Path, names: Iterable[str]) -> None:
    """Keep the entries with these file names until this command ends. Call this before looking for them."""
    # A command goes on without a lease where it cannot write one. It fails later if it must write to the cache.
    with suppress(*CANNOT_LOCK), _turn(cache):
        if cache not in _leases:
            list_file = cache / FOLDER / f"{uuid.uuid4().hex}.txt"
            lock = _file_lock(list_file.with_suffix(".lock"))
            lock.acquire(timeout=0)
            _leases[cache] = _Lease(lock, list_file)
        lease = _leases[cache]
        new = set(names) - lease.names
        with lease.list_file.open("a", encoding="utf-8") as stream:
            stream.writelines(f"{name}\n" for name in new)
        lease.names |= new


def of_this_command() -> set[str]:
    with _THREADS_TURN:
        return {name for lease in _leases.values() for name in lease.names}


def release() -> None:
    """End this command's leases."""
    with _THREADS_TURN:
        ended = list(_leases.values())
        _leases.clear()
    for lease in ended:
        lease.lock.release()
        _delete(lease.list_file)


@contextmanager
def of_other_commands(cache: Path) -> Iterator[set[str]]:
    """Yield the names that other commands use. None of them takes a new lease until the block ends.

    Raise one of CANNOT_LOCK if that cannot be promised.
    """
    with _turn(cache):
        own = _leases[cache].list_file if cache in _leases else None
        names: set[str] = set()
        for list_file in (cache / FOLDER).glob("*.txt"):
            if list_file == own:
                continue
            if _is_running(list_file):
                with suppress(FileNotFoundError):
                    names.update(list_file.read_text(encoding="utf-8", errors="replace").splitlines())
            else:
                _delete(list_file)
        yield names


@contextmanager
def unpacking_alone(cache: Path, while_waiting: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """Keep other commands from unpacking conda packages. Where the disk has no locks, go on without one."""
    with ExitStack() as stack:
        with suppress(*CANNOT_LOCK):
            (cache / FOLDER).mkdir(parents=True, exist_ok=True)
            lock = _file_lock(cache / FOLDER / "unpacking.lock")
            try:
                stack.enter_context(lock.acquire(timeout=1))
            except TimeoutError:
                with while_waiting():
                    stack.enter_context(lock.acquire())
        yield


def _is_running(list_file: Path) -> bool:
    try:
        with _file_lock(list_file.with_suffix(".lock")).acquire(timeout=0):
            return False
    except OSError:
        return True


def _delete(list_file: Path) -> None:
    for path in (list_file, list_file.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()


@contextmanager
def _turn(cache: Path) -> Iterator[None]:
    with _THREADS_TURN:
        (cache / FOLDER).mkdir(parents=True, exist_ok=True)
        with _file_lock(cache / FOLDER / "turn.lock").acquire(timeout=_TURN_SECONDS):
            yield


def _file_lock(path: Path) -> BaseFileLock:
    # filelock is imported late: it brings in asyncio, and most plans download nothing.
    from filelock import FileLock

    # Several users may share a cache, and each must be able to try the others' locks.
    return FileLock(path, mode=0o666, thread_local=False)
