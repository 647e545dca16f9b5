"""Stores the journal on disk, as an append-only file of events and a heartbeat file.

The name of the events' file is the state of the change. A rename changes it atomically, even on a full disk.
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

import msgspec

from ...errors import Cause, Refusal

FORMAT = 1
#: Seconds between heartbeats.
HEARTBEAT = 0.05

#: A file's size, and its time of modification in nanoseconds.
Signature = tuple[int, int]


class State(str, Enum):
    #: Steps are being taken or undone. The environment is not whole.
    APPLYING = "applying"
    #: The environment is whole, and its self-test has not ended.
    APPLIED = "applied"
    #: The change stays, and the files that it replaced are being cleared away.
    ACCEPTED = "accepted"


class Original(msgspec.Struct, array_like=True, frozen=True):
    """What was at a path before the change."""

    path: str
    #: None where there was nothing.
    signature: Signature | None = None
    #: The file name of the backup.
    backup: int = 0
    #: Whether the file may be the user's, so that its backup is kept when the change is accepted.
    keep: bool = False


class Began(msgspec.Struct, tag=True):
    format: int
    #: Whether there was no environment before.
    fresh: bool
    #: When the change began, by the disk's own clock.
    time: float


class Touching(msgspec.Struct, tag=True):
    """Logged before a step."""

    originals: list[Original]
    #: The paths that the step is about to write.
    writing: list[str] = []
    #: The folders that it may make.
    folders: list[str] = []


class Wrote(msgspec.Struct, tag=True):
    """Logged after a step: what it left at the paths that it was writing."""

    written: dict[str, Signature]


class Watching(msgspec.Struct, tag=True):
    """Logged before another program runs, with all that is in the folders where it may write."""

    #: Further folders, which do not exist yet and which only this program writes in.
    exclusive: list[str]
    folders: list[str]
    files: list[Original]


class Watched(msgspec.Struct, tag=True):
    """Logged after that program, with what changed while it ran."""

    originals: list[Original]
    #: The folders that were made.
    folders: list[str]
    #: The files that nobody else can have written.
    written: dict[str, Signature]


Event = Began | Touching | Wrote | Watching | Watched


class Log:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def state(self) -> State | None:
        return next((state for state in State if (self.folder / state.value).exists()), None)

    def enter(self, state: State) -> None:
        if self.state:
            (self.folder / self.state.value).rename(self.folder / state.value)

    def append(self, event: Event) -> None:
        """Append an event, and return only once it would survive a power cut."""
        # Unlike msgspec, json takes file names that are not UTF-8.
        line = json.dumps(msgspec.to_builtins(event), separators=(",", ":"))
        with (self.folder / (self.state or State.APPLYING).value).open("a", encoding="ascii") as file:
            file.write(f"\n{line}\n")
            file.flush()
            os.fsync(file.fileno())

    def read(self) -> Iterator[Event]:
        """Yield the events. One that was cut short is left out, since its step never began."""
        state = self.state
        if not state:
            return
        for line in (self.folder / state.value).read_bytes().splitlines():
            with suppress(ValueError, msgspec.ValidationError):
                event = json.loads(line)
                if isinstance(event, dict) and event.get("format", FORMAT) != FORMAT:
                    raise Refusal(Cause.BAD_INPUT, f"{self.folder} is of a newer format. Update conda-gpu.")
                yield msgspec.convert(event, Event)

    def end(self) -> None:
        if self.state:
            (self.folder / self.state.value).unlink()

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Keep a file's time current, so that a later command can tell when this one died."""
        alive = self.folder / "alive"
        stop = threading.Event()
        alive.touch()

        def beat() -> None:
            while not stop.wait(HEARTBEAT):
                with suppress(OSError):
                    os.utime(alive)

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def last_heartbeat(self) -> float:
        """Return the time of the last heartbeat, by the disk's own clock."""
        try:
            return (self.folder / "alive").stat().st_mtime
        except OSError:
            return 0
