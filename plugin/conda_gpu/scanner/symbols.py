"""Reads the symbols that an ELF or PE file takes from other libraries or offers to them, and its constant strings."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterator
from typing import BinaryIO, NamedTuple

from .tables import PE_EXPORTS, File, PeHeaders
from .window import Damaged

_SHT_DYNSYM = 11
_STB_WEAK = 2
#: The sections in which compilers put string constants.
_CONSTANTS = (b".rodata", b".rdata")
#: The limits are far above TensorFlow's largest library. They bound the time and memory that a damaged file takes.
_MAX_SYMBOLS = 1_000_000
_MAX_STRINGS_SIZE = 2**27
_MAX_SYMBOL_LENGTH = 2**14
#: A DLL can export no more than this.
_MAX_PE_SYMBOLS = 2**16
_CHUNK = 2**20


class _Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int
    link: int


def imported_symbols(stream: BinaryIO, wanted: Callable[[str, str | None], bool]) -> set[str]:
    """Return the symbols that the loader must find. Raises Damaged.

    `wanted` chooses among them. It gets a symbol, and in a PE file the DLL that must have it.
    """
    file = File(stream)
    if file.is_elf:
        return {name for name in _elf_symbols(file, defined=False) if wanted(name, None)}
    return {name for name, library in _pe_imports(file) if wanted(name, library)}


def exported_among(stream: BinaryIO, symbols: Collection[str]) -> set[str]:
    """Return those of some symbols that a file offers. Raises Damaged."""
    file = File(stream)
    offered = _elf_symbols(file, defined=True) if file.is_elf else _pe_exports(file)
    return {name for name in offered if name in symbols}


def constants_among(stream: BinaryIO, texts: Collection[bytes]) -> set[bytes]:
    """Return those of some texts that are part of a file's string constants. Raises Damaged."""
    file = File(stream)
    overlap = max(map(len, texts))
    found: set[bytes] = set()
    offset, size = _constants(file)
    for start in range(0, size, _CHUNK):
        chunk = file.read(offset + start, min(_CHUNK + overlap, size - start))
        if not chunk:
            break
        found.update(text for text in texts if text in chunk)
    return found


def _constants(file: File) -> tuple[int, int]:
    """Return the offset and the size of the section of constants."""
    if not file.is_elf:
        extents = [extent for name, extent in PeHeaders(file).sections if name in _CONSTANTS]
        return (extents[0].offset, extents[0].size) if extents else (0, 0)
    sections, names = _elf_sections(file)
    for section in sections:
        if names and file.read(names.offset + section.name, 16).partition(b"\0")[0] in _CONSTANTS:
            return section.offset, section.size
    return 0, 0


def _elf_sections(file: File) -> tuple[list[_Section], _Section | None]:
    """Return the sections, and the one that holds their names. Every platform of ours is 64-bit little-endian."""
    if file.unpack("BB", 4) != (2, 1):
        return [], None
    table, entry_size, count, names = file.unpack("<40xQ10xHHH", 0)
    sections = [_Section(*file.unpack("<II16xQQI", table + entry_size * index)) for index in range(count)]
    return sections, sections[names] if names < count else None


def _elf_symbols(file: File, *, defined: bool) -> Iterator[str]:
    """Yield the dynamic symbols that are defined, or else those that are undefined and not weak."""
    sections, _ = _elf_sections(file)
    table = next((section for section in sections if section.kind == _SHT_DYNSYM), None)
    if table is None:
        return
    entry = struct.Struct("<IBxH16x")
    if table.link >= len(sections):
        raise Damaged("its symbol table has no strings")
    if table.size > _MAX_SYMBOLS * entry.size or sections[table.link].size > _MAX_STRINGS_SIZE:
        raise Damaged("its symbol table is larger than any linker writes")
    strings = file.read(sections[table.link].offset, sections[table.link].size)
    entries = file.read(table.offset, table.size)
    for start, info, section in entry.iter_unpack(entries[: len(entries) - len(entries) % entry.size]):
        is_wanted = section != 0 if defined else section == 0 and info >> 4 != _STB_WEAK
        if start and is_wanted:
            end = strings.find(b"\0", start, start + _MAX_SYMBOL_LENGTH)
            yield strings[start : max(end, start)].decode(errors="replace")


def _pe_imports(file: File) -> Iterator[tuple[str, str]]:
    """Yield each symbol that is imported by name, with its DLL."""
    headers = PeHeaders(file)
    layout = struct.Struct("<Q" if headers.is_64_bit else "<I")
    by_ordinal = 1 << (8 * layout.size - 1)
    count = 0
    for library, address in headers.imports():
        offset = headers.offset_of(address)
        while entry := file.unpack(layout.format, offset)[0]:
            count += 1
            if count > _MAX_PE_SYMBOLS:
                raise Damaged("its import table has no end")
            if not entry & by_ordinal:
                yield file.name(headers.offset_of(entry) + 2), library  # Two bytes of a hint come first.
            offset += layout.size


def _pe_exports(file: File) -> Iterator[str]:
    headers = PeHeaders(file)
    table = headers.directory(PE_EXPORTS)
    if table is None:
        return
    count, names = file.unpack("<24xI4xI", table)
    if count > _MAX_PE_SYMBOLS:
        raise Damaged("its export table is larger than any linker writes")
    if count:
        for address in file.unpack(f"<{count}I", headers.offset_of(names)):
            yield file.name(headers.offset_of(address))
