"""A file's entry as a wish: the ways to grant it, from the most faithful to the least."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import tee
from typing import Literal

from conda.models.match_spec import MatchSpec
from packaging.markers import Marker, UndefinedComparison
from packaging.requirements import Requirement

from ..catalogue import packages
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import ANY, from_pep440
from ..projects.files import Entry
from .request import Item, Request, parse_request
from .search import Search

#: Newest first.
PYTHONS = tuple(f"3.{minor}" for minor in range(16, 4, -1))
#: The parts of a stack that can give way, in the order that they do: `build` is a framework's particular build.
Part = Literal["build", "cudnn", "cuda", "nvcc", "python"]


@dataclass(frozen=True)
class Way:
    kind: Literal["conda", "pip", "source", "nvcc", "nothing"]
    text: str = ""
    #: How it departs from the file. The plan lists the entries under each such heading.
    change: str = ""
    #: It lets go of the entry's version.
    loose: bool = False


@dataclass(eq=False)
class Wish:
    entry: Entry
    #: Lazy, since finding a later way may take the network.
    ways: Iterator[Way]
    #: It is not what the author chose, or the command line has chosen another stack.
    soft: bool = False
    part: Part | None = None
    way: Way = field(init=False)

    def __post_init__(self) -> None:
        self.way = next(self.ways)

    @property
    def name(self) -> str:
        return packages.wheel_name(self.entry.name)

    @property
    def following(self) -> Way | None:
        self.ways, ahead = tee(self.ways)
        return next(ahead, None)

    def give_way(self) -> bool:
        """False where no other way is left."""
        following = next(self.ways, None)
        self.way = following or self.way
        return following is not None


def left_out(entry: Entry, why: str = "") -> Wish:
    return Wish(entry, iter([Way("nothing", change=why and f"Left out, {why}")]))


def held_to(pythons: Iterable[str], cause: Entry) -> Wish:
    return Wish(cause, iter([Way("conda", as_spec("python", "|".join(f"{each}.*" for each in pythons)))]))


def request_of(wishes: Iterable[Wish], typed: Request) -> Request:
    ways = [wish.way for wish in wishes]
    specs, pip = ([way.text for way in ways if way.kind == kind] for kind in ("conda", "pip"))
    request = typed.with_specs([*dict.fromkeys(specs), *typed.specs], [*dict.fromkeys(pip), *typed.pip])
    return replace(request, nvcc=typed.nvcc or any(way.kind == "nvcc" for way in ways))


def versions_of(entry: Entry) -> str:
    if entry.kind != "conda":
        return from_pep440(Requirement(entry.text).specifier)
    spec = MatchSpec(entry.text)
    return f"=={exact}" if (exact := spec.get_exact_value("version")) else str(spec.version or ANY)


def as_spec(name: str, versions: str) -> str:
    return str(MatchSpec(name=name, **({} if versions == ANY else {"version": versions})))


def item_of(name: str) -> Item:
    """What a name is to the planner, under either package manager."""
    by_conda = parse_request([name]).items[0]
    return parse_request((), [name]).items[0] if by_conda.role == "other" and name.startswith("nvidia") else by_conda


def key_of(item: Item) -> str:
    """Equal for the names of one thing."""
    if framework := framework_of(item.name):
        return framework.name
    return packages.wheel_name(item.name.removesuffix("-gpu")) if item.role in ("other", "companion") else item.role


def holding_on(search: Search, entry: Entry, pythons: Iterable[str]) -> list[str]:
    """The Pythons on which an entry's marker holds."""
    if not entry.marker:
        return list(pythons)
    marker = Marker(entry.marker)
    try:
        return [each for each in pythons if marker.evaluate({**search.target(f"{each}.99").markers, "extra": ""})]
    except (UndefinedComparison, ValueError, KeyError):
        return []
