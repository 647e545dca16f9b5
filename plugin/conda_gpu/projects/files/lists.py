"""Read files with a package on each line: requirements.txt, and what `conda list` and `pip list` print."""

from __future__ import annotations

import re
from pathlib import Path

from ...inputs.requirements import logical_lines
from .entries import conda_entry
from .exported import mark_exported
from .project import Place, Project
from .requirements import Include, read_line

_CONDA_HEADER = re.compile(r"^# (platform: \w+-\w+ *$|packages in environment at )", re.MULTILINE | re.IGNORECASE)
_PIP_HEADER = re.compile(r"^ *Package +Version\b.*\n[- ]+$", re.MULTILINE | re.IGNORECASE)
#: A row of either table: the name and the version, and for conda the build and the channel.
_ROW = re.compile(r"([\w.-]+)\s+(\d\S*)(?:\s+(\S+))?(?:\s+\S+)?")


def read_list(project: Project, path: Path, text: str, include: Include, constraints: bool) -> None:
    start = len(project.entries)
    is_conda_list = bool(_CONDA_HEADER.search(text))
    is_pip_list = bool(_PIP_HEADER.search(text))
    for number, line in logical_lines(_PIP_HEADER.sub("\n", text)):
        place = Place(path, number)
        row = _ROW.fullmatch(line)
        if row and is_conda_list:
            project.add(conda_entry("=".join(filter(None, row.groups())), place))
        elif row and is_pip_list:
            read_line(project, f"{row[1]}=={row[2]}", place, include, constraints)
        else:
            read_line(project, line, place, include, constraints)
    mark_exported(project, start, path, known=is_conda_list or is_pip_list)
