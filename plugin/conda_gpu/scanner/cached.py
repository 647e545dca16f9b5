"""Caches the scans of libraries between runs, because reading a framework and its CUDA takes seconds."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from .. import __version__
from ..catalogue.library_code import LibraryCode, Targets
from ..errors import Refusal
from ..storage import Cache
from .sources import is_library, scan_member

_SAMPLES = 32
_SAMPLE_SIZE = 1 << 14


def scan_cached(path: Path, cache: Cache | None, name: str | None = None) -> LibraryCode | None:
    """Scan one file, using the cache. Return None if it is not a readable library, or does not use CUDA.

    `name` is the library's file name, where the file has another.
    """
    name = name or path.name
    try:
        key = _fingerprint(path, name)
        stored = cache.read(key) if cache else None
        if stored:
            fatbins, needs = json.loads(stored)
            library = LibraryCode.of(str(path), {Targets.parse(text): n for text, n in fatbins.items()}, needs)
        else:
            scanned = scan_member(path, str(path)) if is_library(name) else None
            library = scanned or LibraryCode(str(path), ())
            if cache:
                cache.write(key, json.dumps([{str(each): n for each, n in library.fatbins}, library.needs]).encode())
    except (OSError, Refusal):
        return None
    return library if library.fatbins or library.needs else None


def is_cached(path: Path, name: str, cache: Cache) -> bool:
    return cache.read(_fingerprint(path, name)) is not None


def _fingerprint(path: Path, name: str) -> str:
    """Hash the file's name, its size and samples of its contents. A copy in another environment hashes the same."""
    size = path.stat().st_size
    digest = hashlib.sha256(f"{__version__} {name} {size}".encode(errors="replace"))
    step = max(size // _SAMPLES, _SAMPLE_SIZE)
    last_sample = max(size - _SAMPLE_SIZE, 0)
    with path.open("rb", buffering=0) as file:
        for offset in (*range(0, size, step), last_sample):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_SIZE))
    return digest.hexdigest()
