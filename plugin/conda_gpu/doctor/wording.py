"""Wording that several checks share."""

from __future__ import annotations

from collections.abc import Sequence


def join_names(names: Sequence[str], limit: int = 3) -> str:
    """Join names as "a, b and c". If two or more are past the limit, count them: "a, b, c and 2 more"."""
    shown = list(names)
    if len(names) > limit + 1:
        shown = [*names[:limit], f"{len(names) - limit} more"]
    if len(shown) == 1:
        return shown[0]
    return f"{', '.join(shown[:-1])} and {shown[-1]}"
