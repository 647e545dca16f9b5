"""What the user asked for, sorted into the parts of the stack and everything else."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from conda import CondaError
from conda.models.match_spec import MatchSpec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..catalogue import cuda
from ..catalogue.frameworks import Companion, Framework, framework_of, frameworks
from ..catalogue.ranges import ANY, from_pep440, intersect, lowest_version
from ..errors import Cause, Refusal
from ..model import Manager, Origin
from ..projects.files import Project
from ..scrubbing import without_credentials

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
    #: The framework that it is, or that it is the companion of.
    framework: Framework | None = None


@dataclass(frozen=True)
class Request:
    frameworks: tuple[Framework, ...]
    items: tuple[Item, ...]
    cpu: bool = False
    #: With CUDA's compiler.
    nvcc: bool = False
    #: What the files of -f and --template say. The planner turns that into items, once it knows the machine.
    project: Project | None = field(default=None, compare=False)
    origin: Origin | None = None

    def with_specs(
        self, specs: Sequence[str], pip: Sequence[str] | None = None, implied: Iterable[Framework] = ()
    ) -> Request:
        """The same options and files, with other specs."""
        other = parse_request(specs, self.pip if pip is None else pip, implied=implied)
        return replace(self, frameworks=other.frameworks, items=other.items)

    def of(self, *roles: Role) -> list[Item]:
        return [item for item in self.items if item.role in roles]

    def about(self, framework: Framework, companion: Companion | None = None) -> Request:
        """Without the items of other frameworks. With `companion`, without those of other companions too."""

        def kept(item: Item) -> bool:
            if item.role == "companion" and companion and item.name not in companion.names:
                return False
            return item.framework in (None, framework)

        return replace(self, frameworks=(framework,), items=tuple(filter(kept, self.items)))

    def versions(self, role: Role) -> str:
        return intersect(*(item.versions for item in self.of(role)))

    def starts(self) -> dict[Framework, str]:
        """The lowest version that is asked for of each framework, where one is."""
        wanted = {each: self.about(each).versions("framework") for each in self.frameworks}
        return {
            each: start for each, versions in wanted.items() if versions != ANY and (start := lowest_version(versions))
        }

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

    @property
    def extras(self) -> set[str]:
        return {canonicalize_name(extra) for each in self.requirements("framework") for extra in each.extras}

    def allows(self, manager: Manager) -> bool:
        """Whether the framework may come from this manager. A build string or a channel asks for conda's."""
        specs = self.conda_specs("framework")
        if manager == "conda":
            wheel_names = {name for framework in self.frameworks for name in framework.selectors}
            return not self.requirements("framework") and not wheel_names & {spec.name for spec in specs}
        return not any((spec.get_raw_value("build") or "*") != "*" or "channel" in spec for spec in specs)

    def allows_runtime(self, manager: Manager) -> bool:
        """Whether CUDA may come from this manager. Naming one manager's runtime package asks for that manager."""
        if manager == "pip":
            # The other names for CUDA only state its version.
            return not {spec.name for spec in self.conda_specs("cuda", "cudnn")} - {"cuda-version", "pytorch-cuda"}
        extras = {extra for framework in self.frameworks for extra in framework.data.get("runtime_extras", ())}
        return not self.requirements("cuda", "cudnn") and not extras & self.extras


def parse_request(
    specs: Sequence[str], pip: Sequence[str] = (), *, cpu: bool = False, implied: Iterable[Framework] = ()
) -> Request:
    """`implied` has the frameworks to plan although no spec names them."""
    if len(specs) + len(pip) > MAX_SPECS or any(len(text) > MAX_SPEC_LENGTH for text in (*specs, *pip)):
        raise Refusal(Cause.BAD_INPUT, f"The limit is {MAX_SPECS} specs of {MAX_SPEC_LENGTH} characters each.")
    parsed: list[tuple[str, MatchSpec | Requirement]] = [(text, _match_spec(text)) for text in specs]
    parsed += [(text, _requirement(text)) for text in pip]
    names = [canonicalize_name(each.name) for _, each in parsed]
    wanted = {*implied, *filter(None, map(framework_of, names))}
    # A companion follows a framework that is there, and otherwise brings the first that has it.
    for name in sorted(names, key=lambda name: len(_owners(name))):
        if (owners := _owners(name)) and not wanted & set(owners):
            wanted.add(owners[0])
    chosen = tuple(framework for framework in frameworks().values() if framework in wanted)
    return Request(chosen, tuple(_item(text, each, chosen) for text, each in parsed), cpu)


def _owners(name: str) -> list[Framework]:
    return [each for each in frameworks().values() if any(name in companion.names for companion in each.companions)]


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
    raise Refusal(Cause.BAD_INPUT, f"Cannot read the spec '{text}': {problem}")


def _requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        problem = str(error).splitlines()[0]
    else:
        if not requirement.url:
            return requirement
        problem = "name a package on the index, not an address"
    raise Refusal(Cause.BAD_INPUT, f"Cannot read the --pip requirement '{text}': {problem}")


def _item(text: str, parsed: MatchSpec | Requirement, chosen: Sequence[Framework]) -> Item:
    text, name = without_credentials(text), canonicalize_name(parsed.name)
    from_conda = not isinstance(parsed, Requirement)
    framework = framework_of(name) or next((owner for owner in _owners(name) if owner in chosen), None)
    role = ("framework" if framework_of(name) else "companion") if framework else _role(name, from_conda=from_conda)
    if isinstance(parsed, Requirement):
        return Item(text, name, from_pep440(parsed.specifier), role, None, parsed, framework)
    return Item(text, parsed.name, str(parsed.version or ANY), role, parsed, None, framework)


def _role(name: str, *, from_conda: bool) -> Role:
    roles: dict[Role, Sequence[str | None]] = {
        "python": ["python"] if from_conda else [],
        "cuda": cuda.CUDA_PACKAGES if from_conda else [family.wheel_anchor for family in cuda.families()],
        "cudnn": cuda.CUDNN_PACKAGES if from_conda else [family.wheel_cudnn for family in cuda.families()],
    }
    return next((role for role, names in roles.items() if name in names), "other")


def with_specifier(requirement: Requirement, specifier: str) -> Requirement:
    """Return a copy that asks for other versions, with the same extras and marker."""
    other = Requirement(str(requirement))
    other.specifier = SpecifierSet(specifier)
    return other
