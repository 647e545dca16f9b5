"""Lets one command at a time change an environment, and finishes or undoes an interrupted change."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...conda_api import prefixes
from ...conda_api.disk import delete
from ...errors import Alternative, Cause, Refusal
from . import swaps
from .files import WORK
from .journal import FOLDER, Journal
from .kept import Kept
from .log import Log, State
from .outcomes import Outcome
from .ownership import Ownership


class TargetPrefix:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.work = prefix / WORK
        #: What the latest change had to move out of its way.
        self.kept = Kept(prefix)
        self._interrupted = False

    @property
    def occupied(self) -> bool:
        """Tell whether the prefix holds anything besides our work folder, and the `lost+found` of a new disk."""
        if not self.prefix.is_dir():
            return self.prefix.exists()
        names = {path.name for path in self.prefix.iterdir()} - {"lost+found"}
        if names == {"conda-meta"} and self.work.parent.is_dir():
            return any(path != self.work for path in self.work.parent.iterdir())
        return bool(names)

    def unfinished_warning(self) -> str | None:
        """Describe a change that is under way or was interrupted. Nothing is touched."""
        state = Log(self.prefix / FOLDER).state
        option = prefixes.as_option(self.prefix)
        if state is State.APPLIED:
            return (
                f"The self-test of the last change to {self.prefix} is running or was interrupted, so the GPU is "
                f"unproven. `conda gpu-doctor {option}` runs it."
            )
        if state is State.APPLYING or (self.prefix / swaps.MARKER).exists() or self._swap_is_half_done():
            return (
                f"A change to {self.prefix} is under way or was interrupted, so the environment may not work. "
                f"The next command that changes it recovers it first, such as `conda gpu-install {option}`."
            )
        return None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other commands out, after recovering from one that was killed."""
        with self._refusing_os_errors("recover"):
            self._recover_swap()
        if self.occupied and not self.work.parent.is_dir():
            prefixes.check_changeable(self.prefix)
        with self._locked(), self._catching_signals():
            with self._refusing_os_errors("recover"):
                self._recover()
            yield

    @contextmanager
    def changing(self, ownership: Ownership) -> Iterator[Journal]:
        """Yield the journal for a change. Unless `accept` is called, its steps are undone."""
        journal = Journal(self.prefix)
        self.kept = Kept(self.prefix)
        with self._refusing_os_errors("build"):
            try:
                journal.begin(ownership, fresh=not self.occupied)
                with journal.log.heartbeat():
                    yield journal
            finally:
                self._settle(journal, self.kept, killed=False)
                _tell(self.kept.notice())

    def mark_applied(self, journal: Journal) -> None:
        """Note that the environment is whole. If the process is killed from here on, the change stays."""
        # conda 25.7 swallows a Ctrl-C that arrives while it deletes a file, and carries on.
        if self._interrupted:
            raise KeyboardInterrupt
        journal.log.enter(State.APPLIED)

    def accept(self, journal: Journal) -> None:
        """Let the change stay when `changing` ends."""
        self.mark_applied(journal)
        journal.log.enter(State.ACCEPTED)

    def _recover(self) -> None:
        """Deal with the journal of a killed command. A whole change stays, and a partial one is undone."""
        journal = Journal(self.prefix)
        kept = Kept(self.prefix)
        outcome = None
        if journal.log.state is State.APPLIED:
            outcome = Outcome.UNCHECKED
            journal.log.enter(State.ACCEPTED)
        elif journal.log.state is State.APPLYING:
            outcome = Outcome.NEVER_MADE if journal.fresh else Outcome.UNDONE
        self._settle(journal, kept, killed=True)
        self._report(outcome, kept)

    def _settle(self, journal: Journal, kept: Kept, *, killed: bool) -> None:
        """Finish an accepted change or undo any other, and delete its journal."""
        if journal.log.state is State.ACCEPTED:
            journal.accept(kept)
        elif journal.log.state:
            journal.undo(kept, killed=killed)
        if journal.log.folder.exists():
            delete(journal.log.folder)
        if journal.fresh:
            self._leave_usable()

    def _recover_swap(self) -> None:
        work = swaps.work_folder(self.prefix)
        if not (work.is_dir() or (self.prefix / swaps.MARKER).exists()):
            return
        if work.is_dir():
            self._acquire(work / "lock").release()
        kept = Kept(self.prefix)
        outcome = swaps.recover(self.prefix, kept)
        if outcome is Outcome.NEVER_MADE:
            self._leave_usable()
        self._report(outcome, kept)

    def _swap_is_half_done(self) -> bool:
        work = swaps.work_folder(self.prefix)
        return (work / "old").exists() and not (work / "done").exists()

    def _leave_usable(self) -> None:
        """Turn a folder that has only the user's files left into an empty environment, which gpu-create may fill."""
        if self.occupied:
            self.work.parent.mkdir(exist_ok=True)
            history = self.work.parent / "history"
            if not history.exists():
                history.touch()

    def _report(self, outcome: Outcome | None, kept: Kept) -> None:
        if outcome:
            _tell(outcome.value.format(prefix=self.prefix, option=prefixes.as_option(self.prefix)))
        _tell(kept.notice())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the environment's file lock. Afterwards, remove the folders that were made for it if they are empty."""
        made_prefix = self.work / "made-prefix"
        existed = self.prefix.exists()
        lock = self._acquire(self.work / "lock")
        try:
            if not existed:
                made_prefix.touch()
            yield
        finally:
            empty = [self.work, self.work.parent]
            if made_prefix.exists():
                empty.append(self.prefix)
            # Where the system allows it, the file is deleted first, so that nobody takes a lock that then vanishes.
            for file in (made_prefix, Path(lock.lock_file)):
                with suppress(OSError):
                    file.unlink()
            lock.release()
            with suppress(OSError):
                for folder in empty:
                    folder.rmdir()

    def _acquire(self, file: Path) -> FileLock:
        lock = FileLock(file, timeout=0)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise Refusal(Cause.ENVIRONMENT_BUSY, f"Another conda-gpu command is working on {self.prefix}.") from None
        except OSError as error:
            elsewhere = Alternative("Choose a folder of your own with -p.")
            raise Refusal(Cause.BAD_INPUT, f"Cannot write in {self.prefix}: {error.strerror}.", [elsewhere]) from None
        return lock

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Make a scheduler's or a closed terminal's signal clear up as Ctrl-C does."""
        signals = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
        handlers = {each: signal.getsignal(each) for each in signals if signal.getsignal(each) is not signal.SIG_IGN}
        try:
            for each in handlers:
                signal.signal(each, self._interrupt)
            yield
        finally:
            for each, handler in handlers.items():
                signal.signal(each, handler)

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True
        raise KeyboardInterrupt

    @contextmanager
    def _refusing_os_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            advice = []
            if isinstance(error, PermissionError):
                advice.append(Alternative("Close the programs that use the environment."))
            raise Refusal(Cause.INSTALL_FAILED, f"Could not {verb} {self.prefix}: {error}", advice) from None


def _tell(message: str | None) -> None:
    if message:
        print(f"conda-gpu: {message}", file=sys.stderr, flush=True)
