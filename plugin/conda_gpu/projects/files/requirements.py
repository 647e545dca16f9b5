"""Add one line of pip's requirements format to a project."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ...errors import Refusal
from ...inputs.requirements import ParsedLine, parse_line
from .entries import conda_entry, find_path, pip_entry
from .indexes import add_index
from .project import Entry, Index, IndexOption, Place, Project

#: Reads another file into the project. It takes the path, the line that names it, and whether it holds constraints.
Include = Callable[[Path, Place, bool], None]

#: A spec that only conda reads: it has a single `=`, or a channel.
_CONDA_SPEC = re.compile(r"([\w/.-]+::)?[\w.-]+\s*=\s*[\w.*!+]+(=\S+)?|[\w/.-]+::.+")


def read_line(project: Project, line: str, place: Place, include: Include, constraints: bool = False) -> None:
    """Add a line's options, included files and requirements. `constraints` says that it is in a constraints file."""
    try:
        parsed = parse_line(line)
    except ValueError as error:
        raise place.wrong(f"{error}.") from None
    if parsed.unknown_options:
        raise place.wrong(f"{parsed.unknown_options[0]} is not an option of a requirements file.")
    project.notes += [f"{place}: {name} is not followed." for name in parsed.unsupported_options]
    project.add_wheels_only(parsed.only_binary)
    _add_indexes(project, parsed, place)
    for name in parsed.requirement_files:
        include(_included_path(name, place), place, constraints)
    for name in parsed.constraint_files:
        include(_included_path(name, place), place, True)
    for entry in _entries(parsed, place):
        if constraints:
            _add_constraint(project, entry)
        else:
            project.add(entry)


def _add_indexes(project: Project, parsed: ParsedLine, place: Place) -> None:
    options: dict[IndexOption, list[str]] = {
        "--index-url": parsed.index_urls,
        "--extra-index-url": parsed.extra_index_urls,
        "--find-links": parsed.find_links,
        "--trusted-host": parsed.trusted_hosts,
    }
    for option, values in options.items():
        for value in values:
            add_index(project, Index(option, value, place))
    if parsed.no_index:
        add_index(project, Index("--no-index", "", place))


def _included_path(name: str, place: Place) -> Path:
    if re.match("https?://", name):
        raise place.wrong(f"only local files are included. Download {name}, and name the copy.")
    return find_path(name, place)


def _entries(parsed: ParsedLine, place: Place) -> list[Entry]:
    hashes = tuple(sorted(_sha256(text, place) for text in parsed.hashes))
    entries = [_entry(text, place, editable=False) for text in parsed.requirements]
    entries += [_entry(text, place, editable=True) for text in parsed.editables]
    if not all("=" in setting for setting in parsed.config_settings):
        raise place.wrong("--config-settings needs KEY=VALUE.")
    settings = tuple(parsed.config_settings)
    return [replace(entry, hashes=hashes or entry.hashes, settings=settings) for entry in entries]


def _entry(text: str, place: Place, *, editable: bool) -> Entry:
    try:
        return pip_entry(text, place, editable=editable)
    except Refusal:
        # People name lists of conda specs requirements.txt too.
        if _CONDA_SPEC.fullmatch(text):
            return conda_entry(text, place)
        raise


def _add_constraint(project: Project, entry: Entry) -> None:
    rule = "a constraint is a name and a range of versions."
    if entry.kind == "pip":
        project.add(replace(entry, kind="constraint"))
    elif entry.name:
        raise entry.place.wrong(f"{rule} Ask for {entry.name} in a requirements file.")
    else:
        project.notes.append(f"{entry.place} is left out: {rule}")


def _sha256(text: str, place: Place) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", text.lower()):
        raise place.wrong("--hash needs sha256: and 64 hexadecimal digits.")
    return text.lower().removeprefix("sha256:")
