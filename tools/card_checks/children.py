"""Runs compilers, frameworks and the driver in child processes, since each can hang or crash."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CHILD_SCRIPT = Path(__file__).with_name("in_child.py")


class CannotRun(Exception):
    """A check cannot be made. The message says why."""


@dataclass(frozen=True)
class Finished:
    #: The exit status, or None if the process ran out of time.
    status: int | None
    output: str
    seconds: float

    @property
    def ending(self) -> str:
        """Say how the process ended, for a report of its failure."""
        if self.status is None:
            return f"no answer in {self.seconds:g} seconds"
        if self.status < 0:
            return f"it crashed: {signal.strsignal(-self.status)}"
        return " ".join(self.output.strip().splitlines()[-2:]) or f"exit status {self.status}"

    def documents(self) -> list[dict[str, Any]]:
        """Return the JSON objects that the process printed, one to a line."""
        found = []
        for line in self.output.splitlines():
            if '{"' in line:
                with suppress(ValueError):
                    found.append(json.loads(line[line.index('{"') :]))
        return found


def run(command: Sequence[object], seconds: float, folder: Path | None = None) -> Finished:
    # A file, not a pipe: a process stuck inside the driver survives being killed, and would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        with _started(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output) as child:
            try:
                status = child.wait(seconds)
            except subprocess.TimeoutExpired:
                status = None
        output.seek(0)
        return Finished(status, output.read().decode(errors="replace"), seconds)


def ask(job: str, *arguments: object, seconds: float, python: str = sys.executable) -> Any:
    """Return the answer of one of in_child.py's jobs. Raises CannotRun."""
    finished = run([python, CHILD_SCRIPT, job, *arguments], seconds)
    for document in finished.documents():
        if "answer" in document:
            return document["answer"]
    raise CannotRun(finished.ending)


@contextmanager
def cards_kept_awake() -> Iterator[None]:
    """Keep the driver open. Without persistence mode, each child would wait for the cards to start again."""
    with _started([sys.executable, CHILD_SCRIPT, "hold"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
        yield


@contextmanager
def _started(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    try:
        child = subprocess.Popen(list(map(str, command)), stderr=subprocess.STDOUT, start_new_session=True, **options)
    except OSError as error:
        raise CannotRun(f"{Path(str(command[0])).name} does not start: {error.strerror}") from None
    try:
        yield child
    finally:
        if child.poll() is None:
            with suppress(OSError, subprocess.TimeoutExpired):
                if sys.platform == "win32":
                    child.kill()
                else:
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait(1)
