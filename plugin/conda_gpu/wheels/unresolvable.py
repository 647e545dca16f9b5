"""Explain why no set of wheels satisfies a request."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from packaging.version import Version
from resolvelib.structs import RequirementInformation

from .candidates import Candidate, Dependency, Key
from .finder import Finder
from .index import WheelIndex
from .provider import Provider
from .target import Target

#: A requirement and who made it, as "name version", or None for the request and the constraints.
Demand = tuple[Requirement, str | None]


class Unresolvable(Exception):
    def __init__(
        self,
        message: str,
        name: str,
        demands: Iterable[Demand] = (),
        provided: str | None = None,
        missing: bool = False,
    ) -> None:
        super().__init__(message)
        #: The canonical name of the package that could not be satisfied.
        self.name = name
        self.demands = tuple(demands)
        #: The version that conda provides, if that version is the obstacle.
        self.provided = provided
        #: One demand has no usable file even taken alone. Otherwise the demands contradict each other.
        self.missing = missing


def explain(
    provider: Provider, causes: Sequence[RequirementInformation[Dependency, Candidate]], gave_up: bool = False
) -> Unresolvable:
    """Return the error for resolvelib's causes. `gave_up` says that the search ended before trying everything.

    resolvelib lists the causes in the order it met them, so the first concerns the versions that we wanted most.
    """
    name = causes[0].requirement.key.name
    demands = _demands(provider, name, causes)
    finder = provider.finder
    end = " (other versions were tried, but not all)." if gave_up else "."
    if name in provider.provided:
        version = provider.provided[name]
        installed = provider.from_conda(Key(name))
        unmet = [demand for demand in demands if not installed.satisfies(demand[0])]
        if unmet:
            return Unresolvable(f"conda provides {name} {version}, but {_describe(unmet)}{end}", name, demands, version)
    else:
        for demand in demands:
            if next(finder.find_files(name, [demand[0]]), None) is None:
                message = f"{_describe([demand])}, but {_why_missing(finder, name, demand[0])}{end}"
                return Unresolvable(message, name, demands, missing=True)
    return Unresolvable(f"no version of {name} for {finder.target} fits: {_describe(demands)}{end}", name, demands)


def _demands(
    provider: Provider, name: str, causes: Sequence[RequirementInformation[Dependency, Candidate]]
) -> list[Demand]:
    demands: dict[tuple[str, str | None], Demand] = {}
    versions: dict[str, str] = {}
    for dependency, parent in causes:
        # Only the first version that was tried of each parent is named. The rest would repeat it.
        if dependency.key.name == name and parent and not dependency.pins_base:
            who = versions.setdefault(parent.key.name, str(parent))
            if who == str(parent):
                demands[str(dependency.requirement), who] = (dependency.requirement, who)
    demands.update({(str(limit), None): (limit, None) for limit in provider.limits.get(name, ())})
    if not demands:
        dependency = causes[0].requirement
        return [(dependency.requirement, None)]
    return list(demands.values())


def _describe(demands: Iterable[Demand]) -> str:
    clauses = []
    for requirement, who in demands:
        text = f"{requirement.name}{requirement.specifier}"
        clauses.append(f"{who} needs {text}" if who else f"{text} is asked for")
    return " and ".join(dict.fromkeys(clauses))


def _why_missing(finder: Finder, name: str, requirement: Requirement) -> str:
    index = finder.index
    known = index.versions(name)
    if not index.sources:
        return "pip's no-index setting leaves nowhere to look"
    if not known:
        return f"there is no such package at {' or '.join(source.url for source in index.sources)}"
    versions = list(requirement.specifier.filter(known, prereleases=True))
    if not versions:
        return f"the index has no such version (its newest is {known[0]})"
    return _why_no_wheel(index, finder.target, name, versions)


def _why_no_wheel(index: WheelIndex, target: Target, name: str, versions: Sequence[Version]) -> str:
    wheels = [file for version in versions for file in index.wheels(name, version, target)]
    local = next((file.version for file in wheels if file.version.local and not file.yanked), None)
    if local:
        return f"the only wheel for {target} is the variant {local}, which must be asked for as {name}=={local}"
    if wheels and all(file.yanked for file in wheels):
        return f"its wheels for {target} were withdrawn (yanked), and only an exact version selects one"
    if not wheels and any(index.sdists(name, version, target) for version in versions):
        return f"it has no wheel for {target}, only a source distribution, which is not built unasked"
    return f"it has no wheel for {target}"
