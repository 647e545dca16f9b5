"""Reads the names of the libraries that the loader must find before it can load an ELF or PE file.

Every library of every wheel passes through here, so this reads just the tables that it needs. pyelftools parses all
section headers first.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

from .window import Damaged

_PT_LOAD = 1
_PT_DYNAMIC = 2
_DT_NULL = 0
_DT_NEEDED = 1
_DT_STRTAB = 5
_PE32_PLUS = 0x20B
#: No real file has a table this long. The limit bounds the time that a damaged one takes.
_MAX_ENTRIES = 4096
_MAX_NAME_LENGTH = 4096


class _Mapping(NamedTuple):
    """A part of the file that the loader puts at an address."""

    offset: int
    address: int
    size: int


class _File:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._size = stream.seek(0, os.SEEK_END)

    def read(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes."""
        self._stream.seek(min(offset, self._size))
        return self._stream.read(size)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        try:
            return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))
        except struct.error:
            raise Damaged("one of its tables lies outside the file") from None

    def name(self, offset: int) -> str:
        name, end, _ = self.read(offset, _MAX_NAME_LENGTH).partition(b"\0")
        if not end:
            raise Damaged("the name of a library that it needs has no end")
        return name.decode(errors="replace")


def linked_libraries(stream: BinaryIO) -> tuple[str, ...]:
    """Return an ELF file's NEEDED entries, or a PE file's imports without the delay-loaded ones. Raises Damaged."""
    file = _File(stream)
    return _elf_needed(file) if file.read(0, 4) == b"\x7fELF" else _pe_imports(file)


def _offset(address: int, mappings: Sequence[_Mapping]) -> int:
    for mapping in mappings:
        if 0 <= address - mapping.address < mapping.size:
            return mapping.offset + address - mapping.address
    raise Damaged("its list of needed libraries points outside the file")


def _elf_needed(file: _File) -> tuple[str, ...]:
    elf_class, byte_order = file.unpack("BB", 4)
    endian = "<" if byte_order == 1 else ">"
    if elf_class == 2:  # 64-bit
        header, segment, entry = "32xQ14xHH", "I4xQQ8xQ", "QQ"
    else:
        header, segment, entry = "28xI10xHH", "III4xI", "II"
    table, segment_size, count = file.unpack(endian + header, 0)
    segments = [file.unpack(endian + segment, table + segment_size * index) for index in range(count)]
    loaded = [_Mapping(*fields) for kind, *fields in segments if kind == _PT_LOAD]
    dynamic = next((_Mapping(*fields) for kind, *fields in segments if kind == _PT_DYNAMIC), None)
    if dynamic is None:
        return ()
    entry_size = struct.calcsize(endian + entry)
    names = []
    strings = None
    for index in range(min(dynamic.size // entry_size, _MAX_ENTRIES)):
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
    start = _offset(strings, loaded)
    return tuple(file.name(start + name) for name in names)


def _pe_imports(file: _File) -> tuple[str, ...]:
    (start,) = file.unpack("<I", 60)
    count, optional_size = file.unpack("<6xH12xH", start)
    optional = start + 24
    (magic,) = file.unpack("<H", optional)
    directories = 112 if magic == _PE32_PLUS else 96
    # The import table is the second of the data directories, which have eight bytes each.
    if optional_size < directories + 16:
        return ()
    (address,) = file.unpack("<I", optional + directories + 8)
    if not address:
        return ()
    sections = []
    for index in range(count):
        section_address, size, offset = file.unpack("<12xIII", optional + optional_size + 40 * index)
        sections.append(_Mapping(offset, section_address, size))
    table = _offset(address, sections)
    names: list[str] = []
    for index in range(_MAX_ENTRIES):
        (name,) = file.unpack("<12xI", table + 20 * index)
        if not name:
            return tuple(names)
        names.append(file.name(_offset(name, sections)))
    raise Damaged("its import table has no end")
