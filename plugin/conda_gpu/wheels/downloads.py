"""Fetching the wheels of a lock, several at a time."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..model import Package
from .background import POLL_SECONDS, Background
from .index import WheelIndex

_THREADS = 4


def download(
    index: WheelIndex,
    packages: Sequence[Package],
    progress: Callable[[Package, int, int | None], None] | None = None,
) -> dict[str, Path]:
    """Each package's file by its name, with its hash checked.

    `progress` gets the bytes so far and the total, always in the calling thread. Its last call for each package, cached
    or not, has the two equal. The count goes back to zero if a server cannot resume.
    """
    events: queue.SimpleQueue[tuple[Package, tuple[int, int | None] | Path | Exception]] = queue.SimpleQueue()
    stop = threading.Event()

    def fetch(package: Package) -> None:
        try:
            path = index.store.fetch(package, lambda done, total: events.put((package, (done, total))), stop)
            size = path.stat().st_size
            events.put((package, (size, size)))
            events.put((package, path))
        except Exception as error:
            events.put((package, error))

    paths: dict[str, Path] = {}
    waiting = len(packages)
    background = Background(_THREADS)
    try:
        # The largest first, so that it does not run alone at the end.
        for package in sorted(packages, key=lambda package: -(package.size or 0)):
            background.start(partial(fetch, package))
        while waiting:
            event = None
            with suppress(queue.Empty):
                package, event = events.get(timeout=POLL_SECONDS)
            if isinstance(event, Exception):
                raise event
            if isinstance(event, Path):
                paths[package.name] = event
                waiting -= 1
            elif event and progress:
                progress(package, *event)
    finally:
        stop.set()
        background.close()
    return {package.name: paths[package.name] for package in packages}


def is_cached(index: WheelIndex, package: Package) -> bool:
    """Whether there is nothing to download. Quick: only `download` checks the hash."""
    return index.store.holds(package)
