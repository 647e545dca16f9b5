"""Choose wheels in one pass, where no choice has to be taken back.

resolvelib looks at every package again after each choice, so its time grows with the square of their number. This pass
makes the same choices in the same order, and leaves the request to resolvelib at the first conflict.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable

from resolvelib.structs import RequirementInformation

from .candidates import Candidate, Dependency, Key
from .provider import Provider


def choose_without_backtracking(provider: Provider, roots: Iterable[Dependency]) -> dict[Key, Candidate] | None:
    """Return a candidate for each package that the roots reach. Return None if there is a conflict."""
    chosen: dict[Key, Candidate] = {}
    required: dict[Key, list[Dependency]] = defaultdict(list)
    # A package is queued again with each new requirement, which can only move it forward.
    queue: list[tuple[tuple[bool | str, ...], Key]] = []
    best: dict[Key, Candidate] = {}

    def require(dependency: Dependency) -> bool:
        """Add a requirement. Say whether it can be met with nothing taken back."""
        key = dependency.key
        required[key].append(dependency)
        if key in chosen:
            return provider.is_satisfied_by(dependency, chosen[key])
        related = {each: iter(required[each]) for each in (key, Key(key.name)) if each in required}
        candidate = next(provider.find_matches(key, related, {key: iter(())})(), None)
        if candidate is None:
            return False
        best[key] = candidate
        information = {key: (RequirementInformation[Dependency, Candidate](each, None) for each in required[key])}
        heapq.heappush(queue, (provider.get_preference(key, chosen, {}, information, ()), key))
        return True

    if not all(map(require, roots)):
        return None
    while queue:
        _, key = heapq.heappop(queue)
        if key not in chosen:
            chosen[key] = best[key]
            if not all(map(require, provider.get_dependencies(chosen[key]))):
                return None
    return chosen
