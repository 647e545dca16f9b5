"""Detect a file that a tool exported from a whole environment, as `pip freeze` and `conda env export` do."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from conda.models.match_spec import MatchSpec

from ...catalogue import exports
from .project import Entry, Project

#: An export pins nearly all of its packages, and has at least this many that few people ask for by name.
_MIN_INDIRECT_PACKAGES = 3


def mark_exported(project: Project, start: int, file: Path, *, known: bool = False) -> None:
    """Mark a file's entries, from index `start` on, if the file is an export. `known` says that its header shows so."""
    own = [entry for entry in project.entries[start:] if entry.place.file == file and entry.kind in ("conda", "pip")]
    if known or _is_export(own):
        project.entries[start:] = [
            replace(entry, exported=True) if entry.place.file == file else entry for entry in project.entries[start:]
        ]


def _is_export(entries: Sequence[Entry]) -> bool:
    # An entry is already marked if it names a folder in which conda built a package.
    if any(entry.exported for entry in entries):
        return True
    specs = [MatchSpec(entry.text) for entry in entries if entry.kind == "conda" and not entry.archive]
    with_build_string = sum(bool(spec.get_exact_value("build")) for spec in specs)
    if with_build_string > max(2, len(specs) / 2):
        return True
    pinned = sum(bool(re.search(r"[\w\]]==?\d", entry.text)) for entry in entries)
    indirect = sum(exports.is_kind("indirect", entry.name) for entry in entries)
    return pinned >= 0.9 * len(entries) and indirect >= _MIN_INDIRECT_PACKAGES
