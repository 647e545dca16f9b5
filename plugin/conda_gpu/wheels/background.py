"""Run work ahead of time on a few threads, and run each piece of work only once.

ThreadPoolExecutor will not do: Python joins its threads at exit, so one stalled request that nobody needs any more
would hold up the command, and Ctrl-C with it.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

#: On Windows, Ctrl-C does not interrupt a wait that has no time limit.
POLL_SECONDS = 0.1


class Background:
    def __init__(self, threads: int) -> None:
        self._free_threads = threads
        self._lock = threading.Lock()
        self._queue: deque[Callable[[], object]] = deque()
        self._results: dict[Hashable, Future[Any]] = {}
        self._closed = False

    def start(self, work: Callable[[], object]) -> None:
        """Run `work` when a thread is free. An error is dropped, unless `work` records it through `once`."""
        with self._lock:
            if self._closed:
                return
            self._queue.append(work)
            if not self._free_threads:
                return
            self._free_threads -= 1
        threading.Thread(target=self._run_queue, name="conda-gpu-wheels", daemon=True).start()

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Return the result of `work`, or raise its error. Only the first call with a `key` runs it; others wait."""
        mine: Future[T] = Future()
        with self._lock:
            future: Future[T] = self._results.setdefault(key, mine)
        if future is mine:
            try:
                mine.set_result(work())
            except BaseException as error:
                mine.set_exception(error)
        while not future.done():
            wait([future], POLL_SECONDS)
        return future.result()

    def close(self) -> None:
        """Drop the work that has not begun, and do not wait for the rest."""
        with self._lock:
            self._closed = True
            self._queue.clear()

    def _run_queue(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._free_threads += 1
                    return
                work = self._queue.popleft()
            with suppress(Exception):
                work()
