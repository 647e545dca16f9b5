"""The fatbin: the container in which a compiler puts one source file's GPU code, once for each architecture.

NVIDIA does not document it. All numbers are little endian.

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
_PTX, _SASS = 1, 2
_EXACT_CHIP, _FAMILY = 0x100000, 0x200000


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
        return Arch(self.number, "a" if self.flags & _EXACT_CHIP else "f" if self.flags & _FAMILY else "")


def read_fatbin(window: Window) -> Targets | None:
    """Read and pass the fatbin whose magic the window is at. None, with the window unmoved, if there is none.

    Code that writes or checks fatbins holds the magic too, so it takes a sound first entry to make one.
    """
    start = window.position
    head = window.peek(_HEADER.size + _ENTRY.size)
    if len(head) < _HEADER.size + _ENTRY.size:
        return None
    (left,) = _HEADER.unpack_from(head)
    if not _entry(head[_HEADER.size :], left):
        return None
    if start + _HEADER.size + left > window.size:
        raise Damaged(f"the GPU code at byte {start} runs past the end of the file")
    window.skip(_HEADER.size)
    sass, ptx, isa = set(), set(), (0, 0)
    while left:
        if not (entry := _entry(window.peek(_ENTRY.size), left)):
            raise Damaged(f"the GPU code at byte {start} breaks off at byte {window.position}")
        # Other kinds, such as input for link-time optimisation, are nothing that a driver can run.
        if entry.kind == _SASS:
            sass.add(entry.arch)
        elif entry.kind == _PTX:
            ptx.add(entry.arch)
            isa = max(isa, (entry.major, entry.minor))
        window.skip(entry.header_size + entry.payload_size)
        left -= entry.header_size + entry.payload_size
    return Targets(tuple(sorted(sass)), tuple(sorted(ptx)), isa if ptx else None)


def _entry(data: bytes, room: int) -> _Entry | None:
    if len(data) < _ENTRY.size:
        return None
    entry = _Entry._make(_ENTRY.unpack(data))
    sound = 0 < entry.kind < 256 and _ENTRY.size <= entry.header_size <= 2**20 and entry.number < 1000
    return entry if sound and entry.header_size + entry.payload_size <= room else None
