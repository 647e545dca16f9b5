"""Conflicts in an installed environment as findings."""

from __future__ import annotations

from ..conflicts import Conflict
from ..errors import Cause
from ..model import Finding, Severity
from .conflicts import sentence

_FIXES = {
    Cause.CARD_TOO_NEW: "Ask for a newer release.",
    Cause.CARD_TOO_OLD: "Ask for an older release.",
    Cause.CPU_BUILD: "Take it from another index or channel.",
}


def finding(conflict: Conflict, severity: Severity) -> Finding:
    """Describe a conflict that was found by reading the installed binaries."""
    fix = f"Update the driver to {conflict.driver} or newer." if conflict.driver else _FIXES[conflict.cause]
    return Finding(conflict.cause, severity, sentence(conflict), fix)
