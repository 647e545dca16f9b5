"""The specs and limits that the two solvers are given in one attempt."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement

from ..catalogue import packages
from ..catalogue.frameworks import Build
from ..catalogue.ranges import ANY, NONE, from_pep440, intersect
from ..wheels import Wanted
from .problem import PassedOver, Runtime


@dataclass
class Attempt:
    """One build of each framework, on one Python and one runtime."""

    python: str
    builds: list[Build] = field(default_factory=list)
    runtime: Runtime | None = None
    specs: list[MatchSpec] = field(default_factory=list)
    #: These come from conda if the solve allows it, and otherwise from wheels.
    shared: list[str] = field(default_factory=list)
    #: By conda name, the range that a package must be inside if it is installed at all.
    limits: dict[str, str] = field(default_factory=dict)
    wanted: list[Wanted] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    #: The wheels that a GPU wheel stands in for.
    replaced: list[str] = field(default_factory=list)
    #: A GPU wheel gets a cuBLAS of another CUDA than the runtime.
    second_cublas: bool = False
    passed_over: dict[str, PassedOver] = field(default_factory=dict)

    def add_specs(self, specs: Iterable[str]) -> None:
        self.specs += map(MatchSpec, specs)

    def limit(self, names: Iterable[str], versions: str) -> None:
        """Narrow the range of some conda packages."""
        if versions == ANY:
            return
        for name in names:
            before = self.limits.get(name, ANY)
            self.limits[name] = NONE if NONE in (before, versions) else intersect(before, versions)

    def limit_conda_to(self, requirement: Requirement) -> None:
        """Make conda's copy of a package meet what a wheel requires."""
        self.limit(packages.conda_names(requirement.name), from_pep440(requirement.specifier))

    def constrain(self, requirement: Requirement) -> None:
        """Limit a package under both managers."""
        self.constraints.append(requirement)
        self.limit_conda_to(requirement)

    def ask_exactly(self, record: PackageRecord, asked: MatchSpec | None = None) -> None:
        """Ask conda for one record. If the user's spec, `asked`, names a channel, keep to that channel."""
        channel = {"channel": asked.get_exact_value("channel")} if asked and "channel" in asked else {}
        self.specs.append(MatchSpec(name=record.name, version=f"=={record.version}", build=record.build, **channel))
