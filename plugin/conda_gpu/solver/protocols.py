"""What the solver needs from the outside world."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.version import Version

from ..model import GpuFacts, Package
from ..wheels import DistFile, Target, Wanted


class Channels(Protocol):
    """The conda channels, for one platform."""

    @property
    def names(self) -> Sequence[str]: ...

    def prefetch(self, names: Sequence[str]) -> None:
        """Read the records of many names at once. On a sharded channel, each would otherwise take a round trip."""

    def matching(self, spec: MatchSpec | str) -> list[PackageRecord]: ...

    def solve(
        self, specs: Sequence[MatchSpec], pins: Sequence[MatchSpec], keep: Sequence[PackageRecord], *, explain: bool
    ) -> tuple[PackageRecord, ...]:
        """Return the records of an environment, or raise Unsolvable.

        A pin limits a package only if it is needed. A record in `keep` changes only if it must. Without `explain`, a
        failure may come sooner, with a text that is not fit to be shown.
        """


class Wheels(Protocol):
    """The wheel index. Any method raises Refusal if the index cannot be read."""

    def __hash__(self) -> int: ...

    @property
    def constraints(self) -> Sequence[Requirement]:
        """The constraints in pip's own configuration."""

    def prefetch(self, names: Iterable[str]) -> None:
        """Take note that these projects will be asked for soon."""

    def versions(self, name: str) -> Sequence[Version]:
        """Return a project's versions, newest first."""

    def wheels(self, name: str, version: Version, target: Target, *, namesakes: bool = False) -> list[DistFile]:
        """Return the wheels that suit a target, best first. `namesakes` includes files that share a name."""

    def sdists(self, name: str, version: Version, target: Target) -> list[DistFile]: ...

    def best_file(self, name: str, version: Version | str, target: Target) -> DistFile | None:
        """Return the wheel that pip would choose."""

    def requirements(self, file: DistFile) -> Sequence[Requirement]: ...

    def has_own_index(self, name: str) -> bool:
        """Say whether a project is looked for on an index of its own, such as its vendor's."""

    def resolve(
        self,
        target: Target,
        wanted: Sequence[Wanted],
        *,
        constraints: Sequence[Requirement],
        provided: Mapping[str, str],
        preferred: Mapping[str, str],
    ) -> tuple[Package, ...]:
        """Return the wheels to install beside the `provided` versions, or raise Unresolvable."""


@dataclass(frozen=True)
class Sources:
    channels: Channels
    wheels: Wheels
    #: Gives the GPU facts of a package that is no framework, or None if it has none.
    facts: Callable[[Package], GpuFacts | None]
    #: By name, the facts of the GPU wheels whose binaries have been read so far.
    read: Mapping[str, GpuFacts] = field(default_factory=dict)
    #: Says whether a wheel is known to have been built for NumPy 1.
    needs_numpy_1: Callable[[Package], bool] = lambda _: False
