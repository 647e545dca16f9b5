"""Talk to the user at a terminal while a workflow runs."""

from __future__ import annotations

import getpass
import sys
from pathlib import Path

from conda.base.context import context
from conda.reporters import confirm_yn

from ..environment.changes import Changes
from ..scrubbing import scrubbed
from ..workflows.planning import Plan
from . import output, plans


class Terminal:
    def progress(self, line: str) -> None:
        output.progress(line)

    def notice(self, line: str) -> None:
        output.say(line)
        if context.json:
            print(scrubbed(line), file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        output.warn(message)

    def show_plan(self, plan: Plan, changes: Changes | None, download_bytes: int = 0) -> None:
        plans.show_plan(plan, changes, download_bytes)

    def confirm(self, replaced: Path | None) -> None:
        if context.json:
            return
        if replaced:
            output.say(f"{replaced} exists. Its packages and settings are replaced, and your own files in it are kept.")
            confirm_yn("Replace it", "no")
        else:
            confirm_yn("Proceed", "yes")

    def ask_value(self, variable: str) -> str:
        if context.always_yes or context.json or context.dry_run or not (sys.stdin and sys.stdin.isatty()):
            return ""
        return getpass.getpass(f"The lock has no value for {variable}. Type it, or press Enter to leave it unset: ")
