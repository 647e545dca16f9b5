"""Tells a file's form, and follows its includes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from ...catalogue.frameworks import framework_of
from ...errors import Alternative, Cause, Refusal, as_typed
from ...inputs.text import read_text
from .entries import marked
from .environments import read_environment
from .lists import read_list
from .project import SIZE_LIMIT, Entry, Place, Project
from .pyprojects import read_pyproject

MAX_FILES = 50


def read_project(paths: Iterable[Path | str]) -> Project:
    reader = _Reader()
    for path in paths:
        reader.read(Path(path))
    project = reader.project
    if project.unsupported:
        raise project.unsupported[0]
    seen = set()
    # The list grows, since one local project may bring another.
    for entry in project.entries:
        if entry.kind == "source" and "://" not in entry.text and entry.text not in seen:
            seen.add(entry.text)
            _take_over(project, entry)
    return project


def _take_over(project: Project, folder: Entry) -> None:
    """Add those dependencies of a local project that pip would get wrong, unless the files name them already.

    pip would not fit a framework, and would look on the index for what the project takes from elsewhere.
    """
    reader = _Reader()
    try:
        reader.read(Path(folder.text, "pyproject.toml"))
    except Refusal:
        return
    inner = reader.project
    named = {framework_of(entry.name) or entry.name for entry in project.entries if entry.kind != "constraint"}
    for entry in inner.entries:
        if entry.kind not in ("pip", "source") or (framework_of(entry.name) or entry.name) in named:
            continue
        ties = [tie for tie in inner.ties if fnmatchcase(entry.name, tie.pattern)]
        elsewhere = entry.kind == "source" or entry.address or ties or _has_rule(project, entry.name)
        if framework_of(entry.name) or elsewhere:
            project.add(marked(entry, folder.marker))
            project.ties += [tie._replace(pattern=entry.name) for tie in ties]


def _has_rule(project: Project, name: str) -> bool:
    """Say whether the files have a rule on a package's index that pip could not follow."""
    ordered = any(index.option in ("first-choice index", "fallback index") for index in project.indexes)
    return ordered or any(fnmatchcase(name, tie.pattern) for tie in project.ties)


class _Reader:
    def __init__(self) -> None:
        self.project = Project()
        self._open: dict[str, Path] = {}
        #: The entries of each file that has been read, as requirements or as constraints.
        self._seen: dict[tuple[str, bool], list[Entry]] = {}

    def read(self, path: Path, named_at: Place | None = None, constraints: bool = False) -> None:
        try:
            text = read_text(path, limit=SIZE_LIMIT)
            if not (named_at or text.strip()):
                raise Refusal(Cause.BAD_INPUT, f"{path} is empty.")
            real = os.path.realpath(path)
            if real in self._open:
                circle = " -> ".join(each.name for each in (*self._open.values(), path))
                raise Refusal(Cause.BAD_INPUT, f"The files include each other in a circle: {circle}.")
            if (real, constraints) in self._seen:
                # A selector may have held them to some platforms the first time.
                present = set(self.project.entries)
                for entry in self._seen[real, constraints]:
                    if entry not in present:
                        self.project.add(entry)
                return
            if len(self._seen) >= MAX_FILES:
                raise Refusal(Cause.BAD_INPUT, f"The limit is {MAX_FILES} files, with those that are included.")
        except Refusal as refusal:
            raise (named_at.wrong(refusal.message) if named_at else refusal) from None
        self._seen[real, constraints] = []
        start = len(self.project.entries)
        self._open[real] = path
        try:
            # Text that is copied from a web page brings its fences and its hard spaces along.
            self._parse(path, re.sub(r"(?m)^```\w*$", "", text.replace("\u00a0", " ")), constraints)
            self._seen[real, constraints] = self.project.entries[start:]
        finally:
            del self._open[real]

    def _parse(self, path: Path, text: str, constraints: bool) -> None:
        def has(pattern: str) -> bool:
            return bool(re.search(pattern, text, re.MULTILINE | re.IGNORECASE))

        suffix = path.suffix.lower()
        if has(r"^@EXPLICIT\b") or (has(r"^package:") and has(r"^metadata:")):
            install = Alternative(f"Install it with: conda gpu-create -n NAME --lockfile {as_typed([str(path)])}")
            raise Refusal(Cause.BAD_INPUT, f"{path} is a lock, and not a project file.", [install])
        if suffix in (".py", ".cfg", ".ipynb", ".lock") and not has(r"^[\w.-]+=="):
            forms = "Give an environment.yml, a requirements.txt or a pyproject.toml"
            raise Refusal(Cause.BAD_INPUT, f"{path} is not read. {forms}; a line `-e .` there installs the project.")
        if suffix in (".yml", ".yaml") or has(r"^[ {]*\"?dependencies\"? *:"):
            read_environment(self.project, path, text, self.read)
        elif suffix == ".toml" or has(r"^[ \t]*\[(project|tool\.|packages|workspace\])"):
            read_pyproject(self.project, path, text, self.read)
        else:
            read_list(self.project, path, text, self.read, constraints)
