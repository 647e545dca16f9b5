"""Present the wheel index and conda's packages to resolvelib."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version
from resolvelib import AbstractProvider
from resolvelib.structs import RequirementInformation

from .candidates import Candidate, Dependency, Key, refuse_address, to_dependencies
from .files import canonical
from .finder import Finder, is_pin

#: These packages ignore a preferred date. Nobody wants an old list of certificate authorities.
_ALWAYS_NEWEST = ("certifi",)


class Provider(AbstractProvider[Dependency, Candidate, Key]):
    def __init__(
        self,
        finder: Finder,
        roots: Sequence[Dependency],
        constraints: Iterable[Requirement],
        provided: Mapping[str, str],
    ) -> None:
        self.finder = finder
        self.provided = provided
        self._direct = {root.key.name for root in roots}
        self._newest = {*_ALWAYS_NEWEST, *(root.key.name for root in roots if root.before is None)}
        self._prefetched: set[str] = set()
        self._satisfied: dict[Dependency, Candidate] = {}
        #: The request's own requirements and the constraints, by name. They apply whoever depends on the package.
        #: The order of the request therefore does not matter.
        self.limits: dict[str, list[Requirement]] = {}
        requested = [root.requirement for root in roots if not root.key.extra]
        for requirement in (*requested, *constraints):
            self.limits.setdefault(canonical(requirement.name), []).append(requirement)

    def identify(self, requirement_or_candidate: Dependency | Candidate) -> Key:
        return requirement_or_candidate.key

    def is_satisfied_by(self, requirement: Dependency, candidate: Candidate) -> bool:
        # resolvelib asks this of every requirement again after each choice.
        if self._satisfied.get(requirement) is candidate:
            return True
        if not candidate.satisfies(requirement.requirement):
            return False
        self._satisfied[requirement] = candidate
        return True

    def get_preference(
        self,
        identifier: Key,
        resolutions: Mapping[Key, Candidate],
        candidates: Mapping[Key, Iterator[Candidate]],
        information: Mapping[Key, Iterator[RequirementInformation[Dependency, Candidate]]],
        backtrack_causes: Sequence[RequirementInformation[Dependency, Candidate]],
    ) -> tuple[bool | str, ...]:
        dependencies = [item.requirement for item in information[identifier]]
        return (
            # A package whose chosen version has just been invalidated is chosen again before anything builds on it.
            identifier not in resolutions,
            not any(is_pin(clause) for dependency in dependencies for clause in dependency.requirement.specifier),
            not any(cause.requirement.key == identifier for cause in backtrack_causes),
            identifier.name not in self._direct,
            # Packages with a preferred date go first, so that the date reaches a shared dependency in time.
            not any(dependency.before for dependency in dependencies),
            identifier.name,
            not identifier.extra,
        )

    def find_matches(
        self,
        identifier: Key,
        requirements: Mapping[Key, Iterator[Dependency]],
        incompatibilities: Mapping[Key, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        name = identifier.name
        # An extra must also meet what is required of its base package.
        dependencies: list[Dependency] = []
        for key in {identifier, Key(name)}:
            if key in requirements:
                dependencies += requirements[key]
        limits = self.limits.get(name, ())
        for limit in limits:
            refuse_address(limit, "A constraint takes")
        required = [*(dependency.requirement for dependency in dependencies), *limits]
        before = self._preferred_date(name, dependencies)
        rejected = set(incompatibilities[identifier])

        def matches() -> Iterator[Candidate]:
            return (each for each in self._candidates(identifier, required, before) if each not in rejected)

        return matches

    def _candidates(self, key: Key, required: Sequence[Requirement], before: datetime | None) -> Iterator[Candidate]:
        if key.name in self.provided:
            candidate = self.from_conda(key, before)
            if all(map(candidate.satisfies, required)):
                yield candidate
        else:
            for file in self.finder.find_files(key.name, required, before):
                yield Candidate(key, file.version, file, before)

    def get_dependencies(self, candidate: Candidate) -> Iterator[Dependency]:
        name, extra = candidate.key
        if extra and candidate.file:
            # This comes first, so that a version that the base package cannot have is dropped with no metadata read.
            yield Dependency(Key(name), Requirement(f"{name}=={candidate.version}"), candidate.before, pins_base=True)
        dependencies = self.dependencies_of(candidate)
        # These come next, so that a conflict with conda's packages shows before anything is fetched.
        yield from (dependency for dependency in dependencies if dependency.key.name in self.provided)
        others = [dependency for dependency in dependencies if dependency.key.name not in self.provided]
        self.prefetch(others)
        yield from others

    def dependencies_of(self, candidate: Candidate) -> list[Dependency]:
        """Return what a package depends on for the target. For an extra, return only what the extra adds."""
        index = self.finder.index
        target = self.finder.target
        name, extra = candidate.key
        file = candidate.file
        if file is None and extra and candidate.version:
            # conda provides the base package, so the extra is read from the wheel of the same version.
            file = next((each for each in index.wheels(name, candidate.version, target) if each.is_wheel), None)
        if file is None or not index.knows_requirements(file):
            return []
        dependencies = []
        for requirement in index.requirements(file):
            if target.needs(requirement, extra) and not (extra and target.needs(requirement)):
                dependencies += to_dependencies(requirement, candidate.before, candidate)
        return dependencies

    def from_conda(self, key: Key, before: datetime | None = None) -> Candidate:
        try:
            version = Version(self.provided[key.name])
        except InvalidVersion:
            version = None
        return Candidate(key, version, None, before)

    def prefetch(self, dependencies: Iterable[Dependency]) -> None:
        """Fetch, in the background, the listings and the metadata that will probably be asked for next."""
        for dependency in dependencies:
            if dependency.key.name not in self.provided and dependency.key.name not in self._prefetched:
                self._prefetched.add(dependency.key.name)
                self.finder.index.background.start(partial(self._prefetch_likely_file, dependency))

    def _prefetch_likely_file(self, dependency: Dependency) -> None:
        name = dependency.key.name
        required = [dependency.requirement, *self.limits.get(name, ())]
        before = self._preferred_date(name, [dependency])
        file = next(self.finder.find_files(name, required, before, guess=True), None)
        if file and self.finder.index.read_ahead(file):
            self.prefetch(self.dependencies_of(Candidate(Key(name), file.version, file, before)))

    def _preferred_date(self, name: str, dependencies: Iterable[Dependency]) -> datetime | None:
        if name in self._newest:
            return None
        return min((dependency.before for dependency in dependencies if dependency.before), default=None)
