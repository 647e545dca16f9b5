"""Scans that are kept between runs, since reading a framework and its CUDA takes seconds."""

from __future__ import annotations

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path

from .. import __version__
from ..catalogue.library_code import LibraryCode, Targets
from ..errors import Refusal
from .sources import scan_files

_SAMPLES, _SAMPLE_SIZE = 32, 1 << 14


def scan_remembered(path: Path, folder: Path | None) -> LibraryCode | None:
    """None for a file that is no library, or has nothing of CUDA's. `folder` holds the results."""
    try:
        library = _through(folder / f"{_fingerprint(path)}.json", path) if folder else _scan(path)
    except (OSError, Refusal):
        return None
    return library if library.fatbins or library.needs else None


def _scan(path: Path) -> LibraryCode:
    return next(iter(scan_files([path])), LibraryCode(str(path), ()))


def _through(entry: Path, path: Path) -> LibraryCode:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        fatbins, needs = json.loads(entry.read_bytes())
        return LibraryCode.of(str(path), {Targets.parse(text): int(count) for text, count in fatbins.items()}, needs)
    library = _scan(path)
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        draft = entry.with_suffix(f".{threading.get_native_id()}")
        draft.write_text(json.dumps([{str(targets): n for targets, n in library.fatbins}, library.needs]))
        draft.replace(entry)
    return library


def _fingerprint(path: Path) -> str:
    """Of the size and of samples throughout, so that a copy in another environment has the same."""
    size = path.stat().st_size
    digest = hashlib.sha256(f"{__version__} {path.name} {size}".encode(errors="replace"))
    with path.open("rb", buffering=0) as file:
        for offset in (*range(0, size, max(size // _SAMPLES, _SAMPLE_SIZE)), max(size - _SAMPLE_SIZE, 0)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_SIZE))
    return digest.hexdigest()
