"""Converts a machine to and from JSON: what `gpu-info --json` prints, `--machine` reads and a lock records."""

from __future__ import annotations

import re
import reprlib
from typing import Annotated, Any, TypeVar

import msgspec

from .errors import Cause, Refusal
from .model import PLATFORMS, Capability, Driver, Gpu, Machine

FORMAT = 1

_T = TypeVar("_T")


def _matching(pattern: str) -> msgspec.Meta:
    """Return the constraint that a whole string matches `pattern`, where `\\d` is an ASCII digit."""
    return msgspec.Meta(pattern=rf"(?a)\A(?:{pattern})\Z")


# These models allow unknown keys, because `gpu-info --json` prints more than a machine.
class _Header(msgspec.Struct):
    format: int


class _DriverDocument(msgspec.Struct):
    cuda: Annotated[str, _matching(r"\d{1,2}\.\d{1,2}")]
    version: Annotated[str, _matching(r"\d{3,4}(\.\d{1,4}){0,3}")] | None = None


class _GpuDocument(msgspec.Struct):
    name: str
    compute_capability: Annotated[str, _matching(r"\d{1,2}\.\d")]
    memory_mib: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _MachineDocument(msgspec.Struct):
    platform: Annotated[str, _matching("|".join(PLATFORMS))]
    driver: _DriverDocument | None = None
    gpus: list[_GpuDocument] | None = None
    glibc: Annotated[str, _matching(r"\d{1,2}(\.\d{1,4}){1,2}")] | None = None
    avx: bool | None = None
    wsl: bool | None = None


#: What each key must hold, in the words of a refusal.
_EXPECTED = {
    "format": "a whole number",
    "platform": f"one of {', '.join(PLATFORMS)}",
    "driver": 'an object with "version" and "cuda"',
    "version": 'a string such as "535.104.05"',
    "cuda": 'a string such as "12.2"',
    "gpus": "a list",
    "name": "a string",
    "compute_capability": 'a string such as "8.6"',
    "memory_mib": "a whole number of MiB",
    "glibc": 'a string such as "2.28"',
    "avx": "true or false",
    "wsl": "true or false",
}


def to_document(machine: Machine) -> dict[str, Any]:
    driver = machine.driver
    return {
        "format": FORMAT,
        "platform": machine.platform,
        "driver": {"version": driver.version, "cuda": driver.cuda} if driver else None,
        "glibc": machine.glibc,
        "avx": machine.avx,
        "wsl": machine.wsl,
        "gpus": [
            {"name": gpu.name, "compute_capability": str(gpu.capability), "memory_mib": gpu.memory_mib}
            for gpu in machine.gpus
        ],
    }


def from_document(document: object, source: str) -> Machine:
    """Return the machine that `document` describes. It is never marked as local.

    `source` is the name of the document's file, for refusals.
    """
    # The format is checked first, because a later format may have other keys.
    found = _convert(document, _Header, source).format
    if found > FORMAT:
        raise Refusal(
            Cause.BAD_INPUT,
            f"{source} describes a machine in format {found}, and this conda-gpu reads format {FORMAT}. "
            "Update conda-gpu.",
        )
    if found != FORMAT:
        raise _wrong_value(source, "format", found, str(FORMAT))
    machine = _convert(document, _MachineDocument, source)
    if machine.gpus and machine.driver is None:
        raise _wrong_value(source, "driver", None, _EXPECTED["driver"])
    gpus = [Gpu(gpu.name, Capability.parse(gpu.compute_capability), gpu.memory_mib) for gpu in machine.gpus or ()]
    return Machine(
        platform=machine.platform,
        driver=Driver(machine.driver.version, machine.driver.cuda) if machine.driver else None,
        gpus=tuple(gpus),
        glibc=machine.glibc,
        avx=machine.avx is not False,
        wsl=machine.wsl is True,
    )


def _convert(document: object, model: type[_T], source: str) -> _T:
    try:
        return msgspec.convert(document, model)
    except msgspec.ValidationError as error:
        raise _refusal(str(error), document, source) from None
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair, which msgspec cannot encode.
        raise Refusal(Cause.BAD_INPUT, f"{source}: the machine contains text that is not valid Unicode.") from None


def _refusal(message: str, document: Any, source: str) -> Refusal:
    """Reword a message of msgspec's, such as "Expected `str`, got `float` - at `$.gpus[0].name`"."""
    location = re.search(r"`\$(.*)`$", message)
    path = location[1] if location else ""
    missing = re.match(r"Object missing required field `(\w+)`", message)
    if missing:
        path += f".{missing[1]}"
    path = path.removeprefix(".")
    if "`key` in" in message:
        return Refusal(Cause.BAD_INPUT, f"{source}: the keys of {path or 'a machine'} must be strings.")
    if not path or path.endswith("]"):
        return Refusal(Cause.BAD_INPUT, f"{source}: {path or 'a machine'} must be an object, with keys and values.")
    steps = re.findall(r"\w+", path)
    value = document
    for step in steps:
        value = value[int(step)] if step.isdigit() else value.get(step)
    return _wrong_value(source, path, value, _EXPECTED[steps[-1]])


def _wrong_value(source: str, path: str, value: object, expected: str) -> Refusal:
    found = "missing" if value is None else reprlib.repr(value)
    return Refusal(Cause.BAD_INPUT, f"{source}: {path} is {found}, and must be {expected}.")
