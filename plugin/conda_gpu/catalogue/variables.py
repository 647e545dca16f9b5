"""The environment variables that affect GPU use, and how to recognise a misspelt one."""

from __future__ import annotations

import re
from difflib import get_close_matches

from ..errors import Cause
from ..scrubbing import is_secret_name, without_credentials
from .tables import Row, load


class Effect(Row, frozen=True):
    """A setting that is spelt correctly, but hides the GPU or slows it down."""

    name: str
    value: str
    cause: Cause
    #: What the setting does, as the rest of a sentence that starts with NAME=VALUE.
    what: str
    #: The only framework that the setting affects. None means all of them.
    framework: str | None = None


class _Choice(Row, frozen=True):
    name: str
    values: list[str]


class _VariablesFile(Row, frozen=True):
    """The model of data/variables.toml, whose comments explain each key."""

    names: list[str]
    others: frozenset[str]
    choice: tuple[_Choice, ...]
    effect: tuple[Effect, ...]


_DATA = load("variables", _VariablesFile)
NAMES = _DATA.names
#: Maps a variable to the values that it may have.
CHOICES = {choice.name: choice.values for choice in _DATA.choice}
EFFECTS = _DATA.effect
#: A name counts as a misspelling from this difflib ratio on.
_MIN_SIMILARITY = 0.88
_NUMBER_OR_SWITCH = re.compile(r"-?\d{1,10}(\.\d{1,10})?|true|false|yes|no|on|off|", re.IGNORECASE)


def is_harmless(name: str, value: str) -> bool:
    """Return whether a lock may store this value. Any text may be a secret, so only known kinds of value pass."""
    if name in NAMES:
        return without_credentials(value) == value
    return bool(_NUMBER_OR_SWITCH.fullmatch(value)) and not is_secret_name(name)


def intended_name(name: str) -> str | None:
    """Return the variable that `name` is a misspelling of, or None."""
    if name in NAMES or name in _DATA.others:
        return None
    matches = get_close_matches(name.upper(), NAMES, n=1, cutoff=_MIN_SIMILARITY)
    if not matches:
        return None
    closest = matches[0]
    # Scripts save a variable under its name plus a prefix, such as OLD_. That is not a misspelling.
    differs_by_prefix = name.endswith(closest) or closest.endswith(name)
    return None if differs_by_prefix else closest
