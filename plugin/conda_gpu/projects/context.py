"""What a project's entries are translated against: the command line, the platform, the channels and the index."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from conda.models.match_spec import MatchSpec
from packaging.markers import Marker, UndefinedComparison
from packaging.requirements import Requirement

from ..catalogue.ranges import ANY, from_pep440, overlap
from ..model import Package
from ..solver.problem import Problem
from ..solver.protocols import Channels
from ..solver.request import Item, ParsedRequest, items_of
from ..sources import IndexWheels
from ..wheels import WheelIndex
from ..wheels.routing import RoutedIndex
from .files import Entry, Project
from .limits import Limit

#: The Pythons that a project may be planned for, newest first.
PYTHONS = tuple(f"3.{minor}" for minor in range(16, 4, -1))


@dataclass(frozen=True)
class Context:
    project: Project
    #: The problem that the command line alone would pose.
    problem: Problem
    index: WheelIndex
    #: What the project's code needs of some packages.
    limits: tuple[Limit, ...] = ()
    #: Those of the limits that rule something out that was asked for.
    narrowing: tuple[Limit, ...] = ()
    #: The packages of an earlier solution, by their names on the wheel index.
    planned: Mapping[str, Package] = field(default_factory=dict)

    @property
    def command_line(self) -> ParsedRequest:
        return self.problem.request

    @property
    def platform(self) -> str:
        return self.problem.platform

    @property
    def channels(self) -> Channels:
        return self.problem.channels

    def with_index(self, index: WheelIndex) -> Context:
        sources = replace(self.problem.sources, wheels=IndexWheels(index))
        return replace(self, index=index, problem=replace(self.problem, sources=sources))

    def is_tied(self, name: str) -> bool:
        """Say whether a package may come from one source only."""
        return isinstance(self.index, RoutedIndex) and self.index.is_tied(name)

    def pythons_for(self, entry: Entry, pythons: Iterable[str] = PYTHONS) -> list[str]:
        """Return those of `pythons` on which an entry's marker holds."""
        if not entry.marker:
            return list(pythons)
        marker = Marker(entry.marker)
        try:
            return [
                python
                for python in pythons
                if marker.evaluate({**self.problem.target(f"{python}.99").markers, "extra": ""})
            ]
        except (UndefinedComparison, ValueError, KeyError):
            return []


def pythons_within(versions: str) -> list[str]:
    return [python for python in PYTHONS if overlap(versions, f"{python}.*")]


def versions_of(entry: Entry) -> str:
    """Return the versions that an entry allows, as a range in conda's syntax."""
    if entry.kind != "conda":
        return from_pep440(Requirement(entry.text).specifier)
    spec = MatchSpec(entry.text)
    exact = spec.get_exact_value("version")
    return f"=={exact}" if exact else str(spec.version or ANY)


def with_marker(entry: Entry) -> str:
    return f"{entry.text}; {entry.marker}" if entry.marker else entry.text


def as_spec(name: str, versions: str) -> str:
    return name if versions == ANY else str(MatchSpec(name=name, version=versions))


def item_of(name: str) -> Item:
    """Return what a name is to the solver, under either package manager."""
    (item,) = items_of([name])
    if item.role == "other" and name.startswith("nvidia"):
        (item,) = items_of((), [name])
    return item
