"""Facts that are read from library files. This needs no GPU and runs none of their code."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..catalogue.scanned_code import ScannedCode
from ..conda_api import settings
from ..model import GpuFacts
from ..scanner import LibraryCode, exempt
from ..scanner.cached import scan_cached
from ..storage import Cache

_THREADS = 4


def scans_folder() -> Path | None:
    cache = settings.cache_dir_if_any()
    return cache / "scans-v1" if cache else None


def scan_libraries(files: Sequence[Path]) -> list[LibraryCode]:
    """Scan the files, and return the libraries that a card must be able to run.

    A file that is no library is left out. The self-test finds out whether it was needed.
    """
    folder = scans_folder()
    cache = Cache(folder) if folder else None
    # Half of the time goes in waiting for the disk.
    with ThreadPoolExecutor(_THREADS) as pool:
        found = pool.map(partial(scan_cached, cache=cache), dict.fromkeys(path.resolve() for path in files))
        return [library for library in found if library and not exempt(library)]


def library_facts(libraries: Sequence[LibraryCode], *, is_runtime: bool = False) -> list[GpuFacts]:
    """Return the facts of each library that holds GPU code. `is_runtime` says that they are NVIDIA's own."""
    return [
        GpuFacts(library.filename, "binary", (ScannedCode(library),), ptx_is_optional=is_runtime)
        for library in libraries
        if library.fatbins
    ]
