"""A machine as JSON: what `gpu-info --json` prints, `--machine` reads and a lock records."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Mapping
from typing import Any

from .errors import Cause, Refusal
from .model import PLATFORMS, Capability, Driver, Gpu, Machine

FORMAT = 1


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
    """The machine that `document` describes, never a local one. `source` names its file in refusals."""
    top = _Fields(document, source, "")
    if (found := top.get("format", int, "a whole number", required=True)) > FORMAT:
        raise Refusal(
            Cause.BAD_INPUT,
            f"{source} describes a machine in format {found}, and this conda-gpu reads format {FORMAT}. "
            "Update conda-gpu.",
        )
    if found != FORMAT:
        raise top.wrong("format", str(FORMAT))
    platform = top.text("platform", "|".join(PLATFORMS), f"one of {', '.join(PLATFORMS)}", required=True)
    cards = top.get("gpus", list, "a list") or ()
    gpus = tuple(_gpu(_Fields(card, source, f"gpus[{index}]")) for index, card in enumerate(cards))
    driver = top.get("driver", Mapping, 'an object with "version" and "cuda"', required=bool(gpus))
    return Machine(
        platform=platform,
        driver=None if driver is None else _driver(_Fields(driver, source, "driver")),
        gpus=gpus,
        glibc=top.text("glibc", r"\d{1,2}(\.\d{1,4}){1,2}", 'a string such as "2.28"'),
        avx=top.get("avx", bool, "true or false") is not False,
        wsl=top.get("wsl", bool, "true or false") is True,
    )


def _driver(fields: _Fields) -> Driver:
    return Driver(
        version=fields.text("version", r"\d{3,4}(\.\d{1,4}){0,3}", 'a string such as "535.104.05"'),
        cuda=fields.text("cuda", r"\d{1,2}\.\d{1,2}", 'a string such as "12.2"', required=True),
    )


def _gpu(fields: _Fields) -> Gpu:
    name = fields.get("name", str, "a string", required=True)
    capability = fields.text("compute_capability", r"\d{1,2}\.\d", 'a string such as "8.6"', required=True)
    memory = fields.get("memory_mib", int, "a whole number of MiB")
    if memory is not None and memory < 0:
        raise fields.wrong("memory_mib", "a whole number of MiB")
    return Gpu(name, Capability.parse(capability), memory)


class _Fields:
    """One object of a document. Its refusals name the file and the key."""

    def __init__(self, value: object, source: str, path: str) -> None:
        if not isinstance(value, Mapping):
            raise Refusal(Cause.BAD_INPUT, f"{source}: {path or 'a machine'} must be an object, with keys and values.")
        self._values, self._source, self._prefix = value, source, f"{path}." if path else ""

    def get(self, key: str, kind: type, wanted: str, *, required: bool = False) -> Any:
        value = self._values.get(key)
        if value is None and not required:
            return None
        # To Python, true is an integer too.
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            raise self.wrong(key, wanted)
        return value

    def text(self, key: str, pattern: str, wanted: str, *, required: bool = False) -> Any:
        value = self.get(key, str, wanted, required=required)
        if value is not None and not re.fullmatch(pattern, value, re.ASCII):
            raise self.wrong(key, wanted)
        return value

    def wrong(self, key: str, wanted: str) -> Refusal:
        value = self._values.get(key)
        found = "missing" if value is None else reprlib.repr(value)
        return Refusal(Cause.BAD_INPUT, f"{self._source}: {self._prefix}{key} is {found}, and must be {wanted}.")
