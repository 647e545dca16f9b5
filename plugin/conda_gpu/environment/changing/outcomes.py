"""The messages that say how an interrupted command was recovered."""

from __future__ import annotations

from enum import Enum


class Outcome(Enum):
    """Each value is a message, with a place for the prefix and for the option that names it."""

    UNDONE = "An interrupted conda-gpu command had changed {prefix} in part. Its steps are now undone."
    NEVER_MADE = "An interrupted conda-gpu command had built a part of {prefix}. What it installed is now removed."
    UNCHECKED = (
        "An interrupted conda-gpu command had finished its change to {prefix}, which stays. "
        "The GPU is unproven: `conda gpu-doctor {option}` runs the self-test."
    )
