"""Refusals: conda errors that carry a cause and the requests that would work instead."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from conda import CondaError

from .scrubbing import scrubbed


class Cause(str, Enum):
    """The vocabulary shared by refusals and findings. The values are public."""

    BAD_INPUT = "bad-input"
    CONFLICT = "conflict"
    NO_GPU_BUILD = "no-gpu-build"
    CARD_TOO_OLD = "card-too-old"
    CARD_TOO_NEW = "card-too-new"
    DRIVER_TOO_OLD = "driver-too-old"
    CPU_TOO_OLD = "cpu-too-old"
    SYSTEM_TOO_OLD = "system-too-old"
    NOT_IN_CHANNELS = "not-in-channels"
    NO_GPU = "no-gpu"
    DRIVER_BROKEN = "driver-broken"
    UNKNOWN_CARD = "unknown-card"
    HIDDEN_GPU = "hidden-gpu"
    UNSUPPORTED_FRAMEWORK = "unsupported-framework"
    DOWNLOAD_FAILED = "download-failed"
    INSTALL_FAILED = "install-failed"
    ENVIRONMENT_EXISTS = "environment-exists"
    DISK_FULL = "disk-full"
    WRONG_PLATFORM = "wrong-platform"
    LOCK_OUTDATED = "lock-outdated"
    GUARDED = "guarded"
    ENVIRONMENT_BUSY = "environment-busy"
    CPU_BUILD = "cpu-build"
    MISSING_LIBRARY = "missing-library"
    WRONG_LIBRARY = "wrong-library"
    MISSING_COMPILER = "missing-compiler"
    BUILD_FAILED = "build-failed"
    INCOMPATIBLE_PACKAGE = "incompatible-package"
    MISSING_PACKAGE = "missing-package"
    SHADOWED_PACKAGE = "shadowed-package"
    OUT_OF_MEMORY = "out-of-memory"
    MISSPELT_VARIABLE = "misspelt-variable"
    SLOW_PATH = "slow-path"
    GPU_FAILED = "gpu-failed"
    NO_FRAMEWORK = "no-framework"
    LOCK_DRIFT = "lock-drift"
    WRONG_KERNEL = "wrong-kernel"
    UNRECOGNISED = "unrecognised"


@dataclass(frozen=True)
class Alternative:
    """A way out of a refusal."""

    note: str
    #: Where given, these replace the specs of the command line.
    specs: tuple[str, ...] | None = None
    #: Where given, these replace its `--pip` requirements.
    pip: tuple[str, ...] | None = None

    @property
    def is_request(self) -> bool:
        return self.specs is not None or self.pip is not None

    def applied_to(self, specs: tuple[str, ...], pip: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return a command line's specs and `--pip` requirements as this alternative changes them."""
        return specs if self.specs is None else self.specs, pip if self.pip is None else self.pip

    def document(self) -> dict[str, Any]:
        specs = None if self.specs is None else [scrubbed(spec) for spec in self.specs]
        document = {"specs": specs, "note": scrubbed(self.note)}
        if self.pip is not None:
            document["pip"] = [scrubbed(requirement) for requirement in self.pip]
        return document


class Refusal(CondaError):
    """We will not, or could not, do what was asked. conda prints it without a traceback, and without secrets."""

    def __init__(self, cause: Cause, message: str, alternatives: Iterable[Alternative] = ()) -> None:
        super().__init__(scrubbed(message))
        self.cause = cause
        self.alternatives = tuple(alternatives)

    def __str__(self) -> str:
        # CondaError's own version treats the message as a %-format, and ours hold users' text.
        return scrubbed("\n".join([self.message, *(f"  - {each.note}" for each in self.alternatives)]))

    def dump_map(self) -> dict[str, Any]:
        document: dict[str, Any] = super().dump_map()
        document.update(
            success=False,
            cause=self.cause.value,
            alternatives=[each.document() for each in self.alternatives],
        )
        return document


def request_as_typed(specs: Iterable[str], pip: Iterable[str]) -> str:
    return as_typed([*specs, *(word for requirement in pip for word in ("--pip", requirement))])


def as_typed(words: Iterable[str]) -> str:
    """Quote arguments as a user would type them in any shell, for the advice in a message."""
    return " ".join(word if re.fullmatch(r"[\w.=:/\\-]+", word) else f'"{word}"' for word in words)
