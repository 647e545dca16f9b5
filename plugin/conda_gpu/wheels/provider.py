"""The wheel index and conda's packages, as resolvelib wants to see them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version
from resolvelib import AbstractProvider
from resolvelib.structs import RequirementInformation

from .chooser import Chooser, is_pin
from .files import canonical
from .needs import Candidate, Key, Need, needs_of, refuse_address

#: An old list of certificate authorities is never what anyone wants.
_ALWAYS_NEWEST = ("certifi",)


class Provider(AbstractProvider[Need, Candidate, Key]):
    def __init__(
        self, chooser: Chooser, roots: Sequence[Need], constraints: Iterable[Requirement], provided: Mapping[str, str]
    ) -> None:
        self.chooser = chooser
        self.provided = provided
        self._direct = {need.key.name for need in roots}
        self._newest = {*_ALWAYS_NEWEST, *(need.key.name for need in roots if need.before is None)}
        self._guessed: set[str] = set()
        #: What holds for a name whoever asks for it. With the request among them, its order does not matter.
        self.limits: dict[str, list[Requirement]] = {}
        for requirement in (*(need.requirement for need in roots if not need.key.extra), *constraints):
            self.limits.setdefault(canonical(requirement.name), []).append(requirement)

    def identify(self, requirement_or_candidate: Need | Candidate) -> Key:
        return requirement_or_candidate.key

    def is_satisfied_by(self, requirement: Need, candidate: Candidate) -> bool:
        return candidate.satisfies(requirement.requirement)

    def get_preference(
        self,
        identifier: Key,
        resolutions: Mapping[Key, Candidate],
        candidates: Mapping[Key, Iterator[Candidate]],
        information: Mapping[Key, Iterator[RequirementInformation[Need, Candidate]]],
        backtrack_causes: Sequence[RequirementInformation[Need, Candidate]],
    ) -> tuple[bool | str, ...]:
        needs = [item.requirement for item in information[identifier]]
        return (
            # A choice that has just been overruled is made again before anything builds on it.
            identifier not in resolutions,
            not any(is_pin(clause) for need in needs for clause in need.requirement.specifier),
            not any(cause.requirement.key == identifier for cause in backtrack_causes),
            identifier.name not in self._direct,
            # Dated packages go first, so that the date has reached a shared dependency before it is chosen.
            not any(need.before for need in needs),
            identifier.name,
            not identifier.extra,
        )

    def find_matches(
        self,
        identifier: Key,
        requirements: Mapping[Key, Iterator[Need]],
        incompatibilities: Mapping[Key, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        name = identifier.name
        needs = [need for key in {identifier, Key(name)} if key in requirements for need in requirements[key]]
        for limit in self.limits.get(name, ()):
            refuse_address(limit, "A constraint takes")
        wishes = [*(need.requirement for need in needs), *self.limits.get(name, ())]
        before = self._date(name, needs)
        rejected = set(incompatibilities[identifier])

        def matches() -> Iterator[Candidate]:
            if name in self.provided:
                only = self.from_conda(identifier, before)
                found: Iterable[Candidate] = [only] if all(map(only.satisfies, wishes)) else []
            else:
                found = (
                    Candidate(identifier, f.version, f, before) for f in self.chooser.choices(name, wishes, before)
                )
            return (candidate for candidate in found if candidate not in rejected)

        return matches

    def get_dependencies(self, candidate: Candidate) -> Iterator[Need]:
        name, extra = candidate.key
        if extra and candidate.file:
            # First, so that a version which the plain package cannot have is dropped before its metadata is read.
            yield Need(Key(name), Requirement(f"{name}=={candidate.version}"), candidate.before, is_tie=True)
        needs = self.needs_of(candidate)
        # Likewise, a clash with conda's packages shows before anything is fetched.
        yield from (need for need in needs if need.key.name in self.provided)
        others = [need for need in needs if need.key.name not in self.provided]
        self.look_ahead(others)
        yield from others

    def needs_of(self, candidate: Candidate) -> list[Need]:
        """What the package needs on the target or, for an extra, what the extra adds to that."""
        index, target = self.chooser.index, self.chooser.target
        name, extra = candidate.key
        file = candidate.file
        if file is None and extra and candidate.version:
            file = next(iter(index.wheels(name, candidate.version, target)), None)
        if file is None or not file.is_wheel:
            return []
        return [
            need
            for requirement in index.requirements(file)
            if target.needs(requirement, extra) and not (extra and target.needs(requirement))
            for need in needs_of(requirement, candidate.before, candidate)
        ]

    def from_conda(self, key: Key, before: datetime | None = None) -> Candidate:
        try:
            version = Version(self.provided[key.name])
        except InvalidVersion:
            version = None
        return Candidate(key, version, None, before)

    def look_ahead(self, needs: Iterable[Need]) -> None:
        """Fetch, in the background, the listings and the metadata that will probably be asked for next."""
        for need in needs:
            if need.key.name not in self.provided and need.key.name not in self._guessed:
                self._guessed.add(need.key.name)
                self.chooser.index.background.start(partial(self._guess, need))

    def _guess(self, need: Need) -> None:
        name = need.key.name
        wishes = [need.requirement, *self.limits.get(name, ())]
        before = self._date(name, [need])
        file = next(self.chooser.choices(name, wishes, before, guess=True), None)
        if file and self.chooser.index.read_ahead(file):
            self.look_ahead(self.needs_of(Candidate(Key(name), file.version, file, before)))

    def _date(self, name: str, needs: Iterable[Need]) -> datetime | None:
        return None if name in self._newest else min((need.before for need in needs if need.before), default=None)
