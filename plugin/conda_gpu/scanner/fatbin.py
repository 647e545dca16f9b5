"""Parses fatbins. A fatbin holds the GPU code of one source file, compiled once for each architecture.

NVIDIA does not document the format. All numbers are little endian.

    header   u32 magic, u16 version (1), u16 size of this header (16), u64 size of all entries
    entry    u16 kind at 0, u32 size of its header at 4, u64 size of its payload at 8, u16 minor and major version
             at 24 and 26 (for PTX, the ISA version), u32 architecture at 28, u64 flags at 40
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from ..catalogue.library_code import Arch, Targets
from .window import Damaged, Window

MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)

_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
# The kinds of entry. SASS is machine code.
_PTX = 1
_SASS = 2
# The flags of targets such as sm_90a and sm_100f.
_EXACT_CHIP = 0x100000
_FAMILY = 0x200000


class _Entry(NamedTuple):
    kind: int
    header_size: int
    payload_size: int
    minor: int
    major: int
    number: int
    flags: int

    @property
    def arch(self) -> Arch:
        if self.flags & _EXACT_CHIP:
            return Arch(self.number, "a")
        if self.flags & _FAMILY:
            return Arch(self.number, "f")
        return Arch(self.number)


def read_fatbin(window: Window) -> Targets | None:
    """Read the fatbin whose magic is at the window's position, and move the window past it.

    Code that writes or checks fatbins contains the magic too. So if no valid entry follows the magic, return None and
    leave the window where it is.
    """
    start = window.position
    head = window.peek(_HEADER.size + _ENTRY.size)
    if len(head) < _HEADER.size + _ENTRY.size:
        return None
    (remaining,) = _HEADER.unpack_from(head)
    if not _parse_entry(head[_HEADER.size :], remaining):
        return None
    if start + _HEADER.size + remaining > window.size:
        raise Damaged(f"the GPU code at byte {start} runs past the end of the file")
    window.skip(_HEADER.size)
    sass = set()
    ptx = set()
    isa = (0, 0)
    while remaining:
        entry = _parse_entry(window.peek(_ENTRY.size), remaining)
        if not entry:
            raise Damaged(f"the GPU code at byte {start} breaks off at byte {window.position}")
        # A driver cannot run the other kinds, such as input for link-time optimisation.
        if entry.kind == _SASS:
            sass.add(entry.arch)
        elif entry.kind == _PTX:
            ptx.add(entry.arch)
            isa = max(isa, (entry.major, entry.minor))
        window.skip(entry.header_size + entry.payload_size)
        remaining -= entry.header_size + entry.payload_size
    return Targets(tuple(sorted(sass)), tuple(sorted(ptx)), isa if ptx else None)


def _parse_entry(data: bytes, room: int) -> _Entry | None:
    """Parse an entry's header. Return None if it is implausible, or if the entry is longer than `room` bytes."""
    if len(data) < _ENTRY.size:
        return None
    entry = _Entry._make(_ENTRY.unpack(data))
    plausible = 0 < entry.kind < 256 and _ENTRY.size <= entry.header_size <= 2**20 and entry.number < 1000
    return entry if plausible and entry.header_size + entry.payload_size <= room else None
