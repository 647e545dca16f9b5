"""Choose one file for each package that a request needs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timezone
from types import MappingProxyType

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from resolvelib import BaseReporter, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Criterion, Resolution
from resolvelib.structs import RequirementInformation

from ..model import Package
from .candidates import Candidate, Dependency, Key, Wanted, to_dependencies
from .files import canonical
from .finder import Finder
from .index import WheelIndex
from .provider import Provider
from .single_pass import choose_without_backtracking
from .target import Target
from .unresolvable import explain

MAX_ROUNDS = 3000
#: Every version tried costs a request, so the search gives up after so many of one package have failed.
MAX_REJECTED = 100
#: It gives up sooner when a conda package is the obstacle, since the caller can choose another version of that.
MAX_REJECTED_BY_CONDA = 25

_Causes = list[RequirementInformation[Dependency, Candidate]]


def resolve(
    index: WheelIndex,
    target: Target,
    wanted: Sequence[Wanted],
    *,
    constraints: Sequence[Requirement] = (),
    provided: Mapping[str, str] = MappingProxyType({}),
    source_only: Collection[str] = (),
    preferred: Mapping[str, str] = MappingProxyType({}),
) -> tuple[Package, ...]:
    """Return the files to install, sorted by name. Raise Unresolvable, or Refusal if the index cannot be read.

    `constraints`, like pip's own, limit a package only if it is needed.
    `provided` has the versions that conda supplies. They are fixed, and are not returned.
    `source_only` names the packages that may come as sdists when no wheel will do. Their dependencies are not read.
    `preferred` has the version to try first, by canonical name.
    """
    finder = Finder(index, target, {canonical(name) for name in source_only}, preferred)
    roots = []
    for item in wanted:
        if target.needs(item.requirement):
            roots += to_dependencies(item.requirement, _with_zone(item.before))
        if item.file:
            finder.pin_file(item.file)
    provider = Provider(
        finder,
        roots,
        [limit for limit in (*constraints, *index.settings.constraints) if target.needs(limit)],
        {canonical(name): version for name, version in provided.items() if not index.is_named(canonical(name))},
    )
    provider.prefetch(roots)
    chosen = choose_without_backtracking(provider, roots)
    return _to_packages(provider, _search(provider, roots) if chosen is None else list(chosen.values()))


def _to_packages(provider: Provider, chosen: list[Candidate]) -> tuple[Package, ...]:
    """Return a package for each chosen file. The dependencies of its chosen extras are merged into its own."""
    ranges: dict[str, dict[str, SpecifierSet]] = defaultdict(lambda: defaultdict(SpecifierSet))
    for candidate in chosen:
        for dependency in provider.dependencies_of(candidate):
            if dependency.key.name != candidate.key.name:
                ranges[candidate.key.name][dependency.key.name] &= dependency.requirement.specifier
    files = [candidate.file for candidate in chosen if candidate.file and not candidate.key.extra]
    return tuple(
        Package(
            name=file.name,
            version=str(file.version),
            manager="pip",
            url=file.url,
            sha256=file.sha256,
            md5=None if file.sha256 else file.md5,
            size=provider.finder.index.size_of(file),
            dependencies={name: str(limit) or "*" for name, limit in sorted(ranges[file.name].items())},
        )
        for file in sorted(files, key=lambda file: file.name)
    )


def _search(provider: Provider, roots: list[Dependency]) -> list[Candidate]:
    """Run resolvelib, and return the candidates that the roots depend on, directly or not."""
    effort_limit = _EffortLimit(provider)
    try:
        # `Resolver` is not used: its last step recurses without end when dropped packages require each other.
        pins = Resolution(provider, effort_limit).resolve(roots, max_rounds=MAX_ROUNDS).mapping
    except ResolutionImpossible as error:
        raise explain(provider, list(error.causes)) from None
    except ResolutionTooDeep:
        causes = effort_limit.latest_causes or [RequirementInformation(roots[0], None)]
        raise explain(provider, causes, gave_up=True) from None
    reached: dict[Key, Candidate] = {}
    waiting: _Causes = [RequirementInformation(dependency, None) for dependency in roots]
    while waiting:
        cause = waiting.pop()
        key = cause.requirement.key
        # resolvelib forgets what an invalidated choice required, even if it keeps that choice in the end.
        if not pins[key].satisfies(cause.requirement.requirement):
            raise explain(provider, [cause], gave_up=True)
        if key not in reached:
            reached[key] = pins[key]
            waiting += (
                RequirementInformation(dependency, pins[key]) for dependency in provider.get_dependencies(pins[key])
            )
    return list(reached.values())


class _EffortLimit(BaseReporter[Dependency, Candidate, Key]):
    """Ends a search that is trying every old version of a package."""

    def __init__(self, provider: Provider) -> None:
        self.latest_causes: _Causes = []
        self._provider = provider
        self._first_causes: dict[tuple[str, str], _Causes] = {}
        self._rejected: dict[tuple[str, str], set[Candidate]] = defaultdict(set)
        self._dead_ends: Counter[str] = Counter()

    def rejecting_candidate(self, criterion: Criterion[Dependency, Candidate], candidate: Candidate) -> None:
        causes = list(criterion.information)
        obstacle = causes[0].requirement.key.name
        # Trying an extra's versions until one matches its base package costs no request, so it is not counted.
        if obstacle != candidate.key.name:
            pair = (candidate.key.name, obstacle)
            self.latest_causes = self._first_causes.setdefault(pair, causes)
            self._rejected[pair].add(candidate)
            self._check(obstacle, len(self._rejected[pair]), self.latest_causes)

    def resolving_conflicts(self, causes: Collection[RequirementInformation[Dependency, Candidate]]) -> None:
        """Count backtracking too. A conflict deeper down can use up a package's versions and reject none."""
        obstacle = next(iter(causes)).requirement.key.name
        self._dead_ends[obstacle] += 1
        self._check(obstacle, self._dead_ends[obstacle], self._first_causes.setdefault(("", obstacle), list(causes)))

    def _check(self, obstacle: str, failures: int, causes: _Causes) -> None:
        if failures >= (MAX_REJECTED_BY_CONDA if obstacle in self._provider.provided else MAX_REJECTED):
            raise explain(self._provider, causes, gave_up=True)


def _with_zone(time: datetime | None) -> datetime | None:
    return time.replace(tzinfo=timezone.utc) if time and time.tzinfo is None else time
