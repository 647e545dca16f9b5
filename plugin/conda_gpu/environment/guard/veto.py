"""Which hold a plain conda command would break."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from conda.models.match_spec import GlobStrMatch, MatchSpec
from conda.models.records import PackageRecord

from ...catalogue.ranges import ANY, NONE, order, overlap
from ...conda_api.dependencies import ruled_out_by
from ...conda_api.index import ChannelIndex
from .holds import Hold
from .record import spec_of

#: How many dependencies deep to look for the hold behind a failed solve.
_DEPTH = 4


def by_request(holds: Sequence[Hold], add: Iterable[MatchSpec], remove: Iterable[MatchSpec]) -> str | None:
    """From the specs alone."""
    for hold in holds:
        for spec in add:
            if spec.name == hold.name and not _admits(hold, spec):
                return f"{spec} cannot be installed here: {hold.why}."
        if hold.required and any(spec.name == hold.name for spec in remove):
            return f"{hold.name} cannot be removed: {hold.why}."
    return None


def _admits(hold: Hold, spec: MatchSpec) -> bool:
    build = spec.get_raw_value("build")
    if hold.build and build and not GlobStrMatch(build).match(hold.build):
        return False
    return hold.versions != NONE and overlap(hold.versions, str(spec.version or ANY))


def by_solution(holds: Sequence[Hold], unlink: Iterable[PackageRecord], link: Iterable[PackageRecord]) -> str | None:
    """What pins do not stop: a removal, and whatever a solver does in spite of them."""
    arriving = {record.name: record for record in link}
    leaving = {record.name for record in unlink} - set(arriving)
    for hold in holds:
        if hold.required and hold.name in leaving:
            return f"This would remove {hold.name}: {hold.why}."
        if (record := arriving.get(hold.name)) and not spec_of(hold).match(record):
            return f"This would install {record.name} {record.version} ({record.build}): {hold.why}."
    return None


def by_dependencies(holds: Sequence[Hold], add: Iterable[MatchSpec], channels: ChannelIndex) -> str | None:
    """The hold that rules out every build of a requested package. It costs a reading of the channels."""
    by_name = {hold.name: hold for hold in holds if hold.versions != ANY}
    limits = {name: hold.versions for name, hold in by_name.items()}
    seen: dict[str, str | None] = {}
    for spec in add:
        if name := _obstacle(spec, limits, channels, seen, _DEPTH):
            return f"{spec} needs another {name} than this environment can take: {by_name[name].why}."
    return None


def _obstacle(
    spec: MatchSpec, limits: Mapping[str, str], channels: ChannelIndex, seen: dict[str, str | None], depth: int
) -> str | None:
    if not depth or spec.name.startswith("__") or "*" in spec.name:
        return None
    if str(spec) not in seen:
        seen[str(spec)] = None
        names = []
        for record in sorted(channels.matching(spec), key=lambda record: order(record.version), reverse=True):
            deeper = (
                _obstacle(dependency, limits, channels, seen, depth - 1)
                for dependency in map(MatchSpec, record.depends)
                if dependency.name not in limits
            )
            if not (name := ruled_out_by(record, limits) or next(filter(None, deeper), None)):
                return None
            names.append(name)
        # Builds for other Pythons say nothing, if there is one for this Python.
        seen[str(spec)] = next((name for name in names if name != "python"), "python" if names else None)
    return seen[str(spec)]
