"""The GPU code that the scanner found in particular package files. A package's rows are read on first use."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from ..model import Manager
from .library_code import LibraryCode, Targets
from .tables import DATA, DataFileError, Row, convert

FOLDER = DATA / "measured"

#: "scanner" means that this package's scanner read the file. "prototype" means that an earlier scanner did.
#: The prototype kept one PTX version for a whole library, so all of a library's targets carry its newest.
Method = Literal["scanner", "prototype"]

_ARCHS = r"\d+[af]?(,\d+[af]?)*"
#: The text form of `Targets`, such as `70,75,90a+90@8.5`.
_TargetsText = Annotated[str, msgspec.Meta(pattern=rf"^({_ARCHS})?(\+{_ARCHS})?(@\d+\.\d+)?$")]


@dataclass(frozen=True)
class Measurement:
    """The scan of one exact file. Another build of the same version may hold other code."""

    filename: str
    sha256: str
    size: int
    manager: Manager
    version: str
    platform: str
    #: The day of the scan, as YYYY-MM-DD.
    date: str
    method: Method
    #: The libraries that hold GPU code, each named by its file name.
    libraries: tuple[LibraryCode, ...]

    def to_row(self) -> dict[str, Any]:
        """Return the JSON object that stores this measurement."""
        libraries = {each.name: {str(targets): count for targets, count in each.fatbins} for each in self.libraries}
        return {**vars(self), "libraries": libraries}


class _StoredMeasurement(Row, frozen=True):
    """One line of a file in data/measured."""

    filename: str
    sha256: str
    size: int
    manager: Manager
    version: str
    platform: str
    date: str
    method: Method
    #: For each library, how many fatbins hold each set of targets.
    libraries: dict[str, dict[_TargetsText, int]]

    def parse(self) -> Measurement:
        libraries = tuple(
            LibraryCode.of(name, {Targets.parse(text): count for text, count in fatbins.items()})
            for name, fatbins in self.libraries.items()
        )
        return Measurement(**{**msgspec.structs.asdict(self), "libraries": libraries})


def measurements(name: str) -> tuple[Measurement, ...]:
    """Return the measured wheels and conda packages that have this name, oldest version first."""
    return _read_cached(path_for(name))


def measurement(filename: str) -> Measurement | None:
    """Return the measurement of the wheel or conda package with this file name, or None."""
    name = filename.partition("-")[0] if filename.endswith(".whl") else filename.rsplit("-", 2)[0]
    return next((row for row in measurements(name) if row.filename == filename), None)


def path_for(name: str, folder: Path = FOLDER) -> Path:
    """Return the path of the file that stores a package's measurements. It may not exist."""
    return folder / f"{re.sub(r'[^a-z0-9]+', '-', name.lower())}.json"


def read(path: Path) -> tuple[Measurement, ...]:
    """Read a file of measurements. A file that does not exist holds none."""
    if not path.is_file():
        return ()
    try:
        contents = msgspec.json.decode(path.read_bytes())
    except msgspec.DecodeError as error:
        raise DataFileError(f"{path}: {error}") from None
    return tuple(row.parse() for row in convert(contents, list[_StoredMeasurement], path))


_read_cached = cache(read)
