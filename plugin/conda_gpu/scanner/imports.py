"""Reads the names of the libraries that the loader must find before it can load an ELF or PE file.

Every library of every wheel passes through here, so this reads just the tables that it needs. pyelftools parses all
section headers first.
"""

from __future__ import annotations

import struct
from typing import BinaryIO

from .tables import MAX_ENTRIES, Extent, File, PeHeaders, offset_of
from .window import Damaged

_PT_LOAD = 1
_PT_DYNAMIC = 2
_DT_NULL = 0
_DT_NEEDED = 1
_DT_STRTAB = 5


def linked_libraries(stream: BinaryIO) -> tuple[str, ...]:
    """Return an ELF file's NEEDED entries, or a PE file's imports without the delay-loaded ones. Raises Damaged."""
    file = File(stream)
    if file.is_elf:
        return _elf_needed(file)
    return tuple(name for name, _ in PeHeaders(file).imports())


def _elf_needed(file: File) -> tuple[str, ...]:
    elf_class, byte_order = file.unpack("BB", 4)
    endian = "<" if byte_order == 1 else ">"
    if elf_class == 2:  # 64-bit
        header, segment, entry = "32xQ14xHH", "I4xQQ8xQ", "QQ"
    else:
        header, segment, entry = "28xI10xHH", "III4xI", "II"
    table, segment_size, count = file.unpack(endian + header, 0)
    segments = [file.unpack(endian + segment, table + segment_size * index) for index in range(count)]
    loaded = [Extent(*fields) for kind, *fields in segments if kind == _PT_LOAD]
    dynamic = next((Extent(*fields) for kind, *fields in segments if kind == _PT_DYNAMIC), None)
    if dynamic is None:
        return ()
    entry_size = struct.calcsize(endian + entry)
    names = []
    strings = None
    for index in range(min(dynamic.size // entry_size, MAX_ENTRIES)):
        tag, value = file.unpack(endian + entry, dynamic.offset + entry_size * index)
        if tag == _DT_NULL:
            break
        if tag == _DT_NEEDED:
            names.append(value)
        elif tag == _DT_STRTAB:
            strings = value
    if not names:
        return ()
    if strings is None:
        raise Damaged("its dynamic section has no string table")
    start = offset_of(strings, loaded)
    return tuple(file.name(start + name) for name in names)
