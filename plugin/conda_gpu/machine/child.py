"""Runs the probe in a child process that can neither hang nor crash us."""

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

from . import probe


class Hung(Exception):
    """The probe had not answered by the deadline."""


class Crashed(Exception):
    """The probe ended without an answer. The message says how."""


def run_probe(sources: Sequence[str], environment: Mapping[str, str], deadline: float) -> dict[str, Any]:
    """The probe's report. `deadline` is on the clock of `time.monotonic`."""
    # A file, not a pipe: a process stuck inside the driver survives being killed, and would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            [sys.executable, probe.__file__, *sources],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )
        try:
            status = child.wait(max(0, deadline - time.monotonic()))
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
    how = signal.strsignal(-status) if status < 0 else f"exit status {status:#x}" if status > 255 else None
    raise Crashed(how or (lines[-1] if lines else f"exit status {status}"))


def _stop(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is not None:
        return
    with suppress(OSError):
        if sys.platform == "win32":
            child.kill()
        else:
            # The whole group, for the nvidia-smi that the probe may be waiting on.
            os.killpg(child.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        child.wait(0.5)
