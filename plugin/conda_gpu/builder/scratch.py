"""Make temporary folders on the cache's disk, so that packages can be linked into them."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import leases
from ..conda_api import disk, settings
from ..errors import Cause, Refusal
from ..wheels.source_folders import SCRATCH


def leased(name: str) -> Path:
    """Return a path for a temporary file, which no other command removes while this one runs."""
    cache = settings.cache_dir()
    leases.take(cache, [name])
    (cache / SCRATCH).mkdir(parents=True, exist_ok=True)
    return cache / SCRATCH / name


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a new folder that only this user can enter, and delete it afterwards."""
    folder = leased(uuid.uuid4().hex[:8])
    try:
        folder.mkdir(0o700)
        yield folder
    except OSError as error:
        place = error.filename or folder
        raise Refusal(Cause.BUILD_FAILED, f"Cannot write or read {place}: {error.strerror or error}.") from None
    finally:
        disk.delete(folder)
