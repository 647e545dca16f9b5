"""Scans that are kept between runs, since reading a framework and its CUDA takes seconds."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from .. import __version__
from ..catalogue.library_code import LibraryCode, Targets
from ..errors import Refusal
from ..storage import Cache
from .sources import scan_files

_SAMPLES, _SAMPLE_SIZE = 32, 1 << 14


def scan_remembered(path: Path, cache: Cache | None) -> LibraryCode | None:
    """None for a file that is no library, or has nothing of CUDA's."""
    try:
        key = _fingerprint(path)
        if stored := cache and cache.read(key):
            fatbins, needs = json.loads(stored)
            library = LibraryCode.of(str(path), {Targets.parse(text): n for text, n in fatbins.items()}, needs)
        else:
            library = next(iter(scan_files([path])), LibraryCode(str(path), ()))
            if cache:
                cache.write(key, json.dumps([{str(each): n for each, n in library.fatbins}, library.needs]).encode())
    except (OSError, Refusal):
        return None
    return library if library.fatbins or library.needs else None


def _fingerprint(path: Path) -> str:
    """Of the size and of samples throughout, so that a copy in another environment has the same."""
    size = path.stat().st_size
    digest = hashlib.sha256(f"{__version__} {path.name} {size}".encode(errors="replace"))
    with path.open("rb", buffering=0) as file:
        for offset in (*range(0, size, max(size // _SAMPLES, _SAMPLE_SIZE)), max(size - _SAMPLE_SIZE, 0)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_SIZE))
    return digest.hexdigest()
