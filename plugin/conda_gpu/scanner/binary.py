"""Finds the GPU code and the names of CUDA libraries in one ELF or PE file.

The whole file is searched for fatbins, not only their own section, because TensorFlow keeps most of its fatbins
among ordinary data.
"""

from __future__ import annotations

from collections import Counter

from ..catalogue.library_code import LibraryCode, Targets
from .fatbin import MAGIC, read_fatbin
from .headers import HEADER_SIZE, binary_format
from .names import MAX_NAME_LENGTH, library_names
from .window import Damaged, Window

# Search for only the first four bytes of the magic. The rest has zeros and ones, which are common in binaries and
# would slow bytes.find down.
_NEEDLE = MAGIC[:4]
# A real library has under a hundred distinct sets of targets and names. This limit bounds a damaged file's memory use.
_MAX_DISTINCT = 10_000


def read_binary(name: str, window: Window) -> LibraryCode | None:
    """Scan a file in one pass. Return None if it is neither ELF nor PE. Raises Damaged."""
    kind = binary_format(window.peek(HEADER_SIZE), window.size)
    if not kind:
        return None
    fatbins: Counter[Targets] = Counter()
    names: set[str] = set()
    # `searched` and `base` are positions in the file. `start`, `stop` and `hit` are offsets in `data`.
    searched = 0
    while True:
        data = window.data
        base = window.position - window.offset
        start = searched - base
        # Leave the last bytes for the next round, because what begins there may end in the next chunk.
        stop = len(data) if window.complete else len(data) - MAX_NAME_LENGTH
        hit = -1
        if start < stop:
            hit = data.find(_NEEDLE, start, stop + len(_NEEDLE) - 1)
            if hit >= 0:
                stop = hit
            names.update(library_names(kind, data, start, stop))
            searched = base + stop
        if len(fatbins) + len(names) > _MAX_DISTINCT:
            raise Damaged("it holds more kinds of GPU code than any compiler writes")
        if hit >= 0:
            window.offset = hit
            searched = _count_fatbin(window, fatbins)
        elif window.complete:
            return LibraryCode.of(name, fatbins, names)
        else:
            # A name is found by its extension, so keep the bytes in which it may have begun.
            window.offset = max(searched - base - MAX_NAME_LENGTH, 0)
            window.extend()


def _count_fatbin(window: Window, fatbins: Counter[Targets]) -> int:
    """Count the fatbin at the window's position, if there is one. Return the position at which to search on."""
    targets = read_fatbin(window) if window.peek(len(MAGIC)) == MAGIC else None
    if targets is None:
        return window.position + 1
    if targets.sass or targets.ptx:
        fatbins[targets] += 1
    return window.position
