"""Picks the few phrases that a text could contain, in one pass over the text however many phrases there are."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .phrases import Phrase

_LOWER = bytes(range(256)).lower()
_NOT_LETTERS = bytes(set(range(256)) - set(string.ascii_letters.encode()))
# Parts of a phrase with too few ASCII letters to filter on: other scripts, long numbers, and labels such as `+cu`.
_VERBATIM = re.compile(r"[^\x00-\x7f]+|\d{9,}|\+c")


class _Required(NamedTuple):
    """What a text must contain for one phrase to match."""

    #: The letters of each literal part, longest first. The text must contain them all.
    literals: list[bytes]
    #: The longest literal cut into quads, at each of the four possible offsets. The text must have one whole set.
    quads: list[set[int]]
    #: Strings that the text must contain exactly as written.
    verbatim: list[str]
    #: The marks of each fact whose kind has any. The text must contain one from each list.
    marks: list[list[bytes]]


class Prefilter:
    """Rules out phrases cheaply. It compares only letters, so that wrapping and quoting cannot hide a phrase."""

    def __init__(self, phrases: Iterable[Phrase], marks: Mapping[str, Sequence[str]]) -> None:
        self._required = {phrase: _required_for(phrase, marks) for phrase in phrases}
        self._all_quads: set[int] = set()
        for required in self._required.values():
            self._all_quads.update(*required.quads)

    def candidates(self, text: str) -> set[Phrase]:
        """Return the phrases that may match the text."""
        letters = _letters(text)
        quads = self._all_quads.intersection(_quads(letters))
        searched: dict[bytes, bool] = {}

        def contains(literal: bytes) -> bool:
            if literal not in searched:
                searched[literal] = literal in letters
            return searched[literal]

        def may_match(required: _Required) -> bool:
            return (
                any(map(quads.issuperset, required.quads))
                and all(map(contains, required.literals))
                and all(part in text for part in required.verbatim)
                and all(any(map(contains, marks)) for marks in required.marks)
            )

        return {phrase for phrase, required in self._required.items() if may_match(required)}


def _required_for(phrase: Phrase, marks: Mapping[str, Sequence[str]]) -> _Required:
    literals = sorted(map(_letters, phrase.literals), key=len, reverse=True)
    return _Required(
        literals=literals,
        quads=[set(_quads(literals[0][offset:])) for offset in range(4)],
        verbatim=_VERBATIM.findall(" ".join(phrase.literals)),
        marks=[list(map(_letters, marks[kind])) for _, kind in phrase.facts if kind in marks],
    )


def _letters(text: str) -> bytes:
    """Return only the ASCII letters of the text, in lower case."""
    return text.encode("ascii", "ignore").translate(_LOWER, _NOT_LETTERS)


def _quads(letters: bytes) -> memoryview:
    """Cut the letters into quads: groups of four, each read as one integer so that sets can compare them quickly."""
    return memoryview(letters[: len(letters) // 4 * 4]).cast("I")
