"""Turns a scan into a row of the measured catalogue, and writes it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from conda.models.version import VersionOrder

from conda_gpu.catalogue import measured
from conda_gpu.catalogue.library_code import LibraryCode
from conda_gpu.catalogue.measured import Measurement

# No framework uses these libraries for its own work, and they would be most of the catalogue's size.
_LEFT_OUT = re.compile(r"/(contrib|test|examples|include|stubs)/|(^|/)(lib)?(npp|nvgraph|nvjpeg|cusolverMg|[ac]*uinj)")


def libraries_to_record(libraries: Iterable[LibraryCode]) -> tuple[LibraryCode, ...]:
    """Return the libraries that belong in a row. Each is named by its file name, or by its path if two share one."""
    kept = [library for library in libraries if library.fatbins and not _LEFT_OUT.search(library.name)]
    uses = Counter(library.filename for library in kept)
    named = (LibraryCode(each.filename if uses[each.filename] == 1 else each.name, each.fatbins) for each in kept)
    return tuple(sorted(named, key=lambda library: library.name))


def write(name: str, row: Measurement, folder: Path) -> Path:
    """Add the row to its package's file, replacing any row for the same file. Return the file's path."""
    path = measured.path_for(name, folder)
    rows = {(each.filename, each.platform): each for each in (*measured.read(path), row)}.values()
    ordered = sorted(rows, key=lambda each: (VersionOrder(each.version), each.platform, each.filename))
    # Write one row a line, so that a new measurement is one line of a diff.
    lines = ",\n".join(json.dumps(each.to_row(), separators=(",", ":")) for each in ordered)
    folder.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(f"[\n{lines}\n]\n", encoding="utf-8", newline="\n")
    draft.replace(path)
    return path
