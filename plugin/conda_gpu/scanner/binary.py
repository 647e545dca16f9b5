"""Reads one ELF or PE file.

Fatbins are looked for everywhere and not by section, because TensorFlow keeps most of its own among ordinary data.
"""

from __future__ import annotations

from collections import Counter

from ..catalogue.library_code import LibraryCode, Targets
from .fatbin import MAGIC, read_fatbin
from .headers import HEAD, binary_format
from .names import LONGEST, library_names
from .window import Damaged, Window

# bytes.find leaps over bytes that its needle lacks, and binaries are full of zeros and ones.
_NEEDLE = MAGIC[:4]
# Real libraries have under a hundred. The limit bounds the memory that a damaged one can take.
_MOST_DISTINCT = 10_000


def read_binary(name: str, window: Window) -> LibraryCode | None:
    """None if the stream is neither ELF nor PE. Raises Damaged."""
    if not (kind := binary_format(window.peek(HEAD), window.size)):
        return None
    fatbins: Counter[Targets] = Counter()
    names: set[str] = set()
    searched = 0
    while True:
        data, base = window.data, window.position - window.at
        # What begins in the last bytes may end in the next chunk.
        stop = len(data) if window.complete else len(data) - LONGEST
        start = searched - base
        hit = data.find(_NEEDLE, start, stop + len(_NEEDLE) - 1) if start < stop else -1
        if start < stop:
            stop = stop if hit < 0 else hit
            names.update(library_names(kind, data, start, stop))
            searched = base + stop
        if len(fatbins) + len(names) > _MOST_DISTINCT:
            raise Damaged("it holds more kinds of GPU code than any compiler writes")
        if hit >= 0:
            window.at = hit
            targets = read_fatbin(window) if window.peek(len(MAGIC)) == MAGIC else None
            if targets and (targets.sass or targets.ptx):
                fatbins[targets] += 1
            searched = window.position + (0 if targets else 1)
        elif window.complete:
            return LibraryCode.of(name, fatbins, names)
        else:
            # A name is found by its end, so its beginning must stay.
            window.at = max(searched - base - LONGEST, 0)
            window.extend()
