"""The options that the commands share, and the way in which a workflow talks to the user."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..environment.changes import Changes
from .machines import MachineOptions
from .planning import Plan


class Console(Protocol):
    def progress(self, line: str) -> None:
        """Say what is being waited for."""

    def notice(self, line: str) -> None:
        """Show something that the user must see before the command goes on, even with --json."""

    def warn(self, message: str) -> None: ...

    def show_plan(self, plan: Plan, changes: Changes | None, download_bytes: int = 0) -> None: ...

    def confirm(self, replaced: Path | None) -> None:
        """Ask whether to install, and end the command if not. `replaced` is an environment that would be replaced."""

    def ask_value(self, variable: str) -> str:
        """Ask for the value of a variable that a lock withholds. Return an empty text if none is given."""


@dataclass(frozen=True)
class Options:
    console: Console
    machines: MachineOptions
    index_url: str | None = None
    vendor_index: bool = False
    allow_unsupported: bool = False
    self_test: bool = True
    #: Register a Jupyter kernel.
    kernel: bool = False
