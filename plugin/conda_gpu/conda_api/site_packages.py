"""Finds an environment's site-packages folder."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec

from ..catalogue.ranges import series
from ..errors import Cause, Refusal


class _PythonRecord(msgspec.Struct):
    version: str
    python_site_packages_path: str | None = None


def site_packages(prefix: Path, python_version: str, *, windows: bool) -> Path:
    """Return the folder that the installed Python's record names (CEP 17), or else the usual one.

    `python_version` is used only if conda has installed no Python in `prefix`.
    """
    record = _read_record(prefix) or _PythonRecord(python_version)
    if not record.python_site_packages_path:
        return prefix / ("Lib" if windows else f"lib/python{series(record.version)}") / "site-packages"
    folder = Path(os.path.normpath(prefix / record.python_site_packages_path))
    if not folder.is_relative_to(os.path.normpath(prefix)):
        raise Refusal(Cause.BAD_INPUT, f"The Python in {prefix} names a site-packages outside it: {folder}.")
    return folder


def _read_record(prefix: Path) -> _PythonRecord | None:
    for path in prefix.glob("conda-meta/python-[0-9]*.json"):
        try:
            return msgspec.json.decode(path.read_bytes(), type=_PythonRecord)
        except (OSError, msgspec.DecodeError):  # conda reports a damaged record itself.
            continue
    return None
