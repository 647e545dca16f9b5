"""--export: files for plain conda and pip, which never take the place of a file that the user wrote or edited."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from .. import lockfile
from ..errors import Alternative, Cause, Refusal
from ..inputs.text import read_text
from ..model import Lock

_STAMP = "# Written by conda-gpu, which replaces it only while this checksum of the rest holds: "


def files(lock: Lock, folder: Path, prefix: str) -> dict[Path, str]:
    """Return each file's path and text. `prefix` starts their names."""
    return {folder / f"{prefix}{name}": _stamped(text) for name, text in lockfile.exports(lock).items()}


def check_replaceable(exported: Mapping[Path, str], earlier: Iterable[Lock]) -> None:
    """Refuse unless each file that exists is an export that nobody has edited."""
    # conda-gpu 0.1 wrote no checksum. Its files are known by being what the earlier lock gives.
    known = {text for lock in earlier for text in lockfile.exports(lock).values()}
    for path, new in exported.items():
        if not path.exists():
            continue
        text = read_text(path, limit=lockfile.SIZE_LIMIT).replace("\r\n", "\n")
        if text not in known and new != _stamped(text) and text != _stamped(text.partition("\n")[2]):
            other = Alternative("Name another folder with --export, or move that file away.")
            message = f"{path} was not written by conda-gpu, or was edited since. It is left as it is."
            raise Refusal(Cause.BAD_INPUT, message, [other])


def _stamped(text: str) -> str:
    return f"{_STAMP}{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}\n{text}"
