"""Find the environments that were planned for another driver than the one that this machine has now."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from .. import lockfile
from ..conda_api.known_prefixes import known_prefixes
from ..errors import Refusal
from ..inputs.text import read_text
from ..model import Lock, Machine
from . import lockfiles


def planned_for_another_driver(machine: Machine) -> Iterator[tuple[Path, Lock]]:
    """Yield each such environment with its lock. One whose lock cannot be read is left out."""
    version = machine.driver.version if machine.driver else None
    for prefix in known_prefixes():
        path = prefix / lockfile.LOCK_PATH
        try:
            # Parsing a lock is slow, and one that names this driver was planned for it.
            if not path.is_file() or f'"{version}"' in read_text(path, limit=lockfile.SIZE_LIMIT):
                continue
            lock = lockfiles.read(path)[0]
        except (Refusal, OSError):
            continue
        yield prefix, lock
