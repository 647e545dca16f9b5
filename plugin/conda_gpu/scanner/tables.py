"""Reads single tables of an ELF or PE file, without loading the rest of it."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

from .window import Damaged

#: The positions of the export and import tables among a PE file's data directories.
PE_EXPORTS = 0
PE_IMPORTS = 1
#: No real file has more libraries or dynamic entries. The limit bounds the time that a damaged one takes.
MAX_ENTRIES = 4096
_PE32_PLUS = 0x20B
_MAX_NAME_LENGTH = 4096


class Extent(NamedTuple):
    """A part of the file that the loader puts at an address."""

    offset: int
    address: int
    size: int


class File:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._size = stream.seek(0, os.SEEK_END)

    @property
    def is_elf(self) -> bool:
        return self.read(0, 4) == b"\x7fELF"

    def read(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes."""
        offset = min(offset, self._size)
        self._stream.seek(offset)
        return self._stream.read(min(size, self._size - offset))

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        try:
            return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))
        except struct.error:
            raise Damaged("one of its tables lies outside the file") from None

    def name(self, offset: int) -> str:
        name, end, _ = self.read(offset, _MAX_NAME_LENGTH).partition(b"\0")
        if not end:
            raise Damaged("a name in one of its tables has no end")
        return name.decode(errors="replace")


def offset_of(address: int, extents: Sequence[Extent]) -> int:
    for extent in extents:
        if 0 <= address - extent.address < extent.size:
            return extent.offset + address - extent.address
    raise Damaged("one of its tables points outside the file")


class PeHeaders:
    def __init__(self, file: File) -> None:
        self._file = file
        (start,) = file.unpack("<I", 60)
        count, self._optional_size = file.unpack("<6xH12xH", start)
        self._optional = start + 24
        self.is_64_bit = file.unpack("<H", self._optional) == (_PE32_PLUS,)
        self.sections: list[tuple[bytes, Extent]] = []
        for index in range(count):
            name, address, size, offset = file.unpack("<8s4xIII", self._optional + self._optional_size + 40 * index)
            self.sections.append((name.rstrip(b"\0"), Extent(offset, address, size)))
        self._extents = [extent for _, extent in self.sections]

    def offset_of(self, address: int) -> int:
        return offset_of(address, self._extents)

    def directory(self, number: int) -> int | None:
        """Return the offset of a table, or None if the file does not have it."""
        entry = (112 if self.is_64_bit else 96) + 8 * number
        if self._optional_size < entry + 8:
            return None
        (address,) = self._file.unpack("<I", self._optional + entry)
        return self.offset_of(address) if address else None

    def imports(self) -> list[tuple[str, int]]:
        """Return each DLL that is not delay-loaded, with the address of the list of what is taken from it."""
        table = self.directory(PE_IMPORTS)
        if table is None:
            return []
        found: list[tuple[str, int]] = []
        for index in range(MAX_ENTRIES):
            lookups, name, addresses = self._file.unpack("<I8xII", table + 20 * index)
            if not name:
                return found
            found.append((self._file.name(self.offset_of(name)), lookups or addresses))
        raise Damaged("its import table has no end")
