"""Define what the resolver works with: requests, dependencies and candidates."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from ..errors import Cause, Refusal
from ..scrubbing import without_credentials
from .files import DistFile, canonical


@dataclass(frozen=True)
class Wanted:
    """One requirement that the caller asks the resolver for."""

    requirement: Requirement
    #: Versions uploaded before this time are preferred, for the package and for its dependencies.
    #: A time with no zone is in UTC.
    before: datetime | None = None
    #: The exact wheel to take for its version, for when different wheels share one file name.
    file: DistFile | None = None


class Key(NamedTuple):
    """Identifies a package or one extra of it. An extra is resolved as a package that depends on the base one."""

    name: str
    extra: str = ""


@dataclass(frozen=True, eq=False)
class Dependency:
    key: Key
    requirement: Requirement
    before: datetime | None
    #: An extra made this dependency to pin its base package to the same version. It is not shown to users.
    pins_base: bool = False


@dataclass(frozen=True)
class Candidate:
    key: Key
    #: The version is None if conda provides the package in a version that is not valid under PEP 440.
    version: Version | None
    #: The file is None if conda provides the package.
    file: DistFile | None = field(compare=False)
    before: datetime | None = field(compare=False)

    def __str__(self) -> str:
        return f"{self.key.name} {self.version}"

    def satisfies(self, requirement: Requirement) -> bool:
        return self.version is None or requirement.specifier.contains(self.version, prereleases=True)


def to_dependencies(
    requirement: Requirement, before: datetime | None, parent: Candidate | None = None
) -> list[Dependency]:
    """Return one dependency for the base package and one for each extra."""
    refuse_address(requirement, f"{parent} requires" if parent else "The request names")
    name = canonical(requirement.name)
    extras = sorted(map(canonical, requirement.extras))
    return [Dependency(Key(name, extra), requirement, before) for extra in ("", *extras)]


def refuse_address(requirement: Requirement, who: str) -> None:
    """Refuse a requirement of the form `name @ URL`. `who` is the subject and verb of the message."""
    if requirement.url:
        address = without_credentials(requirement.url)
        raise Refusal(
            Cause.BAD_INPUT,
            f"{who} {requirement.name} from the address {address}, but only packages on an index can be installed.",
        )
