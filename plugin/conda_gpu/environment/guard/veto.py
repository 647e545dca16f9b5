"""Finds the hold that a plain conda command would break, and says why it exists."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from conda.models.match_spec import GlobStrMatch, MatchSpec
from conda.models.records import PackageRecord

from ...catalogue.ranges import ANY, NONE, order, overlap
from ...conda_api.dependencies import name_in
from ...conda_api.index import ChannelIndex
from .holds import Hold
from .record import spec_of

#: How many levels of dependencies are searched for a hold that blocks a request.
_DEPTH = 4


def check_request(holds: Sequence[Hold], add: Collection[MatchSpec], remove: Collection[MatchSpec]) -> str | None:
    """Return the reason to refuse a command whose own specs contradict a hold."""
    for hold in holds:
        for spec in add:
            if spec.name == hold.name and not _admits(hold, spec):
                return f"{spec_as_typed(spec)} cannot be installed in this environment: {hold.why}."
        if hold.required and any(spec.name == hold.name for spec in remove):
            return f"{hold.name} cannot be removed: {hold.why}."
    return None


def check_solution(holds: Sequence[Hold], unlink: Iterable[PackageRecord], link: Iterable[PackageRecord]) -> str | None:
    """Return the reason to refuse a solution. Pins do not prevent a removal, and a solver may overrule them."""
    arriving = {record.name: record for record in link}
    leaving = {record.name for record in unlink} - set(arriving)
    for hold in holds:
        if hold.required and hold.name in leaving:
            return f"This would remove {hold.name}, but {hold.why}."
        record = arriving.get(hold.name)
        if record and not spec_of(hold).match(record):
            return f"This would install {record.name} {record.version} ({record.build}), but {hold.why}."
    return None


def spec_as_typed(spec: MatchSpec) -> str:
    return str(spec.original_spec_str or spec)


@dataclass(frozen=True)
class Obstacle:
    """A hold that rules out every build of a requested package."""

    hold: Hold
    #: The dependencies that lead from the package to the hold. Empty if the hold is on the package itself.
    chain: tuple[str, ...] = ()

    def explain(self, spec: MatchSpec) -> str:
        """Say why `spec` cannot be installed."""
        if self.chain:
            detail = f"It needs {', which needs '.join(self.chain)}, but {self.hold.why}."
        else:
            detail = f"The channels have no build of it that fits, because {self.hold.why}."
        return f"conda cannot install {spec_as_typed(spec)} in this environment.\n{detail}"


class DependencySearch:
    """Searches the channels for the hold that would make a solve fail.

    It reports only what is certain. A request that it cannot judge is left to conda's solver.
    """

    def __init__(self, holds: Sequence[Hold], channels: ChannelIndex, installed: Mapping[str, PackageRecord]) -> None:
        self._holds = {hold.name: hold for hold in holds if hold.versions != ANY}
        self._channels = channels
        self._installed = installed
        self._results: dict[MatchSpec, Obstacle | None] = {}

    def obstacle(self, spec: MatchSpec, depth: int = _DEPTH) -> Obstacle | None:
        """Return the obstacle to a spec, or None if some build of it may be installable."""
        if not depth or spec.name.startswith("__") or "*" in spec.name:
            return None
        if spec.name in self._installed and spec.match(self._installed[spec.name]):
            return None
        if spec not in self._results:
            self._results[spec] = None  # This ends a cycle of dependencies.
            self._results[spec] = self._obstacle_to_every_build(spec, depth)
        return self._results[spec]

    def _obstacle_to_every_build(self, spec: MatchSpec, depth: int) -> Obstacle | None:
        obstacles = []
        for record in sorted(self._channels.matching(spec), key=lambda record: order(record.version), reverse=True):
            obstacle = self._direct_obstacle(record) or self._indirect_obstacle(record, depth)
            if not obstacle:
                return None
            obstacles.append(obstacle)
        # Explain the newest of the builds that come closest: those in the held range, and then those for this Python.
        return min(obstacles, key=lambda each: (not each.chain, each.hold.name == "python"), default=None)

    def _direct_obstacle(self, record: PackageRecord) -> Obstacle | None:
        """Return the first hold that a build itself, one of its dependencies or one of its constraints breaks."""
        own = self._holds.get(record.name)
        if own and not spec_of(own).match(record):
            return Obstacle(own)
        depends = _unconditional(record.depends)
        constrains = _unconditional(record.constrains)
        for name, hold in self._holds.items():
            texts = list(depends.get(name, ()))
            if hold.versions != NONE:  # A constraint on a banned package never applies.
                texts += constrains.get(name, ())
            for text in texts:
                if not _admits(hold, MatchSpec(text)):
                    return Obstacle(hold, (f"conda's {name}" if hold.versions == NONE else text,))
        return None

    def _indirect_obstacle(self, record: PackageRecord, depth: int) -> Obstacle | None:
        for name, texts in _unconditional(record.depends).items():
            for text in texts:
                obstacle = self.obstacle(MatchSpec(text), depth - 1)
                if obstacle:
                    return replace(obstacle, chain=(name if obstacle.chain else text, *obstacle.chain))
        return None


def _unconditional(dependencies: Iterable[str]) -> dict[str, list[str]]:
    """Group dependencies by package name, leaving out those that apply only under a condition."""
    grouped: dict[str, list[str]] = {}
    for text in dependencies:
        if "when=" not in text and ";" not in text:
            grouped.setdefault(name_in(text), []).append(text)
    return grouped


def _admits(hold: Hold, spec: MatchSpec) -> bool:
    """Tell whether some package could satisfy both the hold and the spec."""
    build = spec.get_raw_value("build")
    if hold.build and build and not GlobStrMatch(build).match(hold.build):
        return False
    return hold.versions != NONE and overlap(hold.versions, str(spec.version or ANY))
