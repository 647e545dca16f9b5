"""Which file answers when a framework asks for a library: the system loader's search, followed step by step.

Opening the name from Python would not show it. conda's Python has an RPATH that a library with a RUNPATH does not
inherit, so Python finds libraries that the framework does not.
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
from .subject import View


@dataclass(frozen=True)
class Loader:
    python: Path
    view: View
    #: Where the framework itself looks, once the system's search has failed.
    last_resort: Sequence[Path] = ()

    def find(self, name: str, callers: Sequence[Path] = ()) -> Path | None:
        """`callers` are the binaries that ask."""
        preloaded = [*self._listed("LD_PRELOAD", r"[:\s]"), *self.view.preloaded]
        candidates = [path for path in preloaded if f"{path.name}.".lower().startswith(f"{name}.".lower())]
        if sys.platform == "win32":
            candidates += [folder / name for folder in self._on_windows()]
        else:
            candidates += [*(folder / name for folder in self._on_linux(callers)), *_system_cache().get(name, ())]
            candidates += [Path(folder, name) for folder in ("/lib64", "/usr/lib64", "/lib", "/usr/lib")]
        candidates += [folder / name for folder in self.last_resort]
        found = next(filter(os.path.isfile, candidates), None)
        return found and found.parent.resolve() / found.name

    def _on_linux(self, callers: Sequence[Path]) -> list[Path]:
        links = [read_dynamic_section(caller) for caller in callers]
        runpath = [folder for link in links for folder in link.runpath]
        inherited = () if runpath else read_dynamic_section(self.python.resolve()).rpath
        rpath = [folder for link in links for folder in link.rpath]
        return [*rpath, *inherited, *self._listed("LD_LIBRARY_PATH", "[:;]"), *runpath]

    def _on_windows(self) -> list[Path]:
        system = Path(self.view.variables.get("SYSTEMROOT", r"C:\Windows"))
        return [self.python.parent, system / "System32", system, Path.cwd(), *self._listed("PATH", ";")]

    def _listed(self, variable: str, separator: str) -> list[Path]:
        return [Path(entry) for entry in re.split(separator, self.view.variables.get(variable, "")) if entry]


@cache
def _system_cache() -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    with suppress(OSError, subprocess.TimeoutExpired):
        program = shutil.which("ldconfig", path="/sbin:/usr/sbin") or "ldconfig"
        listing = subprocess.run([program, "-p"], capture_output=True, timeout=10).stdout
        for name, path in re.findall(r"^\s+(\S+) \([^)]*64[^)]*\) => (.+)$", os.fsdecode(listing), re.MULTILINE):
            found.setdefault(name, []).append(Path(path))
    return found
