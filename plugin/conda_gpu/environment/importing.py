"""Try some imports in an environment's Python, in a child process."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .layout import SCRIPTS

#: The seconds that one process may take for all of its imports.
TIME_LIMIT = 600
#: An import that ends Python costs a new process for the rest.
MAX_PROCESSES = 4


class Outcome(NamedTuple):
    #: Empty if the import worked.
    error: str
    #: The module that was not found, if that was the error.
    missing: str = ""


def try_imports(python: Path, variables: Mapping[str, str], names: Sequence[tuple[str, int]]) -> list[Outcome]:
    """Return an outcome for each name, in order. The list is shorter if Python keeps ending or hanging.

    Each name comes with the number of its leading parts that are modules.
    """
    outcomes: list[Outcome] = []
    for _ in range(MAX_PROCESSES):
        if len(outcomes) == len(names):
            break
        done, ending = _run(python, variables, names[len(outcomes) :])
        outcomes += done
        if len(outcomes) < len(names):
            # The rest of that package would end Python again.
            top = names[len(outcomes)][0].partition(".")[0]
            while len(outcomes) < len(names) and names[len(outcomes)][0].partition(".")[0] == top:
                outcomes.append(Outcome(ending))
    return outcomes


def _run(python: Path, variables: Mapping[str, str], names: Sequence[tuple[str, int]]) -> tuple[list[Outcome], str]:
    """Return the outcomes that one process reported, and how it ended."""
    # The process starts in an empty folder, so that it finds none of the project's own code.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        request, report = Path(folder, "request.json"), Path(folder, "report.json")
        request.write_text(json.dumps(names), encoding="ascii")
        report.touch()
        command = [python, SCRIPTS / "try_imports.py", request, report]
        silent = subprocess.DEVNULL
        try:
            done = subprocess.run(
                command, cwd=folder, env=variables, stdin=silent, stdout=silent, stderr=silent, timeout=TIME_LIMIT
            )
            ending = f"Python stopped with exit status {done.returncode}"
        except subprocess.TimeoutExpired:
            ending = f"it did not finish in {TIME_LIMIT} seconds"
        except OSError as error:
            ending = str(error)
        lines = report.read_text(encoding="ascii").splitlines()
    return [Outcome(**json.loads(line)) for line in lines if line.endswith("}")], ending
