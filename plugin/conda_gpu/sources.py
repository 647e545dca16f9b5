"""The real channels and wheel index, in the form that the solver takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement

from .catalogue.packages import SOURCE_ONLY
from .conda_api import settings, solver
from .conda_api.index import ChannelIndex
from .model import Package
from .wheels import Target, Wanted, WheelIndex, resolve


@dataclass(frozen=True)
class CondaChannels:
    index: ChannelIndex

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(map(settings.channel_name, self.index.channels))

    def prefetch(self, names: Sequence[str]) -> None:
        self.index.prefetch(names)

    def matching(self, spec: MatchSpec | str) -> list[PackageRecord]:
        return self.index.matching(spec)

    def solve(
        self, specs: Sequence[MatchSpec], pins: Sequence[MatchSpec], keep: Sequence[PackageRecord], *, explain: bool
    ) -> tuple[PackageRecord, ...]:
        return solver.solve(self.index, specs, pins, keep, explain=explain)


class IndexWheels:
    def __init__(self, index: WheelIndex) -> None:
        self.index = index
        self.constraints = index.settings.constraints
        self.prefetch = index.prefetch
        self.versions = index.versions
        # A search asks for the same releases again with each Python and framework that it tries.
        self.wheels = cache(index.wheels)
        self.sdists = index.sdists
        self.best_file = index.best_file
        self.requirements = index.requirements

    def has_own_index(self, name: str) -> bool:
        return name in self.index.settings.project_indexes

    def resolve(
        self,
        target: Target,
        wanted: Sequence[Wanted],
        *,
        constraints: Sequence[Requirement],
        provided: Mapping[str, str],
        preferred: Mapping[str, str],
    ) -> tuple[Package, ...]:
        return resolve(
            self.index,
            target,
            wanted,
            constraints=constraints,
            provided=provided,
            source_only=SOURCE_ONLY,
            preferred=preferred,
        )
