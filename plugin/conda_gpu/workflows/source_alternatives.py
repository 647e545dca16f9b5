"""Find requests that work, for the refusals that a source causes. Each one that is offered has been planned."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..catalogue.ranges import order, series
from ..errors import Alternative, Refusal, request_as_typed
from ..model import Lock, RequestEntry
from ..projects.inputs import Inputs
from ..projects.source_entries import typed_pip
from ..solver.request import Item, parse
from . import compilers
from .planning import Plan

#: Each release that is tried costs a solve.
_MAX_TRIES = 3


@dataclass(frozen=True)
class SourceAlternatives:
    #: The inputs that were refused.
    inputs: Inputs
    #: Plans other inputs for the same machines, or raises Refusal. None where no alternative is wanted.
    plan: Callable[[Inputs], Plan] | None
    #: Gives the combinations of releases that pass screening for other inputs.
    releases: Callable[[Inputs], frozenset[tuple[str, ...]]]

    def with_any_release(self, framework: str) -> list[Alternative]:
        return self._verified(self._for_stack(framework))

    def with_nvcc(self, lock: Lock) -> list[Alternative]:
        """Return the request for the nearest stack that has CUDA 12 or newer."""
        if self.plan is None or len(lock.stacks) != 1:
            return self._verified(self._for_stack(*(stack.name for stack in lock.stacks), compilers.WITH_NVCC))
        (stack,) = lock.stacks
        possible = self.releases(self._for_stack(stack.name, compilers.WITH_NVCC))
        later = [each[0] for each in possible if len(each) == 1 and order(each[0]) >= order(series(stack.version))]
        for release in sorted(later, key=order)[:_MAX_TRIES]:
            if found := self._verified(self._for_stack(f"{stack.name}={release}", compilers.WITH_NVCC)):
                return found
        return []

    def without(self, item: Item) -> list[Alternative]:
        entries = [each for each in self.inputs.request.entries if each != item.entry]
        found = []
        if entries and item.entry in self.inputs.request.entries:
            found = self._verified(self._with_entries(entries), f"Do without {item.name}. ")
        return found or [Alternative(f"Do without {item.name}, or use a card that it supports.")]

    def _for_stack(self, *specs: str) -> Inputs:
        """Return the inputs with these specs in the place of their own for the GPU stack."""
        kept = [item for item in parse(self.inputs.request).items if item.role in ("other", "companion")]
        entries = [replace(item.entry, text=item.name) if item.role == "companion" else item.entry for item in kept]
        return self._with_entries([*(RequestEntry(spec, "conda") for spec in specs), *entries])

    def _with_entries(self, entries: Sequence[RequestEntry]) -> Inputs:
        return replace(self.inputs, request=replace(self.inputs.request, entries=tuple(entries)))

    def _verified(self, inputs: Inputs, lead: str = "") -> list[Alternative]:
        if self.plan is None:
            return []
        try:
            lock = self.plan(inputs).lock
        except Refusal:
            return []
        specs, pip = inputs.request.specs, typed_pip(inputs.request)
        note = f"{lead}Ask for {request_as_typed(specs, pip)}, which gives {compilers.stack_title(lock)}."
        return [Alternative(note, specs, None if pip == typed_pip(self.inputs.request) else pip)]
