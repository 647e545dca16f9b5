"""Runs the self-test in an environment's Python, here or on compute nodes, and collects its report."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..conda_api.configured_variables import configured_variables
from ..machine.srun import Job, Outcome, run_all
from ..model import Machine
from .layout import Layout

# SIGILL, as Python, srun and Windows give it.
_ILLEGAL_INSTRUCTION = (-4, 132, 0xC000001D)


@dataclass(frozen=True)
class Report:
    events: list[dict[str, Any]]
    #: What the process printed.
    output: str
    #: How the process ended, or None if it ran out of time.
    ending: str | None
    #: The compute node that it ran on.
    node: str | None = None
    #: Why Slurm did not start it, or ended it.
    obstacle: str | None = None


@dataclass(frozen=True)
class SelfTest:
    layout: Layout
    script: Path
    settings: dict[str, Any]
    time_limit: float
    #: The environment variables to start the test with, in place of the user's own and the environment's.
    variables: Mapping[str, str] | None = None

    def run_here(self) -> Report:
        variables = dict(self.variables or _users_variables(self.layout.prefix))
        if not self.settings["use_gpu"]:
            variables |= {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            folder = Path(name)
            log = folder / "log"
            command = self._prepare(folder)
            ending: str | None
            try:
                with log.open("wb") as out:
                    done = subprocess.run(
                        command,
                        cwd=folder,
                        env=variables,
                        stdin=subprocess.DEVNULL,
                        stdout=out,
                        stderr=out,
                        timeout=self.time_limit,
                    )
                ending = _ending(done.returncode)
            except subprocess.TimeoutExpired:
                ending = None
            except OSError as error:
                ending = str(error)
            return Report(_events(folder), log.read_text(encoding="utf-8", errors="replace"), ending)

    def run_on(self, machines: Sequence[Machine]) -> list[Report]:
        """Run the test through each machine's launcher, which asks for the same cards as when it was probed."""
        # The files go in the environment's folder, which a node must share with us. Its /tmp is its own.
        with tempfile.TemporaryDirectory(prefix=".selftest", dir=self.layout.prefix, ignore_cleanup_errors=True) as top:
            jobs = []
            variables = configured_variables(self.layout.prefix)
            for number, machine in enumerate(machines):
                folder = Path(top, str(number))
                folder.mkdir()
                command = self._prepare(folder, cards=len(machine.gpus))
                jobs.append(Job(machine.launcher, command, self.time_limit, folder, variables))
            return [_from_node(outcome, job.folder) for job, outcome in zip(jobs, run_all(jobs), strict=True)]

    def _prepare(self, folder: Path, **changes: object) -> tuple[str, ...]:
        """Write the test's settings and an empty report into `folder`, and return the command that runs it."""
        request = folder / "settings.json"
        report = folder / "report"
        request.write_text(json.dumps(self.settings | changes), encoding="ascii")
        report.touch()
        return tuple(map(str, (self.layout.python, self.script, request, report)))


def _users_variables(prefix: Path) -> dict[str, str]:
    """Return the variables that the user's program will have, so that the self-test meets the same problems.

    No activation script is run, because an IDE or a Jupyter kernel runs none.
    """
    variables = dict(os.environ)
    active = variables.get("CONDA_PREFIX")
    if active:
        # These end when the user leaves the environment that is active now.
        for name, value in configured_variables(Path(active)).items():
            if variables.get(name) == value:
                del variables[name]
    return variables | configured_variables(prefix)


def _from_node(outcome: Outcome, folder: Path) -> Report:
    if outcome.node is None:
        obstacle = "no such node came free in time" if outcome.busy else outcome.output_tail
        return Report([], outcome.output, None, obstacle=obstacle)
    ending = None if outcome.status is None else _ending(outcome.status)
    return Report(_events(folder), outcome.output, ending, outcome.node, outcome.interruption)


def _ending(status: int) -> str:
    return "Illegal instruction" if status in _ILLEGAL_INSTRUCTION else f"exit status {status}"


def _events(folder: Path) -> list[dict[str, Any]]:
    lines = (folder / "report").read_text(encoding="ascii").splitlines()
    return [json.loads(line) for line in lines if line.endswith("}")]
