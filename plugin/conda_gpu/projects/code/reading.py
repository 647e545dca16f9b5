"""Gather what the scripts and notebooks of a project's folders use."""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...catalogue import python_names
from .scan import scan
from .walk import MAX_FILES, MAX_NAMES, Listing, list_code

MAX_SCRIPT_BYTES = 1 << 20
#: A notebook holds its pictures too.
MAX_NOTEBOOK_BYTES = 32 << 20
MAX_TOTAL_BYTES = 256 << 20
_SHOWN = 3
#: Cell magics whose cell is still Python.
_PYTHON_CELL = re.compile(r"\s*%%(time|timeit|capture|prun)\b|(?!\s*%%)")


@dataclass(frozen=True)
class Use:
    """A module, or a name in one, that some code cannot do without."""

    name: str
    #: Where it is first used, such as `train.py:2`.
    where: str
    #: How many of its leading parts must be modules. It is 0 for an attribute, such as `numpy.float`.
    modules: int = 0

    @property
    def top(self) -> str:
        return self.name.partition(".")[0]

    @property
    def module(self) -> str:
        return ".".join(self.name.split(".")[: self.modules])


@dataclass
class Code:
    #: What the code takes from outside the project, each name once. Files near the top come first.
    uses: list[Use] = field(default_factory=list)
    #: The names that an import might find inside the project, given a suitable `sys.path`.
    own_names: set[str] = field(default_factory=set)
    file_count: int = 0
    #: Warnings about what was not read.
    notes: list[str] = field(default_factory=list)

    def imports(self) -> list[Use]:
        """Return the imports of packages other than Python's own."""
        return [use for use in self.uses if use.modules and not python_names.is_standard(use.top)]

    def fingerprint(self) -> list[str]:
        """Return the names that are known to limit a release. Other changes to the code leave a lock as it is."""
        return sorted({row.name for use in self.uses if (row := python_names.row_of(use.name))})


def read_code(folders: Iterable[Path]) -> Code:
    code = Code()
    uses: dict[tuple[str, int], Use] = {}
    patched: set[str] = set()
    for folder in folders:
        listing = list_code(folder)
        code.own_names |= listing.names
        for path, label, source in _sources(folder, listing, code):
            result = scan(source, python_names.has_rows)
            patched |= result.patched
            for name, line, modules in result.found:
                if (name, modules) not in uses and not _is_own(name.partition(".")[0], path, folder, listing):
                    uses[name, modules] = Use(name, _where(label, source, line), modules)
    code.uses = [use for use in uses.values() if patched.isdisjoint(python_names.prefixes(use.name))]
    return code


def _sources(folder: Path, listing: Listing, code: Code) -> Iterator[tuple[Path, str, str]]:
    """Yield each file with its name and its source. Count them, and note those that cannot be read."""
    unread = []
    bytes_left = MAX_TOTAL_BYTES
    for path in listing.files:
        label = path.relative_to(folder).as_posix()
        is_notebook = path.suffix == ".ipynb"
        try:
            data = _read(path, min(MAX_NOTEBOOK_BYTES if is_notebook else MAX_SCRIPT_BYTES, bytes_left))
            bytes_left -= len(data)
            source = _notebook_source(data) if is_notebook else _decode(data)
        except (OSError, ValueError, RecursionError):
            unread.append(label)
            continue
        code.file_count += 1
        yield path, label, source
    if unread:
        more = f" and {len(unread) - _SHOWN} more" if len(unread) > _SHOWN else ""
        code.notes.append(
            f"Could not read the code in {', '.join(unread[:_SHOWN])}{more}. Each is damaged or past a limit: "
            f"{MAX_SCRIPT_BYTES >> 20} MiB for a script, {MAX_NOTEBOOK_BYTES >> 20} MiB for a notebook, "
            f"{MAX_TOTAL_BYTES >> 20} MiB in all."
        )
    if listing.is_cut:
        code.notes.append(
            f"Only the code nearest to the top of {folder} was read. "
            f"The limit is {MAX_FILES:,} Python files, among {MAX_NAMES:,} of any kind."
        )


def _read(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise ValueError("the file is too large")
    return path.read_bytes()


def _decode(data: bytes) -> str:
    """Decode source. Only its ASCII matters here, so no time is spent on guessing an encoding."""
    encoding = "utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    text = data.decode(encoding, errors="replace")
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def _notebook_source(data: bytes) -> str:
    """Join a notebook's Python cells. Each cell of any kind starts with a line that holds a form feed."""
    try:
        notebook = json.loads(_decode(data))
        cells = notebook.get("cells") or [cell for sheet in notebook.get("worksheets", []) for cell in sheet["cells"]]
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        texts = []
        for cell in cells:
            text = "".join(cell.get("source") or cell.get("input") or "")
            is_python = cell.get("cell_type") == "code" and language.lower().startswith("python")
            texts.append(text.replace("\f", "").replace("\r", "") if is_python and _PYTHON_CELL.match(text) else "")
    except (AttributeError, KeyError, TypeError):
        raise ValueError("the file is not a notebook") from None
    return "".join(f"\f\n{text}\n" for text in texts)


def _where(label: str, source: str, line: int) -> str:
    if not label.endswith(".ipynb"):
        return f"{label}:{line}"
    cell = source.split("\n", line)[:line].count("\f")
    return f"{label} (cell {cell})"


def _is_own(top: str, path: Path, root: Path, listing: Listing) -> bool:
    """Say whether a file's import finds one of the project's own modules."""
    folders = [folder for folder in path.parents if folder.is_relative_to(root)] if top in listing.names else []
    for folder in (*folders, root / "src"):
        modules = listing.modules.get(folder, ())
        # In a package, `import keras` does not mean the keras.py beside it. A script's own name is not meant either.
        if top in modules and (folder == root or "__init__" not in modules) and path != folder / f"{top}.py":
            return True
    return False
