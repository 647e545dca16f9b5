"""What the scanner found in particular files. Each package's rows are read when they are first asked for."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from ..model import Manager
from .library_code import LibraryCode, Targets
from .tables import DATA

FOLDER = DATA / "measured"

#: scanner: this package's scanner read the file. prototype: an earlier reader of the same format did, which kept
#: PTX versions only by library, so that each set of targets bears its library's newest.
Method = Literal["scanner", "prototype"]


@dataclass(frozen=True)
class Measurement:
    """One exact file. Another build of the same version may differ."""

    filename: str
    sha256: str
    size: int
    manager: Manager
    version: str
    platform: str
    #: The day of the scan, as YYYY-MM-DD.
    date: str
    method: Method
    #: Those that hold GPU code, each under its file name.
    libraries: tuple[LibraryCode, ...]

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Measurement:
        libraries = tuple(
            LibraryCode.of(name, {Targets.parse(text): count for text, count in fatbins.items()})
            for name, fatbins in row["libraries"].items()
        )
        return cls(**{**row, "libraries": libraries})

    def to_row(self) -> dict[str, Any]:
        libraries = {each.name: {str(targets): count for targets, count in each.fatbins} for each in self.libraries}
        return {**vars(self), "libraries": libraries}


def measurements(name: str) -> tuple[Measurement, ...]:
    """The measured files of a package, under either manager, oldest version first."""
    return _cached(path_for(name))


def measurement(filename: str) -> Measurement | None:
    """The row of the wheel or conda package with this file name."""
    name = filename.partition("-")[0] if filename.endswith(".whl") else filename.rsplit("-", 2)[0]
    return next((row for row in measurements(name) if row.filename == filename), None)


def path_for(name: str, folder: Path = FOLDER) -> Path:
    return folder / f"{re.sub(r'[^a-z0-9]+', '-', name.lower())}.json"


def read(path: Path) -> tuple[Measurement, ...]:
    if not path.is_file():
        return ()
    return tuple(map(Measurement.from_row, json.loads(path.read_text(encoding="utf-8"))))


_cached = cache(read)
