#!/usr/bin/env python3
"""Runs conda-gpu from this checkout, on a machine that needs only Python.

    python dev.py run ARGS...     conda ARGS, with the plugin
    python dev.py test [ARGS...]  the quick tests; ARGS go to pytest
    python dev.py lint            ruff and mypy
    python dev.py builds [ARGS]   build real environments (several GB each), and test them
    python dev.py wine [--full]   Windows conda under Wine
    python dev.py package [DIR]   build the sdist, the wheel and the conda package, in dist/
    python dev.py bench [PART...] the plugin beside conda + pip and micromamba + uv
    python dev.py measure ARGS... scan a release, and write its row in the catalogue
    python dev.py measure-wheels NAME [VERSION...]
                                  read a GPU package's wheels, and print or rewrite its rows in the catalogue
    python dev.py measure-names [PACKAGE...]
                                  find which releases have which Python names, and rewrite those rows
    python dev.py matrix          write docs/support-matrix.md from the catalogue
    python dev.py names           regenerate the map of conda names to wheel names, from conda-pypi

The first use makes a conda of the checkout's own, from conda-forge, in .dev/. With --oldest before the command, that
is the oldest conda and Python that the plugin supports.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".dev"
CONDAS = {"newest": ["conda>=25.7", "python=3.12"], "oldest": ["conda=25.7", "python=3.10"]}
TOOLS = ["pytest", "pytest-xdist", "hypothesis", "ruff", "mypy", "types-requests", "build", "hatchling", "uv"]
COMMANDS = {
    "run": [["-m", "conda"]],
    "test": [["-m", "pytest", "-n", "auto", "--maxprocesses=4", "--dist=worksteal"]],
    "lint": [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]],
    "builds": [["-m", "pytest", "-m", "real", "-v", "--durations=0", "tests/real"]],
    "wine": [["tests/wine/run.py"]],
    "package": [["tools/package.py"]],
    "measure": [["tools/measure.py"]],
    "measure-wheels": [["tools/measure_wheels.py"]],
    "measure-names": [["tools/measure_names.py"]],
    "matrix": [["tools/matrix.py"]],
    "names": [["tools/name_map.py"]],
    "bench": [["benchmarks/run.py"]],
}
WITH_RATTLER = """
import asyncio, os, sys, rattler

async def main(prefix, *specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # Its threads can abort an orderly exit.
"""


def main(arguments: list[str]) -> int:
    kind = "oldest" if arguments[:1] == ["--oldest"] else "newest"
    command, *rest = arguments[kind == "oldest" :] or [""]
    if command not in COMMANDS:
        print(__doc__)
        return 0 if command in ("-h", "--help") else 2
    prefix = HOME / kind
    folders = [prefix, prefix / "Library/bin", prefix / "Scripts"] if os.name == "nt" else [prefix / "bin"]
    python = str(folders[0] / "python")
    # An active conda's variables would point ours at its own base.
    variables = {k: v for k, v in os.environ.items() if k not in ("CONDA_EXE", "CONDA_PYTHON_EXE", "CONDA_ROOT")}
    variables["PATH"] = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Otherwise each new conda process compiles conda again.
    try:
        prepare(prefix, CONDAS[kind], python, variables, for_tests=command != "run")
    except subprocess.CalledProcessError as error:
        print(f"Could not set up {prefix}: {Path(error.cmd[0]).name} failed, as shown above.", file=sys.stderr)
        return 1
    variables.setdefault("CONDA_CHANNELS", "conda-forge")  # A new conda has none.
    folder = None if command == "run" else ROOT
    return max(abs(subprocess.call([python, *line, *rest], cwd=folder, env=variables)) for line in COMMANDS[command])


def prepare(prefix: Path, specs: list[str], python: str, variables: dict[str, str], for_tests: bool) -> None:
    def run(*command: object, **extra: str) -> None:
        # Standard output stays clear for `run ... --json`.
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr, env={**variables, **extra})

    if not (prefix / "conda.stamp").exists():
        print(f"Setting up conda in {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", *specs, "pip"]
        if installer := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
            run(installer, *create)
        else:
            run(sys.executable, "-m", "pip", "install", "-q", "--upgrade", "--target", HOME / "rattler", "py-rattler")
            run(sys.executable, "-c", WITH_RATTLER, prefix, *specs, "pip", PYTHONPATH=str(HOME / "rattler"))
        (prefix / "conda-meta" / "history").touch()
        (prefix / "conda.stamp").touch()

    stamp = prefix / ("tools.stamp" if for_tests else "plugin.stamp")
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + repr((ROOT, TOOLS)).encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        tools = TOOLS if for_tests else []
        run(python, "-m", "pip", "install", "-q", "--root-user-action=ignore", "-e", ROOT, *tools)
        # The tests compile a stand-in driver.
        if for_tests and sys.platform == "linux" and not (shutil.which("cc") or shutil.which("gcc")):
            run(
                python, "-m", "conda", "install", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", "gcc"
            )
        stamp.write_text(wanted)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
