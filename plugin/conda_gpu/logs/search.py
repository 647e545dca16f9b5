"""Finds the signatures in a text of any length, in bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from functools import cache
from itertools import islice

from .cleaning import normalise, unescape
from .phrases import Phrase
from .prefilter import Prefilter
from .schema import wordings
from .signatures import Signature, signatures

#: For each signature that was found, the facts of each distinct match.
Matches = dict[Signature, list[dict[str, str]]]

#: The text is searched in blocks of this many characters.
BLOCK_SIZE = 2**18
#: Blocks overlap by this many characters, which is more than any phrase spans.
OVERLAP = 2**12
#: A log may be full of a phrase's words and never match it. After this many failed searches in total, phrases that
#: keep failing are searched for only in the last two blocks, where a run's fatal error is.
MISS_BUDGET = 12_000
#: A phrase "keeps failing" once it has failed in this many blocks.
_MAX_MISSES_PER_PHRASE = 4
#: A signature is no longer searched for once it has been found in this many blocks.
_MAX_BLOCKS_PER_SIGNATURE = 4
_MAX_MATCHES_PER_BLOCK = 24


def find_signatures(pieces: Iterable[str]) -> Matches:
    """Return the signatures that the text matches, in the order of the data files."""
    owners = _signature_by_phrase()
    matches: Matches = {}
    blocks_with_match: Counter[Signature] = Counter()
    misses: Counter[Phrase] = Counter()
    for block, near_end in _flag_last_two(map(unescape, _blocks(pieces))):
        candidates = _prefilter().candidates(block)
        phrases = {phrase for phrase in candidates if blocks_with_match[owners[phrase]] < _MAX_BLOCKS_PER_SIGNATURE}
        if misses.total() > MISS_BUDGET and not near_end:
            phrases = {phrase for phrase in phrases if misses[phrase] < _MAX_MISSES_PER_PHRASE}
        found = _search_block(block, phrases)
        misses.update(phrases - found.keys())
        blocks_with_match.update({owners[phrase] for phrase in found})
        for phrase, new_matches in found.items():
            _add_distinct(matches.setdefault(owners[phrase], []), new_matches)
    return {signature: matches[signature] for signature in signatures() if signature in matches}


def _search_block(block: str, phrases: Set[Phrase]) -> dict[Phrase, list[dict[str, str]]]:
    """Return the facts of each match for those of `phrases` that match, in the order of the data files."""
    if not phrases:
        return {}
    text = normalise(block)
    lowered = text.lower()
    found = {}
    for phrase in _signature_by_phrase():
        if phrase in phrases:
            matches = list(islice(phrase.find(text, lowered), _MAX_MATCHES_PER_BLOCK))
            if matches:
                found[phrase] = matches
    return found


def _add_distinct(kept: list[dict[str, str]], new: Iterable[dict[str, str]]) -> None:
    for facts in new:
        if facts not in kept:
            kept.append(facts)


@cache
def _signature_by_phrase() -> dict[Phrase, Signature]:
    return {phrase: signature for signature in signatures() for phrase in signature.phrases}


@cache
def _prefilter() -> Prefilter:
    return Prefilter(_signature_by_phrase(), wordings().marks)


def _flag_last_two(blocks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield each block, and whether it is one of the last two."""
    pending: list[str] = []
    for block in blocks:
        pending.append(block)
        if len(pending) > 2:
            yield pending.pop(0), False
    for block in pending:
        yield block, True


def _blocks(pieces: Iterable[str]) -> Iterator[str]:
    """Yield overlapping blocks, cut at line ends where possible. The cuts do not depend on the sizes of `pieces`."""
    pending: list[str] = []
    size = 0
    for piece in pieces:
        pending.append(piece)
        size += len(piece)
        if size > BLOCK_SIZE:
            text = "".join(pending)
            start = 0
            while len(text) - start > BLOCK_SIZE:
                end = _line_start(text, start + BLOCK_SIZE)
                yield text[start:end]
                start = _line_start(text, end - OVERLAP)
            pending = [text[start:]]
            size = len(text) - start
    yield "".join(pending)


def _line_start(text: str, position: int) -> int:
    """Return the start of the line that holds `position`, or `position` itself if that start is far away."""
    line_break = text.rfind("\n", position - OVERLAP, position)
    return line_break + 1 if line_break >= 0 else position
