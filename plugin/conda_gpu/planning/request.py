"""What the user asked for, sorted into the parts of the stack and everything else."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from conda import CondaError
from conda.models.match_spec import MatchSpec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..catalogue import cuda
from ..catalogue.frameworks import Framework, default_framework, frameworks
from ..catalogue.ranges import ANY, both, from_pep440
from ..errors import Cause, Refusal, without_credentials
from ..model import Manager

MAX_SPECS = 2000
MAX_SPEC_LENGTH = 1000

Role = Literal["framework", "companion", "python", "cuda", "cudnn", "other"]


@dataclass(frozen=True)
class Item:
    """One spec of the command line, or one `--pip` requirement."""

    text: str
    name: str
    versions: str
    role: Role
    spec: MatchSpec | None = None
    requirement: Requirement | None = None


@dataclass(frozen=True)
class Request:
    framework: Framework
    items: tuple[Item, ...]
    cpu: bool = False

    def of(self, *roles: Role) -> list[Item]:
        return [item for item in self.items if item.role in roles]

    def versions(self, role: Role) -> str:
        return both(*(item.versions for item in self.of(role)))

    def wording(self, *roles: Role) -> str:
        return " ".join(item.text for item in self.of(*roles))

    def conda_specs(self, *roles: Role) -> list[MatchSpec]:
        return [item.spec for item in self.of(*roles) if item.spec]

    def requirements(self, *roles: Role) -> list[Requirement]:
        return [item.requirement for item in self.of(*roles) if item.requirement]

    @property
    def specs(self) -> tuple[str, ...]:
        return tuple(item.text for item in self.items if item.spec)

    @property
    def pip(self) -> tuple[str, ...]:
        return tuple(item.text for item in self.items if item.requirement)

    def allows(self, manager: Manager) -> bool:
        """Whether the framework may come from this manager. A build string or a channel asks for conda's."""
        if manager == "conda":
            return not self.requirements("framework")
        return not any(s.get("build", "*") != "*" or "channel" in s for s in self.conda_specs("framework"))

    def allows_runtime(self, manager: Manager) -> bool:
        """Whether CUDA may come from this manager. Naming one manager's runtime package asks for that manager."""
        if manager == "pip":
            return not self.conda_specs("cuda", "cudnn")
        extras = {extra for requirement in self.requirements("framework") for extra in requirement.extras}
        return not self.requirements("cuda", "cudnn") and self.framework.data.get("extra") not in extras


def parse_request(specs: Sequence[str], pip: Sequence[str] = (), *, cpu: bool = False) -> Request:
    if len(specs) + len(pip) > MAX_SPECS or any(len(text) > MAX_SPEC_LENGTH for text in (*specs, *pip)):
        raise Refusal(Cause.BAD_INPUT, f"The limit is {MAX_SPECS} specs of {MAX_SPEC_LENGTH} characters each.")
    parsed: list[tuple[str, MatchSpec | Requirement]] = [(text, _match_spec(text)) for text in specs]
    parsed += [(text, _requirement(text)) for text in pip]
    names = {canonicalize_name(each.name) for _, each in parsed}
    framework = next((f for f in frameworks().values() if names & set(f.all_names)), default_framework())
    return Request(framework, tuple(_item(text, each, framework) for text, each in parsed), cpu)


def _match_spec(text: str) -> MatchSpec:
    try:
        spec = MatchSpec(text)
    except (CondaError, ValueError, TypeError, re.error) as error:
        problem = str(error).strip().splitlines()[0]
    else:
        if "url" in spec or "fn" in spec:
            problem = "name a package, not a file"
        elif not re.fullmatch(r"[a-z0-9_][a-z0-9_.+-]*", spec.name.lower()):
            problem = "it does not start with a package's name"
        else:
            return MatchSpec(spec, name=spec.name.lower())
    raise Refusal(Cause.BAD_INPUT, without_credentials(f"Cannot read the spec '{text}': {problem}"))


def _requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        problem = str(error).splitlines()[0]
    else:
        if not requirement.url:
            return requirement
        problem = "name a package on the index, not an address"
    raise Refusal(Cause.BAD_INPUT, without_credentials(f"Cannot read the --pip requirement '{text}': {problem}"))


def _item(text: str, parsed: MatchSpec | Requirement, framework: Framework) -> Item:
    text = without_credentials(text)
    name = canonicalize_name(parsed.name)
    role = _role(name, framework, from_conda=not isinstance(parsed, Requirement))
    if isinstance(parsed, Requirement):
        return Item(text, name, from_pep440(parsed.specifier), role, requirement=parsed)
    return Item(text, parsed.name, str(parsed.version or ANY), role, spec=parsed)


def _role(name: str, framework: Framework, *, from_conda: bool) -> Role:
    roles: dict[Role, Sequence[str | None]] = {
        "framework": framework.all_names,
        "companion": framework.data.get("companion_names", ()),
        "python": ["python"] if from_conda else [],
        "cuda": cuda.CUDA_PACKAGES if from_conda else [family.wheel_anchor for family in cuda.families()],
        "cudnn": cuda.CUDNN_PACKAGES if from_conda else [family.wheel_cudnn for family in cuda.families()],
    }
    return next((role for role, names in roles.items() if name in names), "other")
