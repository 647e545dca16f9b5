"""Run the programs of a build. Their whole output goes to a log, and a failure becomes a refusal with its cause."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .. import logs
from ..errors import Alternative, Cause, Refusal
from ..scrubbing import scrubbed

TIME_LIMIT_HOURS = 12
_SECONDS_BETWEEN_REPORTS = 10
#: How ninja and make count their steps.
_STEP = re.compile(r"\s*\[(\d+/\d+|\s*\d+%)\] ")
_ERROR = re.compile(r"(fatal )?error( \w+)?:|^\w*(Error|Exception)\b.*:|^ERROR|^CMake Error|^nvcc fatal|^Killed")
_MAX_QUOTED = 400


class Runner:
    def __init__(self, title: str, log: Path, progress: Callable[[str], None]) -> None:
        self._title = title
        self._log = log
        self._progress = progress
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch(0o600)
        log.write_bytes(b"")

    def run(self, command: Sequence[str], folder: Path | str | None, variables: Mapping[str, str]) -> None:
        """Run a program to its end. Raise CalledProcessError if it fails."""
        with subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            timer = threading.Timer(TIME_LIMIT_HOURS * 3600, _end, [process])
            timer.start()
            try:
                self._follow(process)
                process.wait()
            finally:
                timer.cancel()
                if process.returncode is None:
                    _end(process)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)

    def refusal(self, otherwise: str) -> Refusal:
        """Return the refusal for a failed build. `otherwise` is its cause if the log shows none."""
        text = self._log.read_text(encoding="utf-8")
        causes = [each for each in logs.explain([text]) if each.severity == "error"]
        errors = [line.strip()[-_MAX_QUOTED:] for line in text.splitlines() if _ERROR.search(line)]
        lines = [
            f"{self._title} did not build.",
            *(f"  {line}" for line in list(dict.fromkeys(errors))[:3] or [otherwise]),
        ]
        lines += [each.message for each in causes[:1]]
        lines.append(f"No environment was changed. The whole log is {self._log}")
        if causes and causes[0].cause is Cause.OUT_OF_MEMORY:
            advice = "Set MAX_JOBS=1, or build on a computer with more memory."
        else:
            advice = "If the source is older than this Python or framework, ask for those that its README names."
        return Refusal(Cause.BUILD_FAILED, "\n".join(lines), [Alternative(advice)])

    def _follow(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        reported = 0.0
        with self._log.open("a", encoding="utf-8", buffering=1) as log:
            for raw in process.stdout:
                line = scrubbed(raw.decode(errors="replace"))
                log.write(line)
                step = _STEP.match(line)
                if step and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                    reported = time.monotonic()
                    self._progress(f"Compiling {self._title}: {step[1].strip()}")


def _end(process: subprocess.Popen[bytes]) -> None:
    """End a build with all of the compilers that it started."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            # ninja gives each compiler a process group of its own, and ends them only if it can act on the signal.
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            os.killpg(process.pid, signal.SIGKILL)
