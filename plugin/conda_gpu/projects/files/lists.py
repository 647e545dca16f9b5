"""Files with a package on each line: requirements.txt, and what `conda list` and `pip list` print."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from .entries import conda_entry, mark_exported
from .project import Place, Project
from .requirements import Include, read_line

_CONDA_HEADER = re.compile(r"^# (platform: \w+-\w+ *$|packages in environment at )", re.MULTILINE | re.IGNORECASE)
_PIP_HEADER = re.compile(r"^ *Package +Version\b.*\n[- ]+$", re.MULTILINE | re.IGNORECASE)
_ROW = re.compile(r"([\w.-]+)\s+(\d\S*)(?:\s+(\S+))?(?:\s+\S+)?")
#: What word processors and Chinese keyboards put in place of ASCII.
_TYPED = str.maketrans("\u3000＃＝＞＜，；‘’“”", " #=><,;''\"\"", "\u200b\ufeff\x1a")


def read_list(project: Project, path: Path, text: str, include: Include, constraints: bool) -> None:
    start = len(project.entries)
    of_conda = bool(_CONDA_HEADER.search(text))
    text, of_pip = _PIP_HEADER.subn("\n", text)
    for number, line in _lines(text):
        place, row = Place(path, number), _ROW.fullmatch(line)
        if row and of_conda:
            project.add(conda_entry("=".join(filter(None, row.groups())), place))
        else:
            read_line(project, f"{row[1]}=={row[2]}" if row and of_pip else line, place, include, constraints)
    mark_exported(project, start, path, known=of_conda or bool(of_pip))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and with continued lines joined. Each has the number of its first line."""
    parts: list[str] = []
    for number, raw in enumerate([*text.translate(_TYPED).split("\n"), ""], 1):
        line = re.split(r"(?:^|\s)#", raw, maxsplit=1)[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield number - len(parts) + 1, joined
            parts.clear()
