"""Find out which entries of the cache an environment uses."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from conda.base.context import context

from ... import lockfile
from ...conda_api import cache_users
from ...wheels import unpacked
from .entries import Entry, children, measure


class Usage:
    """What the known environments hold, by their locks and by conda's records."""

    def __init__(self) -> None:
        self._users: dict[str, list[Path]] = {}
        for prefix in cache_users.prefixes():
            for key in _keys_of(prefix):
                self._users.setdefault(key, []).append(prefix)

    def environments(self, entry: Entry) -> list[Path]:
        """Return the known environments that hold the entry's package."""
        return [] if entry.kind == "leftover" else self._users.get(entry.key, [])

    def is_used(self, entry: Entry) -> bool:
        """Return whether any environment uses the entry. One that is not known shows by its links to the files."""
        if self.environments(entry):
            return True
        if entry.kind == "conda-package" and (context.allow_softlinks or context.always_softlink):
            return True  # A symbolic link leaves no trace in the cache, and breaks without its target.
        return entry.kind in ("wheel", "conda-package") and measure(entry.path).shared > 0


def _keys_of(prefix: Path) -> set[str]:
    keys = {record.stem for record in children(prefix / "conda-meta") if record.suffix == ".json"}
    # The lock is searched and not parsed. That is quicker, and works for a damaged lock or one of a later format.
    with suppress(OSError), (prefix / lockfile.LOCK_PATH).open("rb") as stream:
        for found in re.findall(rb"\b[0-9a-fA-F]{64}\b", stream.read(lockfile.SIZE_LIMIT)):
            sha256 = found.decode().lower()
            keys |= {sha256, unpacked.folder_name(sha256)}
    return keys
