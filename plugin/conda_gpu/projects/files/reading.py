"""Detect each project file's format, read it, and follow its includes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from ...catalogue.frameworks import Framework, framework_of
from ...errors import Alternative, Cause, Refusal, as_typed
from ...inputs.text import read_text
from ..code import read_code
from .entries import with_markers
from .environments import read_environment
from .folders import choose_files
from .lists import read_list
from .project import SIZE_LIMIT, Entry, Place, Project
from .pyprojects import read_pyproject
from .setups import read_setup

MAX_FILES = 50


def read_project(paths: Iterable[Path | str], extras: Iterable[str] = (), groups: Iterable[str] = ()) -> Project:
    """Read files and folders into one project. Refuse a file that is malformed or that cannot be followed."""
    reader = _Reader()
    project = reader.project
    project.extras.wanted, project.groups.wanted = tuple(extras), tuple(groups)
    named = list(map(Path, paths))
    folders = list(filter(os.path.isdir, named))
    files = [path for path in named if path not in folders]
    for path in named:
        if path in files:
            reader.read(path)
        elif not any(file.resolve().is_relative_to(path.resolve()) for file in files):
            reader.read_folder(path)
    if project.unsupported:
        raise project.unsupported[0]
    project.extras.check()
    project.groups.check()
    if folders:
        project.code = read_code(folders)
    seen = set()
    # The list grows, since one local project may bring another.
    for entry in project.entries:
        if entry.kind == "source" and "://" not in entry.text and entry.text not in seen:
            seen.add(entry.text)
            _add_local_dependencies(project, entry)
    return project


def _add_local_dependencies(project: Project, folder: Entry) -> None:
    """Add those dependencies of a local project that pip would get wrong, unless the files name them already.

    pip would not choose a framework's build for the GPU. It would also look on the index for a package that the
    project takes from elsewhere.
    """
    reader = _Reader()
    try:
        reader.read(Path(folder.text, "pyproject.toml"))
    except Refusal:
        return
    inner = reader.project
    named = {_framework_or_name(entry) for entry in project.entries if entry.kind != "constraint"}
    for entry in inner.entries:
        if entry.kind not in ("pip", "source") or _framework_or_name(entry) in named:
            continue
        ties = [tie for tie in inner.ties if fnmatchcase(entry.name, tie.pattern)]
        if framework_of(entry.name) or ties or _comes_from_elsewhere(project, entry):
            project.add(with_markers(entry, folder.marker))
            project.ties += [tie._replace(pattern=entry.name) for tie in ties]


def _framework_or_name(entry: Entry) -> Framework | str:
    """Return a key that is equal for two names of one framework, such as torch and pytorch."""
    return framework_of(entry.name) or entry.name


def _comes_from_elsewhere(project: Project, entry: Entry) -> bool:
    """Return whether a package has its own address, or the project has a rule on its index that pip cannot follow."""
    if entry.kind == "source" or entry.address:
        return True
    has_ordered_indexes = any(index.option in ("first-choice index", "fallback index") for index in project.indexes)
    return has_ordered_indexes or any(fnmatchcase(entry.name, tie.pattern) for tie in project.ties)


def _read_alone(path: Path) -> Project:
    reader = _Reader()
    reader.read(path)
    return reader.project


class _Reader:
    def __init__(self) -> None:
        self.project = Project()
        #: The files that are being read, by real path, outermost first.
        self._open: dict[str, Path] = {}
        #: The entries of each file that has been read, as requirements or as constraints.
        self._seen: dict[tuple[str, bool], list[Entry]] = {}

    def read_folder(self, folder: Path) -> None:
        """Read the files that a person would choose from a project's folder, and record the choice."""
        project = self.project
        with_optional_sets = bool(project.extras.wanted or project.groups.wanted)
        chosen, others = choose_files(folder, _read_alone, with_optional_sets=with_optional_sets)
        for path in chosen:
            self.read(path)
        unread = [path for path in others if (os.path.realpath(path), False) not in self._seen]

        def names(paths: list[Path]) -> str:
            return ", ".join(path.relative_to(folder).as_posix() for path in paths)

        choice = f"Read {names(chosen)}." if chosen else "No file in the folder lists requirements."
        project.choices.append(f"{choice} Not read: {names(unread)}." if unread else choice)

    def read(self, path: Path, named_at: Place | None = None, constraints: bool = False) -> None:
        """Read a file into the project. `named_at` is the line that includes it, if one does."""
        try:
            text = read_text(path, limit=SIZE_LIMIT)
            if not (named_at or text.strip()):
                raise Refusal(Cause.BAD_INPUT, f"{path} is empty.")
            real = os.path.realpath(path)
            if real in self._open:
                circle = " -> ".join(each.name for each in (*self._open.values(), path))
                raise Refusal(Cause.BAD_INPUT, f"The files include each other in a circle: {circle}.")
            if (real, constraints) in self._seen:
                self._add_again(self._seen[real, constraints])
                return
            if len(self._seen) >= MAX_FILES:
                raise Refusal(Cause.BAD_INPUT, f"The limit is {MAX_FILES} files, counting included ones.")
        except Refusal as refusal:
            if named_at:
                raise named_at.wrong(refusal.message) from None
            raise
        self._seen[real, constraints] = []
        start = len(self.project.entries)
        self._open[real] = path
        try:
            # Text that is copied from a web page may have Markdown fences and non-breaking spaces.
            self._parse(path, re.sub(r"(?m)^```\w*$", "", text.replace("\u00a0", " ")), constraints)
            self._seen[real, constraints] = self.project.entries[start:]
        finally:
            del self._open[real]

    def _add_again(self, entries: list[Entry]) -> None:
        """Add a file's entries a second time, where a selector limited the first ones to some platforms."""
        present = set(self.project.entries)
        for entry in entries:
            if entry not in present:
                self.project.add(entry)

    def _parse(self, path: Path, text: str, constraints: bool) -> None:
        def has(pattern: str) -> bool:
            return bool(re.search(pattern, text, re.MULTILINE | re.IGNORECASE))

        suffix = path.suffix.lower()
        if has(r"^@EXPLICIT\b") or (has(r"^package:") and has(r"^metadata:")):
            install = Alternative(f"Install it with: conda gpu-create -n NAME --lockfile {as_typed([str(path)])}")
            raise Refusal(Cause.BAD_INPUT, f"{path} is a lock, and not a project file.", [install])
        if path.name.lower() in ("setup.py", "setup.cfg"):
            read_setup(self.project, path, text, self.read)
        elif suffix in (".py", ".cfg", ".ipynb", ".lock") and not has(r"^[\w.-]+=="):
            raise Refusal(
                Cause.BAD_INPUT,
                f"{path} is not read. Give the project's folder, or its environment.yml, requirements.txt, "
                "pyproject.toml, setup.py or setup.cfg.",
            )
        elif suffix in (".yml", ".yaml") or has(r"^[ {]*\"?dependencies\"? *:"):
            read_environment(self.project, path, text, self.read)
        elif suffix == ".toml" or has(r"^[ \t]*\[(project|tool\.|packages|workspace\])"):
            read_pyproject(self.project, path, text, self.read)
        else:
            read_list(self.project, path, text, self.read, constraints)
