"""Runs the probe in a child process, so that a driver that hangs or crashes cannot take conda with it."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..errors import Cause, Refusal
from . import probe

#: After this many seconds without an answer, the user is told what conda-gpu is waiting for.
QUIET_SECONDS = 3.0
MAX_SECONDS = 3600


class Hung(Exception):
    """The probe had not answered by the deadline."""


class Crashed(Exception):
    """The probe ended without an answer. The message says how."""


class Deadline:
    """A time limit that several runs of the probe share. If the wait is long, it tells the user why, once."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._start = time.monotonic()
        self._announced = False

    @property
    def seconds_left(self) -> float:
        return max(0, self._start + self.seconds - time.monotonic())

    def wait_for_exit(self, child: subprocess.Popen[bytes]) -> int:
        """Return the child's exit status. Raises TimeoutExpired."""
        if not self._announced and self.seconds > QUIET_SECONDS:
            with suppress(subprocess.TimeoutExpired):
                return child.wait(max(0, self._start + QUIET_SECONDS - time.monotonic()))
            self._announced = True
            print(
                f"conda-gpu is waiting up to {self.seconds:g} seconds for the NVIDIA driver to list its cards. "
                "A server without persistence mode can take a minute.",
                file=sys.stderr,
                flush=True,
            )
        return child.wait(self.seconds_left)


def configured_time_limit() -> int:
    """Return the seconds that the user's conda settings allow the driver."""
    # Imported here, because the card report runs detection where there is no conda.
    from conda.base.context import context

    seconds: int = context.plugins.gpu_driver_timeout
    if not 1 <= seconds <= MAX_SECONDS:
        message = f"plugins.gpu_driver_timeout is {seconds}, and must be a number of seconds from 1 to {MAX_SECONDS}."
        raise Refusal(Cause.BAD_INPUT, message)
    return seconds


def run_probe(sources: Sequence[str], environment: Mapping[str, str], deadline: Deadline) -> dict[str, Any]:
    """Run the probe and return its report. With no `sources`, it asks all of them. Raises Hung or Crashed."""
    # A file, not a pipe: a process stuck inside the driver survives being killed, and would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            [sys.executable, probe.__file__, *sources],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**environment, probe.TIME_LIMIT_VARIABLE: str(deadline.seconds_left)},
            start_new_session=True,
        )
        try:
            status = deadline.wait_for_exit(child)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _stop(child)
        output.seek(0)
        lines = output.read().decode(errors="replace").strip().splitlines()
    # An answer counts even if the driver then hung or crashed while it was being unloaded.
    for line in reversed(lines):
        if line.startswith('{"'):
            with suppress(ValueError):
                report: dict[str, Any] = json.loads(line)
                return report
    if status is None:
        raise Hung
    raise Crashed(_describe_crash(status, lines))


def _describe_crash(status: int, output: Sequence[str]) -> str:
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    if status > 255:
        # Windows reports a crash with a status such as 0xc0000005.
        return f"exit status {status:#x}"
    return output[-1] if output else f"exit status {status}"


def _stop(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is not None:
        return
    with suppress(OSError):
        if sys.platform == "win32":
            child.kill()
        else:
            # Kill the whole group, because the probe may be waiting on an nvidia-smi that hangs.
            os.killpg(child.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        child.wait(0.5)
