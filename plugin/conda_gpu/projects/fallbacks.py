"""Fallbacks for one project requirement, closest to the original first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import tee
from typing import Literal

from ..catalogue import packages
from .context import as_spec
from .files import Entry

#: The parts of a stack that can be relaxed, in the order that they are. `build` is a framework's particular build.
Part = Literal["build", "cudnn", "cuda", "nvcc", "python"]


@dataclass(frozen=True)
class Option:
    """One way to meet an entry."""

    kind: Literal["conda", "pip", "source", "nvcc", "nothing"]
    text: str = ""
    #: How it departs from the file. The plan lists the entries under each such heading.
    change: str = ""
    #: It drops the entry's version.
    unpinned: bool = False


@dataclass(eq=False)
class Fallbacks:
    entry: Entry
    #: They are made as they are needed, since finding a later one may take the network.
    options: Iterator[Option]
    #: Its version may change: the author did not choose it, or the command line has chosen another stack.
    soft: bool = False
    part: Part | None = None
    current: Option = field(init=False)

    def __post_init__(self) -> None:
        self.current = next(self.options)

    @property
    def name(self) -> str:
        """The package's name on the wheel index."""
        return packages.project_name(self.entry.name, "conda" if self.entry.kind == "conda" else "pip")

    def peek(self) -> Option | None:
        """Return the next option without moving to it."""
        self.options, ahead = tee(self.options)
        return next(ahead, None)

    def advance(self) -> bool:
        """Move to the next option. Return False if there is none."""
        following = next(self.options, None)
        if following:
            self.current = following
        return following is not None


def only(entry: Entry, option: Option) -> Fallbacks:
    """Give an entry one option and no fallback."""
    return Fallbacks(entry, iter([option]))


def left_out(entry: Entry, why: str = "") -> Fallbacks:
    """Drop an entry. With no reason, the plan does not mention it."""
    return only(entry, Option("nothing", change=f"Left out, {why}" if why else ""))


def python_pin(pythons: Iterable[str], cause: Entry) -> Fallbacks:
    """Limit Python on behalf of an entry."""
    return only(cause, Option("conda", as_spec("python", "|".join(f"{each}.*" for each in pythons))))
