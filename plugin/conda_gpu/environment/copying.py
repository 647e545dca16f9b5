"""Copies a list of files, with the help of a child process that starts on them early.

A thread would not help: it must take Python's lock several times for each file, and waits while conda holds it.
This file is the child's script too, so it imports only the standard library.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

if sys.platform == "linux":
    import fcntl

#: Fewer files take less time to copy than a process takes to start.
MANY = 500
_BLOCK = 1 << 20
#: Linux's request to clone a file, on x86 and Arm.
_FICLONE = 0x40049409
_BINARY = getattr(os, "O_BINARY", 0)


class Copy(NamedTuple):
    source: str
    #: A path at which there is nothing yet. Its folders are made as needed.
    target: str
    size: int
    executable: bool
    #: Whether a hard link will do.
    may_link: bool


@contextmanager
def copying(copies: Sequence[Copy]) -> Iterator[Callable[[], None]]:
    """Start on the copies, and yield a function that completes them."""
    child = _start_child(copies) if len(copies) >= MANY else None

    def complete() -> None:
        # The child starts at the other end. Whichever creates a file first writes it.
        _copy_all(reversed(copies))
        if child and child.wait():
            # It may have left a file half written. A cause such as a full disk now raises its error here.
            for copy in copies:
                os.unlink(copy.target)
            _copy_all(copies)

    try:
        yield complete
    finally:
        if child:
            child.kill()
            child.communicate()


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _start_child(copies: Sequence[Copy]) -> subprocess.Popen[bytes] | None:
    child = None
    with suppress(OSError):
        silent = subprocess.DEVNULL
        command = [sys.executable, "-I", "-S", __file__]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent)
        assert child.stdin
        _write_all(child.stdin.fileno(), json.dumps(copies).encode() + b"\n")
    return child


def _copy_all(copies: Iterable[Copy]) -> None:
    folders = set()
    for copy in copies:
        folder = os.path.dirname(copy.target)
        if folder not in folders:
            os.makedirs(folder, exist_ok=True)
            folders.add(folder)
        with suppress(FileExistsError):
            if not (copy.may_link and _link(copy)):
                _copy(copy)


def _link(copy: Copy) -> bool:
    try:
        os.link(copy.source, copy.target)
    except OSError:  # The two may lie on different disks.
        return False
    return True


def _copy(copy: Copy) -> None:
    target = os.open(copy.target, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, 0o777 if copy.executable else 0o666)
    try:
        source = os.open(copy.source, os.O_RDONLY | _BINARY)
        try:
            _copy_content(source, target, copy.size)
        finally:
            os.close(source)
    finally:
        os.close(target)


def _copy_content(source: int, target: int, size: int) -> None:
    if _share_blocks(source, target):
        return
    while size and (block := os.read(source, min(size, _BLOCK))):
        _write_all(target, block)
        size -= len(block)


def _share_blocks(source: int, target: int) -> bool:
    """Have two files share their blocks until one is edited, as Btrfs, XFS and ZFS can. Return whether they do."""
    # conda-forge's Python has no os.copy_file_range.
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source)
            return True
    return False


def _end_with_parent() -> None:
    """End this process when its input closes. It would otherwise go on writing after a killed change was undone."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    listed = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # An orderly exit could wait for that thread's read.
    try:
        _copy_all(map(Copy._make, listed))
    except BaseException:
        os._exit(1)
    os._exit(0)
