"""Explains a log or a pasted error. docs/catalogue.md describes the data files that it uses."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ..model import Finding
from .deductions import EXAMINE
from .ranking import rank
from .search import find_signatures

__all__ = ["EXAMINE", "explain"]


def explain(
    pieces: Iterable[str], ruled_out: Collection[str] = (), facts: Mapping[str, str] | None = None
) -> list[Finding]:
    """Return the findings for a log, with the likeliest root cause first. The list is empty if nothing is recognised.

    `pieces` is the text, split anywhere. A caller that knows more about the run than the log shows can name guesses
    that are `ruled_out`, and can supply `facts`, such as the card.
    """
    return [result.finding for result in rank(find_signatures(pieces), ruled_out, facts)]
