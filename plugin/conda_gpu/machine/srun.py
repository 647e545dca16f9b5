"""Runs programs on compute nodes through srun, in parallel, and leaves no job behind."""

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

#: The seconds allowed beyond srun's own wait, for a node's prolog and for Python to start from a shared file system.
START_ALLOWANCE = 60

# This script runs on the node, prints one line and then starts the program. The line starts the program's time limit.
# It also distinguishes a program that failed from one that never got a node.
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
_ENDED_BY_SLURM = re.compile(
    r"\*\*\* (?:STEP|JOB) \S+ ON \S+ (CANCELLED|FAILED).*?(DUE TO [A-Z ]*[A-Z]|\*\*\*)|oom[-_]kill"
)
# The variables with which a user configures srun. Inside a job, the other SLURM_ variables describe that job.
_USER_SETTINGS = re.compile(r"SLURM_(CONF(_SERVER)?|CLUSTERS|JWT|ACCOUNT|QOS|TIMELIMIT|RESERVATION|CONSTRAINT|WCKEY)")


@dataclass(frozen=True)
class Job:
    #: srun and its options.
    launcher: tuple[str, ...]
    #: The program's full path, and its arguments.
    command: tuple[str, ...]
    #: The seconds that the program may run, counted from its start on the node.
    time_limit: float
    folder: Path
    #: Environment variables to set on the node. They apply whatever srun's --export option says.
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    #: The node on which the program ran, or None if it never started.
    node: str | None
    #: The exit status, or None if the job was stopped at its time limit.
    status: int | None
    output: str

    @property
    def busy(self) -> bool:
        """Tell whether the job waited for a node and got none, as opposed to being rejected or failing to start."""
        waited = self.status is None or bool(_BUSY.search(self.output))
        return self.node is None and waited and not re.search(r"has been allocated|task 0:", self.output)

    @property
    def interruption(self) -> str | None:
        """Return the reason why Slurm ended the job, if it did."""
        found = _ENDED_BY_SLURM.search(self.output)
        if not self.status or not found:
            return None
        if not found[1]:
            return "it ran out of memory"
        verb = "cancelled" if found[1] == "CANCELLED" else "ended"
        return f"it was {verb} {found[2].strip('*').lower()}".strip()

    @property
    def output_tail(self) -> str:
        """Return the end of the output on one line. If there was no output, say how the job ended."""
        lines = [line.strip().rstrip(".") for line in self.output.splitlines() if line.strip()]
        tail = "; ".join(lines[-3:])[-600:]
        if tail:
            return tail
        return "no answer" if self.status is None else f"exit status {self.status}"


def run_all(jobs: Sequence[Job]) -> list[Outcome]:
    """Start all jobs at once, wait for them, and return their outcomes in the same order."""
    with ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        running = [stack.enter_context(_started(job, logs / str(number))) for number, job in enumerate(jobs)]
        while True:
            outcomes = [job.poll() for job in running]
            if all(outcomes):
                return [outcome for outcome in outcomes if outcome]
            time.sleep(0.05)


class _RunningJob:
    """One srun, with a deadline for getting a node and then another for the program."""

    def __init__(self, job: Job, process: subprocess.Popen[bytes] | None, log: Path) -> None:
        self._job = job
        self._process = process
        self._log = log
        self._deadline = time.monotonic() + _wait_for_node(job) + START_ALLOWANCE
        self._node: str | None = None
        self._outcome: Outcome | None = None

    def poll(self) -> Outcome | None:
        """Return the outcome, or None while the job is still waiting or running."""
        if self._outcome:
            return self._outcome
        status = self._process.poll() if self._process else 127
        if self._node is None:
            announced = _ANNOUNCED.search(self._output())
            if announced:
                self._node = announced[1]
                self._deadline = time.monotonic() + self._job.time_limit
        if status is not None or time.monotonic() > self._deadline:
            self._outcome = Outcome(self._node, status, _ANNOUNCED.sub("", self._output()))
            _stop(self._process)
        return self._outcome

    def _output(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")


def _wait_for_node(job: Job) -> int:
    """Return the seconds that srun's --immediate option allows for getting a node."""
    matches = [re.fullmatch(r"--immediate=([0-9]+)", word) for word in job.launcher]
    return max((int(match[1]) for match in matches if match), default=0)


@contextmanager
def _started(job: Job, log: Path) -> Iterator[_RunningJob]:
    program, *options = job.launcher
    announce = [sys.executable, "-I", "-S", "-c", _ANNOUNCE, json.dumps(dict(job.variables))]
    command = [program, *_time_options(job), *options, *announce, *job.command]
    process = None
    try:
        with log.open("wb") as out:
            try:
                process = subprocess.Popen(
                    command, cwd=job.folder, env=_srun_environment(), stdin=subprocess.DEVNULL, stdout=out, stderr=out
                )
            except OSError as error:
                out.write(os.fsencode(str(error)))
        yield _RunningJob(job, process, log)
    finally:
        _stop(process)


def _time_options(job: Job) -> list[str]:
    """Return options that set a Slurm time limit, unless the user gave one. It holds even if conda is killed."""
    if os.environ.get("SLURM_TIMELIMIT") or any(word.startswith(("--time=", "-t")) for word in job.launcher):
        return []
    minutes = math.ceil((job.time_limit + START_ALLOWANCE) / 60)
    # The minimum lets the job into a partition whose limit is shorter than ours.
    return [f"--time={minutes}", f"--time-min={min(minutes, 10)}"]


def _srun_environment() -> dict[str, str]:
    # The numbers of this computer's cards mean nothing on another.
    variables = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    if "SLURM_JOB_ID" not in variables:
        return variables
    # Otherwise srun would start a step of the job that we are in, which has only that job's nodes.
    return {
        name: value
        for name, value in variables.items()
        if not name.startswith("SLURM") or _USER_SETTINGS.fullmatch(name)
    }


def _stop(process: subprocess.Popen[bytes] | None) -> None:
    if process is None or process.poll() is not None:
        return
    # On SIGTERM, srun cancels its job, whether that is waiting or running. SIGKILL would leave the job behind.
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
