"""Describe all that conda-gpu keeps on disk."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...conda_api import settings
from . import entries, pruning
from .entries import Kind, children, measure
from .usage import Usage

State = Literal["used", "running", "unused"]


@dataclass(frozen=True)
class Described:
    kind: Kind
    name: str
    path: Path
    size: int
    #: The part of the size that environments share by hard links.
    shared: int
    #: `running` is an entry that only a running command uses.
    state: State
    environments: list[Path]
    last_used: float


@dataclass(frozen=True)
class Overview:
    folder: Path
    entries: list[Described]
    #: The size of each other folder, such as those of index listings and of GPU facts.
    others: dict[Path, int]


def overview() -> Overview:
    cache = settings.cache_dir()
    found = entries.entries()
    in_use = pruning.leased()
    usage = Usage()
    described = []
    for entry in found:
        measured = measure(entry.path)
        state: State = "unused"
        if usage.is_used(entry):
            state = "used"
        elif entry.key in in_use:
            state = "running"
        sizes = measured.size, measured.shared
        users = usage.environments(entry)
        described.append(Described(entry.kind, entry.title(), entry.path, *sizes, state, users, entry.last_used()))
    others = [path for path in children(cache) if path.name not in entries.FOLDERS]
    # An earlier release that shares conda's cache goes on writing to its own folder.
    earlier = settings.earlier_cache_dir()
    if earlier != cache and earlier.is_dir():
        others.append(earlier)
    described.sort(key=lambda each: -each.size)
    return Overview(cache, described, {path: measure(path).size for path in others})
