"""Reads the catalogue's data files, and checks each against its model."""

from __future__ import annotations

import re
import sys
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DATA = Path(__file__).parent / "data"

#: A CUDA version, a PTX version or a compute capability, such as "12.8".
MajorMinor = Annotated[str, msgspec.Meta(pattern=r"^\d+\.\d+$")]

_T = TypeVar("_T")


class Row(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base class for the model of a data file, or of a row in one. A key that it does not declare is an error."""


class DataFileError(Exception):
    """A data file does not match its model. This is a fault in conda-gpu, and not in the user's input."""


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML on any supported Python. Raise ValueError if it is not valid."""
    return tomllib.loads(text)


@cache
def table(name: str) -> dict[str, Any]:
    """Return the contents of `data/NAME.toml`, unchecked."""
    path = DATA / f"{name}.toml"
    try:
        return tomllib.loads(path.read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
        raise DataFileError(f"{path}: {error}") from None


def load(name: str, model: type[_T]) -> _T:
    """Return the contents of `data/NAME.toml` as a `model`. Each call converts them again, so cache the result."""
    return convert(table(name), model, DATA / f"{name}.toml")


def convert(contents: object, model: type[_T], path: Path) -> _T:
    """Convert what was read from `path` to a `model`, or raise a DataFileError that names the file and the key."""
    try:
        return msgspec.convert(contents, model)
    except msgspec.ValidationError as error:
        raise DataFileError(f"{path}: {_with_keys(str(error), contents, model)}") from None


def _with_keys(message: str, contents: object, model: type[object]) -> str:
    """Fill in the dict keys that msgspec's message leaves out, so that `$.pci[...]` becomes `$.pci['06c0']`."""
    problem, found, location = message.rpartition(" - at ")
    if not found:
        return message
    steps = re.findall(r"\.[\w-]+|\[\d+\]|\[\.\.\.\]", location)
    if location.startswith("`key`"):
        problem = f"Bad key: {problem}"
        steps.append("[...]")
    root = deepcopy(contents)
    node: Any = root
    for number, step in enumerate(steps):
        if step == "[...]":
            # Put the entries back one by one, until the error returns.
            entries = dict(node)
            node.clear()
            for key, value in entries.items():
                node[key] = value
                if _error_in(root, model) == message:
                    break
            steps[number] = f"[{key!r}]"
            node = value
        elif step.startswith("."):
            node = node[step[1:]]
        else:
            node = node[int(step[1:-1])]
    return f"{problem} - at `${''.join(steps)}`"


def _error_in(contents: object, model: type[object]) -> str | None:
    try:
        msgspec.convert(contents, model)
    except msgspec.ValidationError as error:
        return str(error)
    return None
