"""Fills a log's facts into the message and the fix of a signature."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..scrubbing import scrubbed

_OPTIONAL_PART = re.compile(r"\[\[(.*?)\]\]")
_FACT = re.compile(r"\{(\w+)\}")
_MAX_FACT_LENGTH = 200


def fill(template: str, facts: Mapping[str, str]) -> str:
    """Replace each `{name}` with that fact. A part in `[[ ]]` is left out unless all of its facts are known."""

    def keep_if_known(part: re.Match[str]) -> str:
        known = all(name in facts for name in _FACT.findall(part[1]))
        return part[1] if known else ""

    text = " ".join(_OPTIONAL_PART.sub(keep_if_known, template).split())
    return _FACT.sub(lambda fact: _safe_to_show(facts[fact[1]]), text)


def _safe_to_show(value: str) -> str:
    """Remove credentials and control characters from text that came from a log, and limit its length."""
    return "".join(filter(str.isprintable, scrubbed(value)))[:_MAX_FACT_LENGTH]
