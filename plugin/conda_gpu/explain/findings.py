"""Word what the checks of an installed environment found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..conflicts import Conflict
from ..errors import Cause
from ..model import Finding, Severity
from .conflicts import sentence

_FIXES = {
    Cause.CARD_TOO_NEW: "Ask for a newer release.",
    Cause.CARD_TOO_OLD: "Ask for an older release.",
    Cause.CPU_BUILD: "Take it from another index or channel.",
}
_MAX_STEPS_SHOWN = 3


def finding(conflict: Conflict, severity: Severity) -> Finding:
    """Describe a conflict that was found by reading the installed binaries."""
    fix = f"Update the driver to {conflict.driver} or newer." if conflict.driver else _FIXES[conflict.cause]
    return Finding(conflict.cause, severity, sentence(conflict), fix)


def summary(steps: Sequence[str]) -> str:
    """Join the self-test's unproven steps. Of many that have the same reason, name the first and count the rest."""
    by_reason = defaultdict(list)
    for step in steps:
        title, _, reason = step.partition(" (") if step.endswith(")") else (step, "", "")
        by_reason[reason].append((title, step))
    parts = []
    for reason, alike in by_reason.items():
        if reason and len(alike) > _MAX_STEPS_SHOWN:
            parts.append(f"{alike[0][0]} and {len(alike) - 1} more steps ({reason}")
        else:
            parts += [step for _, step in alike]
    return "; ".join(parts)
