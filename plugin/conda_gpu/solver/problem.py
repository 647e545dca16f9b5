"""The question that the solver is asked, and its answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..catalogue.frameworks import Build, Framework
from ..catalogue.ranges import order, series
from ..conda_api.dependencies import ruled_out_by
from ..conflicts import Conflict
from ..model import Libraries, Machine, Manager, Package
from ..wheels import Target
from .protocols import Channels, Sources, Wheels
from .request import ParsedRequest

#: A target works out its wheel tags once, so each is kept.
_target = cache(Target)


@dataclass(frozen=True)
class Preferred:
    """Versions to keep wherever they still fit: those of an environment, or of an earlier lock."""

    records: Mapping[str, PackageRecord] = field(default_factory=dict)
    #: The version of each wheel, by its name.
    wheels: Mapping[str, str] = field(default_factory=dict)
    #: The conda packages that stay even if the request has no use for them.
    retained: frozenset[str] = frozenset()
    #: conda solves from nothing. The records then only steer the choice of frameworks, runtime and Python.
    afresh: bool = False

    @property
    def python(self) -> str | None:
        """The Python, as `major.minor`."""
        record = self.records.get("python")
        return series(record.version) if record else None

    def find(self, *names: str | None) -> tuple[Manager, str] | None:
        """Return the manager and the version of the first of these that is there. pip's copy lies on top of conda's."""
        for name in filter(None, names):
            if name in self.wheels:
                return "pip", self.wheels[name]
        for name in filter(None, names):
            if name in self.records:
                return "conda", self.records[name].version
        return None

    def best_first(self, records: Iterable[PackageRecord]) -> list[PackageRecord]:
        """Sort records with the preferred one first, and then the newest."""
        return sorted(records, key=self._rank, reverse=True)

    def best_of(self, records: Iterable[PackageRecord]) -> PackageRecord:
        return max(records, key=self._rank)

    def _rank(self, record: PackageRecord) -> tuple[object, ...]:
        return record in self.records.values(), order(record.version), record.build_number


class Anchor(NamedTuple):
    """A release of a requested wheel, and the range of a framework that it pins."""

    name: str
    version: str
    framework: Framework
    versions: str


class PassedOver(NamedTuple):
    """The oldest release of a GPU wheel that is newer than the chosen one, and why it was not taken."""

    version: str
    conflict: Conflict


@dataclass(frozen=True)
class Problem:
    request: ParsedRequest
    #: They are all of one platform.
    machines: tuple[Machine, ...]
    sources: Sources
    preferred: Preferred = field(default_factory=Preferred)
    #: The user's own pins on conda packages.
    pins: tuple[MatchSpec, ...] = ()
    #: The newest release to consider of some frameworks.
    ceiling: Mapping[Framework, str] = field(default_factory=dict)
    #: Accept builds that do not fit the machines.
    allow_unsupported: bool = False
    #: Packages whose entries the caller can relax. The search ends at the first failed solve that blames one.
    relaxable: frozenset[str] = frozenset()
    #: False where all that matters is whether it solves. conda's solver then fails sooner.
    explain_failures: bool = True
    #: The GPU wheels that the request is expected to bring, each with its allowed range. The solver fills this in.
    gpu_wheels: Mapping[str, str] = field(default_factory=dict)
    #: The release that this search starts from. The solver fills this in.
    anchor: Anchor | None = None
    #: Called with the builds, the runtime and the Python before each run of the two solvers.
    on_solve: Callable[[Sequence[Build], Libraries, str], None] = lambda *_: None

    @property
    def channels(self) -> Channels:
        return self.sources.channels

    @property
    def wheels(self) -> Wheels:
        return self.sources.wheels

    @property
    def platform(self) -> str:
        return self.machines[0].platform

    @property
    def windows(self) -> bool:
        return self.machines[0].windows

    @property
    def glibc(self) -> str | None:
        return min((machine.glibc for machine in self.machines if machine.glibc), key=order, default=None)

    @property
    def driver_cuda(self) -> str | None:
        """The CUDA version that conda is told the driver supports."""
        if self.request.cpu:
            return None
        if self.allow_unsupported:
            return "99"
        return min((machine.driver.cuda for machine in self.machines if machine.driver), key=order)

    @property
    def system_limits(self) -> dict[str, str]:
        """conda's virtual packages, as limits for ruling out records before a solve."""
        known = {"__glibc": self.glibc, "__cuda": self.driver_cuda}
        return {name: f"=={version}" for name, version in known.items() if version}

    def target(self, python: str) -> Target:
        return _target(self.platform, python, self.glibc)

    def installable(self, spec: MatchSpec | str, limits: Mapping[str, str] | None = None) -> list[PackageRecord]:
        """Return a spec's records that neither the system nor `limits` rules out. A solve has the last word."""
        every_limit = self.system_limits | dict(limits or {})
        return [record for record in self.channels.matching(spec) if not ruled_out_by(record, every_limit)]


@dataclass(frozen=True)
class Runtime:
    """A CUDA and a cuDNN, with the packages that supply them."""

    manager: Manager
    #: The version as `major.minor`.
    cuda: str
    cudnn: str | None
    specs: tuple[MatchSpec, ...] = ()
    requirements: tuple[str, ...] = ()
    #: It is inside the framework's package, or comes with it.
    bundled: bool = False

    @property
    def versions(self) -> Libraries:
        return Libraries(self.cuda, self.cudnn)


@dataclass(frozen=True)
class Solution:
    #: One for each framework.
    builds: tuple[Build, ...]
    #: The version as `major.minor`.
    python: str
    #: None for an environment that does not use the GPU.
    runtime: Runtime | None
    packages: tuple[Package, ...]
    passed_over: Mapping[str, PassedOver] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    #: The problem that was solved. Its request includes the frameworks that were implied.
    problem: Problem
    #: Why each candidate that ranked higher than the solution failed. With no solution, why every one did.
    conflicts: Sequence[Conflict]
    solution: Solution | None = None
