"""The place of an environment: one command at a time, and the old environment or the new one, never half of either.

Beside PREFIX is a work folder. While a build is under way, the old environment waits there as `old`, and the new one
holds a marker. Moving the marker out, to `done`, is the moment of success. Every step is one rename, so whatever
instant a process dies at, the next can tell which of the two to keep.
"""

from __future__ import annotations

import os
import shutil
import signal
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..conda_api.disk import delete
from ..errors import Alternative, Cause, Refusal

MARKER = "conda-gpu-unfinished"


class Site:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.work = prefix.with_name(f".{prefix.name}.conda-gpu")
        self._old, self._done, self._marker = self.work / "old", self.work / "done", prefix / MARKER
        self._interrupted = False

    @property
    def occupied(self) -> bool:
        return self.prefix.is_file() or (self.prefix.is_dir() and any(self.prefix.iterdir()))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other commands out, after clearing up behind one that was killed."""
        lock = FileLock(self.work / "lock", timeout=0)
        try:
            self.work.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise Refusal(Cause.ENVIRONMENT_BUSY, f"Another conda-gpu command is working on {self.prefix}.") from None
        except OSError as error:
            elsewhere = Alternative("Choose a folder of your own with -p.")
            raise Refusal(
                Cause.BAD_INPUT, f"Cannot write in {self.prefix.parent}: {error.strerror}.", [elsewhere]
            ) from None
        # A scheduler's or a closed terminal's signal should clear up as Ctrl-C does.
        signals = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
        handlers = {each: signal.getsignal(each) for each in signals if signal.getsignal(each) is not signal.SIG_IGN}
        try:
            for each in handlers:
                signal.signal(each, self._interrupt)
            self._settle()
            yield
        finally:
            for each, handler in handlers.items():
                signal.signal(each, handler)
            # Before the release where the system allows it, so that nobody can take a lock that is about to vanish.
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()
            with suppress(OSError):
                self.work.rmdir()

    @contextmanager
    def rebuilding(self, *, from_copy: bool = False) -> Iterator[None]:
        """Gives an empty prefix, or a copy of the environment. Unless `keep` is called, what was there comes back."""
        try:
            fresh = self.work / "new"
            if from_copy:
                shutil.copytree(self.prefix, fresh, symlinks=True, copy_function=_link_or_copy)
            fresh.mkdir(exist_ok=True)
            (fresh / MARKER).touch()
            if self.prefix.exists():
                self.prefix.rename(self._old)
            fresh.rename(self.prefix)
            yield
        except OSError as error:
            close = (
                [Alternative("Close the programs that use the environment.")]
                if isinstance(error, PermissionError)
                else []
            )
            raise Refusal(Cause.INSTALL_FAILED, f"Could not build {self.prefix}: {error}", close) from None
        finally:
            self._settle()

    def keep(self) -> None:
        # conda 25.7 swallows a Ctrl-C that arrives while it deletes a file, and carries on.
        if self._interrupted:
            raise KeyboardInterrupt
        self._marker.rename(self._done)

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True
        raise KeyboardInterrupt

    def _settle(self) -> None:
        if self._marker.exists():
            self._discard(self.prefix)
        if self._done.exists():
            self._discard(self._old)
            self._done.unlink()
        if self._old.exists():
            if self.occupied:
                raise Refusal(
                    Cause.ENVIRONMENT_EXISTS,
                    f"An interrupted command left an earlier environment in {self._old}, and {self.prefix} has been "
                    "made anew since. Delete the one that you do not want.",
                )
            with suppress(FileNotFoundError):
                self.prefix.rmdir()
            self._old.rename(self.prefix)
        for leftover in [*self.work.glob("new"), *self.work.glob("trash*")]:
            delete(leftover)

    def _discard(self, folder: Path) -> None:
        if folder.exists():
            folder.rename(Path(tempfile.mkdtemp(prefix="trash", dir=self.work), "environment"))


def _link_or_copy(source: str, target: str) -> None:
    """conda and pip replace a package's files rather than write into them, so the copy can share those."""
    status = os.lstat(source)
    shared = status.st_nlink > 1 or status.st_size > 1 << 20 or "site-packages" in source
    rewritten_in_place = source.endswith((".pth", "_conda_gpu.py", "history", ".yml"))
    if (shared and not rewritten_in_place) or not stat.S_ISREG(status.st_mode):
        with suppress(OSError):
            os.link(source, target)
            return
    shutil.copy2(source, target)
