"""Find the environment to examine, and ask its Python what it sees."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..catalogue import cuda
from ..catalogue.frameworks import frameworks
from ..conda_api import prefixes
from ..conda_api.activated import activated
from ..environment.layout import SCRIPTS
from ..errors import Alternative, Cause, Refusal, as_typed

#: A Python has this many seconds to start and answer.
TIME_LIMIT = 60
_PYTHONS = ("python.exe", "Scripts/python.exe") if sys.platform == "win32" else ("bin/python",)


@dataclass(frozen=True)
class PythonView:
    """What a Python reports about itself once it has started."""

    version: str
    prefix: Path
    #: Python's `sys.path`.
    path: tuple[Path, ...]
    site_packages: Path
    user_site: Path | None
    variables: Mapping[str, str]
    #: Maps each framework's module to the file that importing it would run.
    origins: Mapping[str, Path]
    #: The libraries that conda-gpu's start-up hook loads.
    preloaded: tuple[Path, ...]
    #: The CUDA folder that the hook gives to XLA.
    toolkit: Path | None


@dataclass(frozen=True)
class Subject:
    """The environment that is examined: a conda environment, a venv, or any other Python."""

    python: Path
    #: The variables that Python is started with. For a conda environment, they are the ones after activation.
    variables: Mapping[str, str]
    view: PythonView

    @property
    def prefix(self) -> Path:
        return self.view.prefix

    @property
    def is_conda(self) -> bool:
        return _is_conda(self.prefix)

    @property
    def option(self) -> str:
        """Return the option that selects this environment on a command line, such as `-n dl`."""
        if self.is_conda:
            return prefixes.as_option(self.prefix)
        return as_typed(["--python", str(self.python)])

    def contains(self, path: Path) -> bool:
        """Tell whether a file is in the environment. Only its folder is resolved: the file may link to a cache."""
        return path.parent.resolve().is_relative_to(self.prefix.resolve())

    def view_without_activation(self) -> PythonView:
        """Return what Python sees when an IDE or a Jupyter kernel starts it."""
        return _read_view(self.python, os.environ)

    def cudnn_version(self, library: Path) -> str | None:
        """Load a cuDNN library in a child process and return its version, or None if it does not load."""
        with suppress(Refusal):
            return cuda.cudnn_version(int(_ask_python(self.python, ["cudnn", str(library)], self.variables)))
        return None


def find(place: Path) -> Subject:
    """Return the environment at `place`, which is either its folder or its Python."""
    # Do not resolve the path: a venv's Python is a link that leads out of the venv.
    place = place.expanduser().absolute()
    candidates = [place, *(place / name for name in _PYTHONS)]
    python = next((path for path in candidates if path.is_file()), None)
    if not python:
        message = f"{place} has no Python." if place.is_dir() else f"There is no environment at {place}."
        raise Refusal(Cause.BAD_INPUT, message, [Alternative("`conda env list` shows the environments.")])
    # conda's Python is in the environment's own folder on Windows, and in its bin/ elsewhere.
    depth = 1 if sys.platform == "win32" else 2
    conda_prefix = next(filter(_is_conda, list(python.parents)[:depth]), None)
    variables = activated(conda_prefix) if conda_prefix else dict(os.environ)
    return Subject(python, variables, _read_view(python, variables))


def _is_conda(prefix: Path) -> bool:
    return (prefix / "conda-meta").is_dir()


def _read_view(python: Path, variables: Mapping[str, str]) -> PythonView:
    answer = _ask_python(python, ["modules", *(each.module for each in frameworks().values())], variables)
    return PythonView(
        version=answer["version"],
        prefix=Path(answer["prefix"]),
        path=tuple(map(Path, answer["path"])),
        site_packages=Path(answer["site_packages"]),
        user_site=Path(answer["user_site"]) if answer["user_site"] else None,
        variables=answer["variables"],
        origins={name: Path(origin) for name, origin in answer["origins"].items() if origin},
        preloaded=tuple(map(Path, answer["preloaded"])),
        toolkit=Path(answer["toolkit"]) if answer["toolkit"] else None,
    )


def _ask_python(python: Path, arguments: Sequence[str], variables: Mapping[str, str]) -> Any:
    """Run inspect_python.py in the given Python and return its JSON answer. Refuse a Python that gives none."""
    command = [str(python), "-B", str(SCRIPTS / "inspect_python.py"), *arguments]
    try:
        done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIME_LIMIT)
        with suppress(ValueError, IndexError):
            return json.loads(done.stdout.splitlines()[-1])
        reason = " ".join(done.stderr.decode(errors="replace").strip().splitlines()[-2:]) or "it gave no answer"
    except subprocess.TimeoutExpired:
        reason = f"it gave no answer in {TIME_LIMIT} seconds"
    except OSError as error:
        reason = error.strerror or str(error)
    advice = [Alternative("Unset PYTHONHOME.")] if "PYTHONHOME" in variables else []
    raise Refusal(Cause.BAD_INPUT, f"{python} does not start as a Python 3.5 or newer: {reason[:500]}", advice)
