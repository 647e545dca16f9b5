"""Download the wheels of a lock, several at a time."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..model import Package
from . import transfer
from .background import POLL_SECONDS, Background
from .index import WheelIndex
from .unpacked import Unpacked

_THREADS = 4


Progress = Callable[[Package, int, int | None], None]
T = TypeVar("T")


def download(index: WheelIndex, packages: Sequence[Package], progress: Progress | None = None) -> dict[str, Path]:
    """Download the packages and check their hashes. Return each file's path by its package's name.

    `progress` gets the bytes so far and the total, always in the calling thread. Its last call for each package, cached
    or not, has the two equal. The count goes back to zero if a server cannot resume.
    """
    with _in_background(packages, partial(_fetch, index)) as wait:
        return wait(progress)


def unpacking(
    index: WheelIndex, packages: Sequence[Package]
) -> AbstractContextManager[Callable[[Progress | None], dict[str, Unpacked | Path]]]:
    """Start to download and unpack the packages. The context manager gives a function that waits for them.

    A source distribution is not unpacked, and its result is a path.
    """

    def unpack(package: Package, progress: transfer.Progress, stop: threading.Event) -> Unpacked | Path:
        if package.filename.endswith(".whl"):
            return index.store.fetch_unpacked(package, progress, stop)
        return _fetch(index, package, progress, stop)

    return _in_background(packages, unpack)


def _fetch(index: WheelIndex, package: Package, progress: transfer.Progress, stop: threading.Event) -> Path:
    path = index.store.fetch(package, progress, stop)
    size = path.stat().st_size
    progress(size, size)
    return path


@contextmanager
def _in_background(
    packages: Sequence[Package], work: Callable[[Package, transfer.Progress, threading.Event], T]
) -> Iterator[Callable[[Progress | None], dict[str, T]]]:
    """Run `work` for each package on other threads, and yield a function that waits for the results."""
    # An event is a package's progress, its error, or None when it is done.
    events: queue.SimpleQueue[tuple[Package, tuple[int, int | None] | Exception | None]] = queue.SimpleQueue()
    stop = threading.Event()
    results: dict[str, T] = {}

    def run(package: Package) -> None:
        try:
            results[package.name] = work(package, lambda done, total: events.put((package, (done, total))), stop)
            events.put((package, None))
        except Exception as error:
            events.put((package, error))

    def wait(progress: Progress | None) -> dict[str, T]:
        waiting = len(packages)
        while waiting:
            with suppress(queue.Empty):
                package, event = events.get(timeout=POLL_SECONDS)
                if isinstance(event, Exception):
                    raise event
                if event is None:
                    waiting -= 1
                elif progress:
                    progress(package, *event)
        return {package.name: results[package.name] for package in packages}

    background = Background(_THREADS)
    try:
        # The largest starts first, so that it does not run alone at the end.
        for package in sorted(packages, key=lambda package: -(package.size or 0)):
            background.start(partial(run, package))
        yield wait
    finally:
        stop.set()
        background.close()


def is_cached(index: WheelIndex, package: Package) -> bool:
    """Return whether the package can be installed with no download. To stay quick, this does not check its hash."""
    return index.store.unpacked.holds(index.store.known_sha256(package)) or index.store.holds(package)
