"""Parse a request, and sort its entries into the parts of the GPU stack and everything else."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from conda import CondaError
from conda.models.match_spec import MatchSpec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..catalogue import cuda, packages
from ..catalogue.framework_rows import Companion
from ..catalogue.frameworks import Framework, framework_of, frameworks
from ..catalogue.gpu_packages import Variant, bare_name
from ..catalogue.ranges import ANY, from_pep440, intersect, lowest_version
from ..errors import Cause, Refusal
from ..model import Manager, Request, RequestEntry
from ..scrubbing import without_credentials

MAX_SPECS = 2000
MAX_SPEC_LENGTH = 1000

Role = Literal["framework", "companion", "python", "cuda", "cudnn", "other"]


@dataclass(frozen=True)
class Item:
    """A request's entry, parsed. It has either a conda spec or a wheel requirement."""

    entry: RequestEntry
    name: str
    #: The versions that it allows, as a range in conda's syntax.
    versions: str
    role: Role
    spec: MatchSpec | None = None
    requirement: Requirement | None = None
    #: The framework that it is, or that it is the companion of.
    framework: Framework | None = None
    #: What its bare name stands for in this search. `name` and `requirement` are then the variant's.
    variant: Variant | None = None

    @property
    def text(self) -> str:
        return self.entry.text

    @property
    def project(self) -> str:
        """The package's name on the wheel index."""
        return packages.project_name(self.name, self.entry.manager)

    @property
    def key(self) -> str:
        """A name that is the same for every way to ask for one thing, such as `torch` and `pytorch-gpu`."""
        if self.role == "framework" and self.framework:
            return self.framework.name
        if self.role in ("other", "companion"):
            return bare_name(packages.project_name(self.name.removesuffix("-gpu"), self.entry.manager))
        return self.role


@dataclass(frozen=True)
class ParsedRequest:
    source: Request
    #: The frameworks to fit: those that are named, and those that are implied.
    frameworks: tuple[Framework, ...]
    items: tuple[Item, ...]
    #: The one framework is there only because it is the default.
    by_default: bool = False

    @property
    def cpu(self) -> bool:
        return self.source.cpu

    @property
    def extras(self) -> set[str]:
        """The extras that are asked of the frameworks' wheels."""
        return {canonicalize_name(extra) for each in self.requirements("framework") for extra in each.extras}

    def of(self, *roles: Role) -> list[Item]:
        return [item for item in self.items if item.role in roles]

    def texts(self, *roles: Role) -> tuple[str, ...]:
        texts = [item.text for item in self.of(*roles)]
        if "cuda" in roles:
            texts += [item.variant.requirement for item in self.items if item.variant and item.variant.cuda != ANY]
        return tuple(texts)

    def versions(self, role: Role) -> str:
        """Return the range that all of the items of a role allow."""
        ranges = [item.versions for item in self.of(role)]
        if role == "cuda":
            ranges += [item.variant.cuda for item in self.items if item.variant]
        return intersect(*ranges)

    def with_variants(self, variants: Mapping[RequestEntry, Variant]) -> ParsedRequest:
        """Let some entries' bare names stand for one of their variants."""

        def changed(item: Item) -> Item:
            variant = variants.get(item.entry)
            if variant is None or item.requirement is None:
                return item
            requirement = Requirement(variant.requirement)
            requirement.extras |= item.requirement.extras
            requirement.specifier, requirement.marker = item.requirement.specifier, item.requirement.marker
            return replace(item, name=variant.name, requirement=requirement, variant=variant)

        return replace(self, items=tuple(map(changed, self.items)))

    def with_frameworks(self, implied: Iterable[Framework]) -> ParsedRequest:
        variants = {item.entry: item.variant for item in self.items if item.variant}
        return parse(self.source, implied).with_variants(variants)

    def conda_specs(self, *roles: Role) -> list[MatchSpec]:
        return [item.spec for item in self.of(*roles) if item.spec]

    def requirements(self, *roles: Role) -> list[Requirement]:
        return [item.requirement for item in self.of(*roles) if item.requirement]

    def about(self, framework: Framework, companion: Companion | None = None) -> ParsedRequest:
        """Leave out the items of other frameworks. With `companion`, leave out those of other companions too."""

        def kept(item: Item) -> bool:
            if item.role == "companion" and companion and item.name not in companion.names:
                return False
            return item.framework in (None, framework)

        return replace(self, frameworks=(framework,), items=tuple(filter(kept, self.items)))

    def lowest_versions(self) -> dict[Framework, str]:
        """Return the lowest version that is asked for of each framework that has a limit."""
        lowest = {}
        for framework in self.frameworks:
            versions = self.about(framework).versions("framework")
            if versions != ANY and (version := lowest_version(versions)):
                lowest[framework] = version
        return lowest

    def allows(self, manager: Manager) -> bool:
        """Say whether the framework may come from this manager. A build string or a channel asks for conda's."""
        specs = self.conda_specs("framework")
        if manager == "conda":
            wheel_names = {name for framework in self.frameworks for name in framework.selectors}
            return not self.requirements("framework") and not wheel_names & {spec.name for spec in specs}
        return not any(names_a_build(spec) for spec in specs)

    def allows_runtime(self, manager: Manager) -> bool:
        """Say whether CUDA may come from this manager. Naming one manager's runtime package asks for that manager."""
        if manager == "pip":
            # These two names only state a version of CUDA.
            return not {spec.name for spec in self.conda_specs("cuda", "cudnn")} - {"cuda-version", "pytorch-cuda"}
        extras = {extra for framework in self.frameworks for extra in framework.runtime_extras}
        return not self.requirements("cuda", "cudnn") and not extras & self.extras


def entries_of(specs: Iterable[str], pip: Iterable[str] = ()) -> tuple[RequestEntry, ...]:
    """Turn conda specs and wheel requirements into entries. Refuse any that cannot be read."""
    pairs: list[tuple[str, Manager]] = [(text, "conda") for text in specs]
    pairs += [(text, "pip") for text in pip]
    if len(pairs) > MAX_SPECS or any(len(text) > MAX_SPEC_LENGTH for text, _ in pairs):
        raise Refusal(Cause.BAD_INPUT, f"The limit is {MAX_SPECS} specs of {MAX_SPEC_LENGTH} characters each.")
    for text, manager in pairs:
        _parsed(text, manager)
    return tuple(RequestEntry(without_credentials(text), manager) for text, manager in pairs)


def items_of(specs: Iterable[str], pip: Iterable[str] = ()) -> tuple[Item, ...]:
    return parse(Request(entries_of(specs, pip))).items


def parse(request: Request, implied: Iterable[Framework] = ()) -> ParsedRequest:
    """Parse a request. `implied` has further frameworks to fit."""
    names = [canonicalize_name(_parsed(entry.text, entry.manager).name) for entry in request.entries]
    wanted = {*implied, *filter(None, map(framework_of, (*request.frameworks, *names)))}
    # A companion follows a framework that is there. Otherwise it brings the first framework that has it.
    for owners in sorted(filter(None, map(_owners, names)), key=len):
        if not wanted & set(owners):
            wanted.add(owners[0])
    chosen = tuple(framework for framework in frameworks().values() if framework in wanted)
    return ParsedRequest(request, chosen, tuple(_item(entry, chosen) for entry in request.entries))


def names_a_build(spec: MatchSpec) -> bool:
    """Say whether a spec asks for a particular build string or channel."""
    return (spec.get_raw_value("build") or "*") != "*" or "channel" in spec


def with_specifier(requirement: Requirement, specifier: str) -> Requirement:
    """Return a copy that asks for other versions, with the same extras and marker."""
    other = Requirement(str(requirement))
    other.specifier = SpecifierSet(specifier)
    return other


def _owners(name: str) -> list[Framework]:
    """Return the frameworks that have a package as their companion."""
    return [each for each in frameworks().values() if any(name in companion.names for companion in each.companions)]


# A project's request is parsed again each time that one of its entries is relaxed.
@lru_cache(maxsize=4 * MAX_SPECS)
def _parsed(text: str, manager: Manager) -> MatchSpec | Requirement:
    return _match_spec(text) if manager == "conda" else _requirement(text)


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


def _item(entry: RequestEntry, chosen: Sequence[Framework]) -> Item:
    parsed = _parsed(entry.text, entry.manager)
    name = canonicalize_name(parsed.name)
    role: Role = "framework"
    framework = framework_of(name)
    if framework is None:
        framework = next((owner for owner in _owners(name) if owner in chosen), None)
        role = "companion" if framework else _role(name, entry.manager)
    if isinstance(parsed, Requirement):
        return Item(entry, name, from_pep440(parsed.specifier), role, None, parsed, framework)
    return Item(entry, parsed.name, str(parsed.version or ANY), role, parsed, None, framework)


def _role(name: str, manager: Manager) -> Role:
    if manager == "conda":
        if name == "python":
            return "python"
        if name in cuda.CUDA_PACKAGES:
            return "cuda"
        if name in cuda.CUDNN_PACKAGES:
            return "cudnn"
    elif any(name == family.wheel_anchor for family in cuda.families()):
        return "cuda"
    elif any(name == family.wheel_cudnn for family in cuda.families()):
        return "cudnn"
    return "other"
