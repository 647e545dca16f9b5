"""Works out the environment variables that `conda activate` would set."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from conda import CondaError
from conda.activate import CmdExeActivator, PosixActivator

#: How many seconds an environment's activation scripts may take.
TIME_LIMIT = 20
_DUMP = "import json, os; json.dump(dict(os.environ), open(os.environ['CONDA_GPU_DUMP'], 'w'))"


def activated(prefix: Path) -> dict[str, str]:
    """Return this process's variables as they would be after activating `prefix`.

    What cannot be worked out, such as the effect of a script that fails, is left out.
    """
    variables = dict(os.environ)
    if os.environ.get("CONDA_PREFIX") == str(prefix):
        return variables
    activator = CmdExeActivator if sys.platform == "win32" else PosixActivator
    try:
        steps = activator().build_activate(str(prefix))
    except (CondaError, OSError, ValueError):
        return variables
    variables |= {name: str(value) for name, value in steps["export_vars"].items()}
    if steps["activate_scripts"]:
        with suppress(OSError, ValueError, subprocess.TimeoutExpired):
            return _run_scripts(steps["activate_scripts"], variables)
    return variables


def after_script(script: Path, variables: dict[str, str]) -> dict[str, str]:
    """Return the variables as a script of the system's shell leaves them. If it fails, they are unchanged."""
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        return _run_scripts([str(script)], variables)
    return variables


def _run_scripts(scripts: list[str], variables: dict[str, str]) -> dict[str, str]:
    """Run activation scripts in a shell that starts with `variables`, and return the variables that it ends with."""
    with tempfile.TemporaryDirectory() as folder:
        # Pass the paths in variables, so that the shell does not interpret their special characters.
        path_variables = {f"CONDA_GPU_SCRIPT_{number}": script for number, script in enumerate(scripts)}
        if sys.platform == "win32":
            lines = [*(f'call "%{name}%"' for name in path_variables), f'"%CONDA_GPU_PYTHON%" -I -S -c "{_DUMP}"']
            Path(folder, "activate.bat").write_text("\n".join(lines), encoding="ascii")
            command = [os.environ.get("COMSPEC", "cmd.exe"), "/d", "/c", "activate.bat"]
        else:
            lines = [*(f'. "${name}"' for name in path_variables), f'"$CONDA_GPU_PYTHON" -I -S -c "{_DUMP}"']
            command = [shutil.which("bash") or "sh", "-c", "\n".join(lines)]
        dump = Path(folder, "variables.json")
        path_variables |= {"CONDA_GPU_PYTHON": sys.executable, "CONDA_GPU_DUMP": str(dump)}
        nothing = subprocess.DEVNULL
        subprocess.run(
            command,
            cwd=folder,
            env=variables | path_variables,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            timeout=TIME_LIMIT,
        )
        return {name: value for name, value in json.loads(dump.read_bytes()).items() if name not in path_variables}
