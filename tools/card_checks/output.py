"""Prints the report, and counts how its checks ended."""

from __future__ import annotations

from collections import Counter

from .privacy import anonymise


class Report:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def heading(self, title: str) -> None:
        print(f"\n== {title}")

    def say(self, text: str) -> None:
        print(text)

    def passed(self, text: str) -> None:
        self._result("ok", text)

    def failed(self, text: str, detail: object = "") -> None:
        self._result("FAILED", text, detail)

    def not_run(self, text: str, reason: object) -> None:
        self._result("not run", text, reason)

    def _result(self, result: str, text: str, detail: object = "") -> None:
        """Print one check. `detail` may come from another program, so it is anonymised."""
        self.counts[result] += 1
        print(f"{result:8}{text}: {anonymise(detail)}" if detail else f"{result:8}{text}")
