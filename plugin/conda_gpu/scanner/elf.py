"""Reads which libraries an ELF file needs, and where it tells the loader to look for them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile


@dataclass(frozen=True)
class DynamicSection:
    needed: tuple[str, ...] = ()
    #: The RPATH folders are searched before LD_LIBRARY_PATH. The libraries that the file loads inherit them.
    rpath: tuple[Path, ...] = ()
    #: The RUNPATH folders are searched after LD_LIBRARY_PATH. A file that has any inherits no RPATH.
    runpath: tuple[Path, ...] = ()


@cache
def read_dynamic_section(path: Path) -> DynamicSection:
    """Read a file's dynamic section. The result is empty if the file is not ELF, or cannot be read."""
    try:
        with path.open("rb") as file:
            dynamic = (each for each in ELFFile(file).iter_segments() if isinstance(each, DynamicSegment))
            tags = [tag for segment in dynamic for tag in segment.iter_tags()]
    except (OSError, ELFError, ValueError, OverflowError):
        return DynamicSection()

    def folders(kind: str) -> tuple[Path, ...]:
        search_path = ":".join(getattr(tag, kind, "") for tag in tags)
        entries = filter(None, search_path.split(":"))
        origin = str(path.parent)
        return tuple(Path(entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)) for entry in entries)

    needed = tuple(tag.needed for tag in tags if hasattr(tag, "needed"))
    runpath = folders("runpath")
    if runpath:
        # The loader ignores the RPATH of a file that has a RUNPATH.
        return DynamicSection(needed, runpath=runpath)
    return DynamicSection(needed, rpath=folders("rpath"))
