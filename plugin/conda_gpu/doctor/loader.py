"""Predict which file loads when a framework asks for a library, by following the system loader's search.

Opening the library from Python would give another answer. conda's Python has an RPATH, which a library with a RUNPATH
does not inherit. So Python finds libraries that the framework does not.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..scanner.elf import read_dynamic_section
from .subject import PythonView


@dataclass(frozen=True)
class Loader:
    python: Path
    view: PythonView
    #: The framework searches these folders itself, after the system's search has failed.
    fallback_folders: Sequence[Path] = ()

    def find(self, name: str, callers: Sequence[Path] = ()) -> Path | None:
        """Return the file that loads when the binaries in `callers` ask for the library `name`."""
        preloaded = [*self._paths_in("LD_PRELOAD", r"[:\s]"), *self.view.preloaded]
        candidates = [path for path in preloaded if f"{path.name}.".lower().startswith(f"{name}.".lower())]
        if sys.platform == "win32":
            candidates += [folder / name for folder in self._windows_folders()]
        else:
            candidates += [folder / name for folder in self._linux_folders(callers)]
            candidates += _ldconfig_cache().get(name, ())
            candidates += [Path(folder, name) for folder in ("/lib64", "/usr/lib64", "/lib", "/usr/lib")]
        candidates += [folder / name for folder in self.fallback_folders]
        for path in candidates:
            if os.path.isfile(path):  # noqa: PTH113  Path.is_file raises in a folder that may not be read.
                return path.parent.resolve() / path.name
        return None

    def _linux_folders(self, callers: Sequence[Path]) -> list[Path]:
        sections = [read_dynamic_section(caller) for caller in callers]
        rpath = [folder for section in sections for folder in section.rpath]
        runpath = [folder for section in sections for folder in section.runpath]
        if not runpath:
            rpath += read_dynamic_section(self.python.resolve()).rpath
        return [*rpath, *self._paths_in("LD_LIBRARY_PATH", "[:;]"), *runpath]

    def _windows_folders(self) -> list[Path]:
        system = Path(self.view.variables.get("SYSTEMROOT", r"C:\Windows"))
        return [self.python.parent, system / "System32", system, Path.cwd(), *self._paths_in("PATH", ";")]

    def _paths_in(self, variable: str, separator: str) -> list[Path]:
        return [Path(entry) for entry in re.split(separator, self.view.variables.get(variable, "")) if entry]


@cache
def _ldconfig_cache() -> dict[str, list[Path]]:
    """Map the name of each 64-bit library in the system loader's cache to its files."""
    found: dict[str, list[Path]] = {}
    with suppress(OSError, subprocess.TimeoutExpired):
        program = shutil.which("ldconfig", path="/sbin:/usr/sbin") or "ldconfig"
        listing = subprocess.run([program, "-p"], capture_output=True, timeout=10).stdout
        for name, path in re.findall(r"^\s+(\S+) \([^)]*64[^)]*\) => (.+)$", os.fsdecode(listing), re.MULTILINE):
            found.setdefault(name, []).append(Path(path))
    return found
