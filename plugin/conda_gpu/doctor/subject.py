"""The environment under examination, and what its Python sees."""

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

#: Seconds for a Python to start and answer.
TIME_LIMIT = 60
_PYTHONS = ("python.exe", "Scripts/python.exe") if sys.platform == "win32" else ("bin/python",)


@dataclass(frozen=True)
class View:
    """What a Python has in sight once it has started."""

    version: str
    prefix: Path
    path: tuple[Path, ...]
    user_site: Path | None
    variables: Mapping[str, str]
    #: By module, the file that an import would run.
    origins: Mapping[str, Path]
    #: What conda-gpu's start-up hook loads, and the folder that it gives to XLA.
    preloaded: tuple[Path, ...]
    toolkit: Path | None


@dataclass(frozen=True)
class Subject:
    python: Path
    #: Those that its Python is started with: after activation, for a conda environment.
    variables: Mapping[str, str]
    view: View

    @property
    def prefix(self) -> Path:
        return self.view.prefix

    @property
    def conda(self) -> bool:
        return _is_conda(self.prefix)

    @property
    def option(self) -> str:
        """How a command line names it."""
        return prefixes.as_option(self.prefix) if self.conda else as_typed(["--python", str(self.python)])

    def holds(self, path: Path) -> bool:
        """By the folder alone, since conda may link the file itself from its cache."""
        return path.parent.resolve().is_relative_to(self.prefix.resolve())

    def unactivated(self) -> View:
        """As an IDE or a Jupyter kernel starts it."""
        return _view(self.python, os.environ)

    def cudnn_version(self, library: Path) -> str | None:
        with suppress(Refusal):
            return cuda.cudnn_version(int(_ask(self.python, ["cudnn", str(library)], self.variables)))
        return None


def find(place: Path) -> Subject:
    """`place` is a Python, or the folder of an environment."""
    # Not resolved: a venv's Python is a link that leads out of it.
    place = place.expanduser().absolute()
    python = next((each for each in (place, *(place / name for name in _PYTHONS)) if each.is_file()), None)
    if not python:
        lacking = f"{place} has no Python." if place.is_dir() else f"There is no environment at {place}."
        raise Refusal(Cause.BAD_INPUT, lacking, [Alternative("`conda env list` shows the environments.")])
    home = next(filter(_is_conda, list(python.parents)[: 1 if sys.platform == "win32" else 2]), None)
    variables = activated(home) if home else dict(os.environ)
    return Subject(python, variables, _view(python, variables))


def _is_conda(prefix: Path) -> bool:
    return (prefix / "conda-meta").is_dir()


def _view(python: Path, variables: Mapping[str, str]) -> View:
    said = _ask(python, ["modules", *(each.module for each in frameworks().values())], variables)

    def maybe(key: str) -> Path | None:
        return Path(said[key]) if said[key] else None

    origins = {name: Path(origin) for name, origin in said["origins"].items() if origin}
    path, preloaded = (tuple(map(Path, said[key])) for key in ("path", "preloaded"))
    return View(
        said["version"], Path(said["prefix"]), path, maybe("user_site"), said["variables"], origins, preloaded,
        maybe("toolkit"),
    )  # fmt: skip


def _ask(python: Path, arguments: Sequence[str], variables: Mapping[str, str]) -> Any:
    command = [str(python), "-B", str(SCRIPTS / "look.py"), *arguments]
    try:
        done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIME_LIMIT)
        with suppress(ValueError, IndexError):
            return json.loads(done.stdout.splitlines()[-1])
        said = " ".join(done.stderr.decode(errors="replace").strip().splitlines()[-2:]) or "it gave no answer"
    except subprocess.TimeoutExpired:
        said = f"it gave no answer in {TIME_LIMIT} seconds"
    except OSError as error:
        said = error.strerror or str(error)
    home = [Alternative("Unset PYTHONHOME.")] * ("PYTHONHOME" in variables)
    raise Refusal(Cause.BAD_INPUT, f"{python} does not start as a Python 3.5 or newer: {said[:500]}", home)
