"""Find the files that say what a project's folder needs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ...catalogue.frameworks import framework_of
from ...errors import Alternative, Cause, Refusal, as_typed
from ..code.walk import is_skipped_folder
from .project import Project

#: The usual names, best first. An environment.yml says the most, and a requirements.txt is what its author ran.
_USUAL = ("environment.yml", "environment.yaml", "requirements.txt", "pyproject.toml", "pixi.toml")
_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_VARIANT = re.compile(r"(.*[_.-])?(environment|env|conda)([_.-].*)?\.ya?ml|.*(requirements?|reqs).*\.txt")
#: The words in the name of a file that is for working on the project, and not for running it.
_FOR_DEVELOPERS = re.compile(r"(?<![a-z])(dev|develop|tests?|testing|docs?|lint|ci|build|optional|extras?)(?![a-z])")
_CHOICES_SHOWN = 12

#: Reads one file into a project of its own, or raises Refusal.
Trial = Callable[[Path], Project]


def choose_files(folder: Path, trial: Trial, *, with_optional_sets: bool) -> tuple[list[Path], list[Path]]:
    """Return the files to read, and the others that were found. Refuse where a person would have to choose.

    `with_optional_sets` says that extras or groups are asked for, which only a packaging file defines.
    """
    found = _candidates(folder) or [path for inner in _subfolders(folder) for path in _candidates(inner)]
    projects = {path: project for path in found if (project := _tried(path, trial)) is not None}
    chosen = _main_files(folder, projects)
    if with_optional_sets:
        chosen += [path for path, project in projects.items() if project.extras.defined or project.groups.defined][:1]
    return list(dict.fromkeys(chosen)), [path for path in projects if path not in chosen]


def _main_files(folder: Path, projects: Mapping[Path, Project]) -> list[Path]:
    usual = [path for path in projects if _is_usual(path) and path.parent == folder]
    first = usual[:1]
    # The first file may only set up Python, and leave the packages to another.
    for path in usual:
        if _names_framework(projects[path]):
            return [*first, path]
    others = [path for path in projects if path not in usual and not _is_for_developers(path, folder)]
    with_framework = [path for path in others if _names_framework(projects[path])]
    return first + _only_choice(folder, first, with_framework or ([] if first else others))


def _candidates(folder: Path) -> list[Path]:
    """Return a folder's files that may list requirements, best first."""
    files = {path.name.lower(): path for path in _listing(folder) if os.path.isfile(path)}  # noqa: PTH113
    usual = [files.pop(name) for name in (*_USUAL, *_PACKAGING) if name in files]
    variants = [path for name, path in files.items() if _VARIANT.fullmatch(name) and not name.startswith(".")]
    return [*usual, *variants, *(path for path in _listing(folder / "requirements") if path.suffix == ".txt")]


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _subfolders(folder: Path) -> Iterator[Path]:
    for path in _listing(folder):
        if os.path.isdir(path) and not (path.is_symlink() or is_skipped_folder(path)):  # noqa: PTH112
            yield path


def _tried(path: Path, trial: Trial) -> Project | None:
    """Return what a file asks for, or None if it lists nothing, as a pyproject.toml of a linter's settings does."""
    try:
        project = trial(path)
    except Refusal as refusal:
        lists_nothing = re.search(r"lists no dependencies|does not call setup|is empty\.", refusal.message)
        # A usual file that is faulty stays a candidate, so that the user hears of the fault if it is chosen.
        return Project() if _is_usual(path) and not lists_nothing else None
    return project if project.entries or project.extras.defined or project.groups.defined else None


def _is_usual(path: Path) -> bool:
    return path.name.lower() in (*_USUAL, *_PACKAGING)


def _is_for_developers(path: Path, folder: Path) -> bool:
    return bool(_FOR_DEVELOPERS.search(path.relative_to(folder).as_posix().lower()))


def _names_framework(project: Project) -> bool:
    return any(framework_of(entry.name) for entry in project.entries if entry.kind != "constraint")


def _only_choice(folder: Path, chosen: Sequence[Path], choices: Sequence[Path]) -> list[Path]:
    """Return the one choice, or none. Refuse several, with the command line for each."""
    if len({path.parent for path in choices}) == 1 and _is_usual(choices[0]):
        return [choices[0]]
    if len(choices) <= 1:
        return list(choices)
    notes = []
    for path in choices[:_CHOICES_SHOWN]:
        words = [word for each in (folder, *chosen, path) for word in ("-f", str(each))]
        notes.append(Alternative(as_typed(words)))
    message = f"{folder} has {len(choices)} files that could each be the one to install. Name one beside the folder:"
    raise Refusal(Cause.BAD_INPUT, message, notes)
