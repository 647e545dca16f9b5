"""What the two solvers are asked, for one set of builds on one Python and one route."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement

from ..catalogue import packages
from ..catalogue.frameworks import Build
from ..catalogue.ranges import ANY, NONE, from_pep440, intersect
from ..wheels import Wanted
from .runtime import Runtime

# A wheel's other dependencies prefer versions from before its upload plus this. Longer lets breaking releases in.
GRACE = timedelta(days=90)


@dataclass
class Recipe:
    builds: list[Build]
    python: str
    runtime: Runtime | None = None
    specs: list[MatchSpec] = field(default_factory=list)
    #: Taken from conda if the solve allows it, and otherwise from wheels.
    shared: list[str] = field(default_factory=list)
    #: By conda name, the range that a package must be inside if it is there at all.
    limits: dict[str, str] = field(default_factory=dict)
    wanted: list[Wanted] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)

    def __str__(self) -> str:
        return " with ".join(map(str, self.builds)) or f"CUDA {self.runtime.cuda if self.runtime else ''}".strip()

    def limit(self, names: Iterable[str], versions: str) -> None:
        for name in names if versions != ANY else ():
            before = self.limits.get(name, ANY)
            self.limits[name] = NONE if NONE in (before, versions) else intersect(before, versions)

    def limit_like(self, requirement: Requirement) -> None:
        """Holds conda to what a wheel requires."""
        self.limit(packages.conda_names(requirement.name), from_pep440(requirement.specifier))

    def ask_exactly(self, record: PackageRecord, origin: MatchSpec | None = None) -> None:
        """`origin` is the user's spec, whose channel holds."""
        channel = {"channel": origin.get_exact_value("channel")} if origin and "channel" in origin else {}
        self.specs.append(MatchSpec(name=record.name, version=f"=={record.version}", build=record.build, **channel))
