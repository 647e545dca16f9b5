"""Tells ELF and PE files from others, and whether one is as long as its header says."""

from __future__ import annotations

import struct
from typing import Literal

from .window import Damaged

Format = Literal["elf", "pe"]

#: Enough for a PE file's table of sections.
HEAD = 2**14


def binary_format(head: bytes, size: int) -> Format | None:
    """`head` is the start of a file of `size` bytes. Raises Damaged."""
    kind: Format
    try:
        if head.startswith(b"\x7fELF"):
            kind, needed = "elf", _elf_length(head)
        elif head.startswith(b"MZ"):
            kind, needed = "pe", _pe_length(head)
        else:
            return None
    except struct.error:
        raise Damaged("its header is incomplete") from None
    if needed > size:
        raise Damaged(f"it is cut short: its header describes {needed} bytes, and it has {size}")
    return kind


def _elf_length(head: bytes) -> int:
    """Where the table of sections ends, which linkers put last."""
    wide, order = struct.unpack_from("BB", head, 4)
    if wide not in (1, 2) or order not in (1, 2):
        raise Damaged("its ELF header is not valid")
    layout = ("<" if order == 1 else ">") + ("40xQ10xHH2x" if wide == 2 else "32xI10xHH2x")
    table, entry_size, entries = struct.unpack_from(layout, head)
    return int(table + entry_size * entries)


def _pe_length(head: bytes) -> int:
    """Where the last section ends."""
    (start,) = struct.unpack_from("<I", head, 60)
    signature, sections, optional_size = struct.unpack_from("<4s2xH12xH", head, start)
    if signature != b"PE\0\0":
        raise Damaged("its PE header is not valid")
    table = start + 24 + optional_size
    return max((sum(struct.unpack_from("<II", head, table + 40 * n + 16)) for n in range(sections)), default=0)
