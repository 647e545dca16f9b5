"""Why no set of wheels fits, in the user's terms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from resolvelib.structs import RequirementInformation

from .chooser import Chooser
from .needs import Candidate, Key, Need
from .provider import Provider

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
        #: conda's version of it, if that is what blocks.
        self.provided = provided
        #: No usable file meets one of the demands even taken alone, as opposed to demands that contradict each other.
        self.missing = missing


def explain(
    provider: Provider, causes: Sequence[RequirementInformation[Need, Candidate]], gave_up: bool = False
) -> Unresolvable:
    """resolvelib lists the causes in the order it met them, so the first concerns the versions that we wanted most."""
    name = causes[0].requirement.key.name
    demands = _demands(provider, name, causes)
    chooser = provider.chooser
    end = " (other versions were tried, but not all)." if gave_up else "."
    if name in provider.provided:
        version, installed = provider.provided[name], provider.from_conda(Key(name))
        if unmet := [demand for demand in demands if not installed.satisfies(demand[0])]:
            return Unresolvable(f"conda provides {name} {version}, but {_say(unmet)}{end}", name, demands, version)
    else:
        for demand in demands:
            if next(chooser.choices(name, [demand[0]]), None) is None:
                message = f"{_say([demand])}, but {_why_missing(chooser, name, demand[0])}{end}"
                return Unresolvable(message, name, demands, missing=True)
    return Unresolvable(f"no version of {name} for {chooser.target} fits: {_say(demands)}{end}", name, demands)


def _demands(provider: Provider, name: str, causes: Sequence[RequirementInformation[Need, Candidate]]) -> list[Demand]:
    demands: dict[tuple[str, str | None], Demand] = {}
    versions: dict[str, str] = {}
    for need, parent in causes:
        # Of the versions of a parent that were tried, only the first: the rest would repeat it.
        if need.key.name == name and parent and not need.is_tie:
            who = versions.setdefault(parent.key.name, str(parent))
            if who == str(parent):
                demands[str(need.requirement), who] = (need.requirement, who)
    demands.update({(str(limit), None): (limit, None) for limit in provider.limits.get(name, ())})
    if not demands:
        need = causes[0].requirement
        return [(need.requirement, None)]
    return list(demands.values())


def _say(demands: Iterable[Demand]) -> str:
    clauses = []
    for requirement, who in demands:
        text = f"{requirement.name}{requirement.specifier}"
        clauses.append(f"{who} needs {text}" if who else f"{text} is asked for")
    return " and ".join(dict.fromkeys(clauses))


def _why_missing(chooser: Chooser, name: str, requirement: Requirement) -> str:
    index, target = chooser.index, chooser.target
    known = index.versions(name)
    if not index.sources:
        return "pip's no-index setting leaves nowhere to look"
    if not known:
        return f"there is no such package at {' or '.join(source.url for source in index.sources)}"
    versions = list(requirement.specifier.filter(known, prereleases=True))
    if not versions:
        return f"the index has no such version (its newest is {known[0]})"
    wheels = [file for version in versions for file in index.wheels(name, version, target)]
    if local := next((file.version for file in wheels if file.version.local and not file.yanked), None):
        return f"the only wheel for {target} is the variant {local}, which must be asked for as {name}=={local}"
    if wheels and all(file.yanked for file in wheels):
        return f"its wheels for {target} were withdrawn (yanked), and only an exact version selects one"
    if not wheels and any(index.sdists(name, version, target) for version in versions):
        return f"it has no wheel for {target}, only a source distribution, which is not built here"
    return f"it has no wheel for {target}"
