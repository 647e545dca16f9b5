"""Runs programs on compute nodes through srun, side by side, and leaves no job behind."""

from __future__ import annotations

import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

#: Seconds beyond srun's own wait, for a node's prolog and for Python to start from a shared file system.
START_ALLOWANCE = 60

# Runs first on the node. Its line tells a program that failed from one that never got a node, and starts the clock.
_ANNOUNCE = """
import json, os, sys
node, command = os.environ.get("SLURMD_NODENAME") or os.uname().nodename, sys.argv[2:]
if not os.path.exists(command[0]):
    sys.exit(f"Node {node} does not see {command[0]}, which must be on a shared file system")
print("conda-gpu is on node", node, flush=True)
os.execve(command[0], command, {**os.environ, **json.loads(sys.argv[1])})
"""
_ANNOUNCED = re.compile(r"^.*conda-gpu is on node (\S+)\n", re.MULTILINE)
_BUSY = re.compile(r"queued and waiting|nodes are busy|Immediate execution impossible|node not available|temporarily")
_CUT_SHORT = re.compile(r"\*\*\* (?:STEP|JOB) \S+ ON \S+ (CANCELLED|FAILED).*?(DUE TO [A-Z ]*[A-Z]|\*\*\*)|oom[-_]kill")
# What a user sets for srun. Inside a job, the other SLURM_ variables describe that job.
_SETTINGS = re.compile(r"SLURM_(CONF(_SERVER)?|CLUSTERS|JWT|ACCOUNT|QOS|TIMELIMIT|RESERVATION|CONSTRAINT|WCKEY)")


@dataclass(frozen=True)
class Job:
    launcher: tuple[str, ...]
    #: It starts with the program's full path.
    command: tuple[str, ...]
    #: Seconds, from when the program starts.
    time_limit: float
    folder: Path
    #: Set on the node, so that they hold however srun is told to export the others.
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    #: Where the program ran. None if it never started.
    node: str | None
    #: None where we stopped it for want of time.
    status: int | None
    output: str

    @property
    def busy(self) -> bool:
        """It waited for a node in vain, as opposed to being rejected or failing to start."""
        waited = self.status is None or bool(_BUSY.search(self.output))
        return self.node is None and waited and not re.search(r"has been allocated|task 0:", self.output)

    @property
    def interruption(self) -> str | None:
        """Why Slurm ended the job, if it did."""
        if not self.status or not (found := _CUT_SHORT.search(self.output)):
            return None
        if not found[1]:
            return "it ran out of memory"
        return f"it was {'cancelled' if found[1] == 'CANCELLED' else 'ended'} {found[2].strip('*').lower()}".strip()

    @property
    def last_words(self) -> str:
        lines = [line.strip().rstrip(".") for line in self.output.splitlines() if line.strip()]
        return "; ".join(lines[-3:])[-600:] or ("no answer" if self.status is None else f"exit status {self.status}")


def run_all(jobs: Sequence[Job]) -> list[Outcome]:
    with ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        watches = [stack.enter_context(_started(job, logs / str(number))) for number, job in enumerate(jobs)]
        while None in (outcomes := [watch.poll() for watch in watches]):
            time.sleep(0.05)
        return [outcome for outcome in outcomes if outcome]


class _Watch:
    """One srun, with a deadline for getting a node and then another for the program."""

    def __init__(self, job: Job, process: subprocess.Popen[bytes] | None, log: Path) -> None:
        self._job, self._process, self._log = job, process, log
        waits = [int(found[1]) for word in job.launcher if (found := re.fullmatch(r"--immediate=([0-9]+)", word))]
        self._deadline = time.monotonic() + max(waits, default=0) + START_ALLOWANCE
        self._node: str | None = None
        self._outcome: Outcome | None = None

    def poll(self) -> Outcome | None:
        if self._outcome:
            return self._outcome
        status = self._process.poll() if self._process else 127
        if self._node is None and (found := _ANNOUNCED.search(self._output())):
            self._node, self._deadline = found[1], time.monotonic() + self._job.time_limit
        if status is not None or time.monotonic() > self._deadline:
            self._outcome = Outcome(self._node, status, _ANNOUNCED.sub("", self._output()))
            _stop(self._process)
        return self._outcome

    def _output(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")


@contextmanager
def _started(job: Job, log: Path) -> Iterator[_Watch]:
    program, *options = job.launcher
    announce = [sys.executable, "-I", "-S", "-c", _ANNOUNCE, json.dumps(dict(job.variables))]
    command = [program, *_time_options(job), *options, *announce, *job.command]
    process = None
    try:
        with log.open("wb") as out:
            try:
                process = subprocess.Popen(
                    command, cwd=job.folder, env=_variables(), stdin=subprocess.DEVNULL, stdout=out, stderr=out
                )
            except OSError as error:
                out.write(os.fsencode(str(error)))
        yield _Watch(job, process, log)
    finally:
        _stop(process)


def _time_options(job: Job) -> list[str]:
    """A limit of Slurm's own, where the user gave none: it ends the job even if we are killed."""
    if os.environ.get("SLURM_TIMELIMIT") or any(word.startswith(("--time=", "-t")) for word in job.launcher):
        return []
    minutes = math.ceil((job.time_limit + START_ALLOWANCE) / 60)
    # The minimum lets the job into a partition whose limit is shorter than ours.
    return [f"--time={minutes}", f"--time-min={min(minutes, 10)}"]


def _variables() -> dict[str, str]:
    # The numbers of this computer's cards mean nothing on another.
    variables = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    if "SLURM_JOB_ID" not in variables:
        return variables
    # Otherwise srun would start a step of the job that we are in, which has only that job's nodes.
    return {
        name: value for name, value in variables.items() if not name.startswith("SLURM") or _SETTINGS.fullmatch(name)
    }


def _stop(process: subprocess.Popen[bytes] | None) -> None:
    if process is None or process.poll() is not None:
        return
    # On SIGTERM srun gives its job up, waiting or running. Killed outright, it could not.
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
