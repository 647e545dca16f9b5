"""Recognises ELF and PE files, and checks that they are as long as their headers say."""

from __future__ import annotations

import struct
from typing import Literal

from .window import Damaged

Format = Literal["elf", "pe"]

#: The number of bytes to read from the start of a file. It is enough for a PE file's section table.
HEADER_SIZE = 2**14


def binary_format(head: bytes, size: int) -> Format | None:
    """Return the format of a file of `size` bytes that starts with `head`, or None for others. Raises Damaged."""
    kind: Format
    try:
        if head.startswith(b"\x7fELF"):
            kind = "elf"
            needed = _elf_length(head)
        elif head.startswith(b"MZ"):
            kind = "pe"
            needed = _pe_length(head)
        else:
            return None
    except struct.error:
        raise Damaged("its header is incomplete") from None
    if needed > size:
        raise Damaged(f"it is cut short: its header describes {needed} bytes, and it has {size}")
    return kind


def _elf_length(head: bytes) -> int:
    """Return the position at which the section table ends. Linkers put that table last."""
    elf_class, byte_order = struct.unpack_from("BB", head, 4)
    if elf_class not in (1, 2) or byte_order not in (1, 2):
        raise Damaged("its ELF header is not valid")
    endian = "<" if byte_order == 1 else ">"
    fields = "40xQ10xHH2x" if elf_class == 2 else "32xI10xHH2x"  # Class 2 is 64-bit.
    table, entry_size, entries = struct.unpack_from(endian + fields, head)
    return int(table + entry_size * entries)


def _pe_length(head: bytes) -> int:
    """Return the position at which the last section ends."""
    (start,) = struct.unpack_from("<I", head, 60)
    signature, sections, optional_size = struct.unpack_from("<4s2xH12xH", head, start)
    if signature != b"PE\0\0":
        raise Damaged("its PE header is not valid")
    table = start + 24 + optional_size
    end = 0
    for index in range(sections):
        size, offset = struct.unpack_from("<II", head, table + 40 * index + 16)
        end = max(end, offset + size)
    return end
