"""Compiles and matches phrases. A phrase is a program's own words, with placeholders for the facts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product

from .culprits import culprit_before
from .values import decode

#: The most characters that `...` skips. The pattern of every kind is bounded too, so matching takes linear time.
MAX_GAP = 300
#: Quotes are removed from phrases and logs alike, because programs, editors and Markdown each use their own.
QUOTES = "'\"`‘’“”*"

_CHOICE = re.compile(r"<([^<>]*\|[^<>]*)>")
_PLACEHOLDER = re.compile(r"( ?\.\.\. ?|\{\w*(?::\w+)?\})")
#: A value of these kinds starts where the phrase starts. The phrase spells out its first letters for the prefilter.
_KINDS_FROM_START = ("misspelt",)


class Phrase:
    """One wording of a message. Matching ignores letter case, quotes, spaces and line breaks."""

    def __init__(self, text: str, kinds: Mapping[str, str], *, finds_culprit: bool = False) -> None:
        """`kinds` has the regular expression for each kind of fact. `finds_culprit` adds the fact `culprit`."""
        self._finds_culprit = finds_culprit
        # Literal text and placeholders alternate, starting with literal text.
        self._parts = _PLACEHOLDER.split(re.sub(f"[{QUOTES}]", "", text))
        self._kinds = kinds
        self.literals = self._parts[::2]
        #: The name and the kind of each fact that the phrase captures.
        self.facts = [(name, kind) for name, kind in map(_parse_placeholder, self._parts[1::2]) if name]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Compile the phrase for text in lower case. The pattern has one group for each fact."""
        pattern = ""
        for index, part in enumerate(self._parts):
            if index % 2 == 0:
                pattern += _literal_pattern(part)
            elif "..." in part:
                pattern += rf"[\s\S]{{0,{MAX_GAP}}}?"
            else:
                name, kind = _parse_placeholder(part)
                pattern += f"({self._kinds[kind]})" if name else f"(?:{self._kinds[kind]})"
        return re.compile(pattern, re.ASCII)

    def find(self, text: str, lowered: str) -> Iterator[dict[str, str]]:
        """Yield the facts of each distinct match. `lowered` is `text` in lower case."""
        seen = set()
        for match in self.pattern.finditer(lowered):
            matched_text = text[match.start() : match.end()]
            if matched_text in seen:
                continue
            seen.add(matched_text)
            facts = self._decode_facts(match, text)
            if facts is None:
                continue
            culprit = culprit_before(text, match.end()) if self._finds_culprit else None
            yield {"culprit": culprit, **facts} if culprit else facts

    def _decode_facts(self, match: re.Match[str], text: str) -> dict[str, str] | None:
        """Read the facts from `text`, where they have their own letter case. Return None if one is not valid."""
        facts = {}
        for group, (name, kind) in enumerate(self.facts, start=1):
            start = match.start() if kind in _KINDS_FROM_START else match.start(group)
            value = decode(kind, text[start : match.end(group)])
            if value is None:
                return None
            facts[name] = value
        return facts


def expand_choices(text: str) -> Iterator[str]:
    """Yield the text once for each combination of its choices, such as `<load|open>`."""
    parts = _CHOICE.split(text)
    options = [part.split("|") if index % 2 else [part] for index, part in enumerate(parts)]
    for combination in product(*options):
        yield "".join(combination)


def _literal_pattern(literal: str) -> str:
    """Return a pattern that allows a space or a line break between any two letters, as a terminal wraps anywhere."""
    pieces = [re.escape(character) for character in literal.lower().replace(" ", "")]
    pattern = r"\s?".join(pieces)
    if literal.startswith(" "):
        pattern = r"\s?" + pattern
    if pieces and literal.endswith(" "):
        pattern += r"\s?"
    return pattern


def _parse_placeholder(placeholder: str) -> tuple[str, str]:
    """Return the name and the kind in `{name:kind}`. `{kind}` is named after its kind, and `{:kind}` has no name."""
    name, _, kind = placeholder.strip(" .{}").partition(":")
    return name, kind or name
