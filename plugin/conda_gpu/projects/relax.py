"""Solve a project as its files are written. If that fails, relax the entries at fault and solve again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from ..conflicts import Conflict, WheelsUnresolvable
from ..solver.diagnosis import contradiction
from ..solver.problem import Outcome, Problem
from ..solver.screening import combinations
from ..solver.search import solve
from .classify import Classified, classify
from .context import Context, pythons_within
from .fallbacks import Fallbacks, Part
from .limits import Limit
from .package_fallbacks import PackageFallbacks, pythons_of_address
from .ties import with_ties
from .translate import translate

#: After so many rounds that got as far as a solver, every soft entry is relaxed at once.
MAX_SOLVED_ROUNDS = 12
#: So many more rounds may follow, to leave out those of an export's packages that still go with nothing.
MAX_FINAL_ROUNDS = 6

#: Changes a problem just before it is solved. gpu-install adds what the environment holds.
Edit = Callable[[Problem], Problem]


@dataclass(frozen=True)
class ProjectOutcome:
    context: Context
    outcome: Outcome
    #: Each entry, at the option that was tried last.
    choices: Sequence[Fallbacks] = ()
    #: The limits of the project's code that the solution does not keep to.
    unmet: Sequence[Limit] = ()


def solve_project(context: Context, edit: Edit) -> ProjectOutcome:
    context = with_ties(context)
    classified = classify(context)
    problem = translate(context, classified, classified.stack)
    if conflict := contradiction(problem.request):
        return ProjectOutcome(context, Outcome(problem, [conflict]))
    screened, pythons = screen_stack(context, classified)
    if not pythons:
        return ProjectOutcome(context, screened, classified.stack)

    of_packages = PackageFallbacks(context, pythons, classified.stack_is_overridden)
    choices = [*classified.stack, *of_packages.of(classified.others)]
    solved_rounds = 0
    has_relaxed_all = False
    while True:
        outcome = solve(edit(translate(context, classified, choices)))
        if any(conflict.reached_a_solver for conflict in outcome.conflicts):
            solved_rounds += 1
        if outcome.solution or solved_rounds > MAX_SOLVED_ROUNDS + MAX_FINAL_ROUNDS:
            return ProjectOutcome(context, outcome, choices)
        is_due = solved_rounds >= MAX_SOLVED_ROUNDS and not has_relaxed_all
        if not is_due and (_add_source_dependency(of_packages, outcome, choices) or _relax(outcome.conflicts, choices)):
            continue
        # A solver's explanation may blame only packages that no file names.
        if has_relaxed_all or not solved_rounds or not (_relax_every_soft_entry(choices) or is_due):
            return ProjectOutcome(context, outcome, choices)
        has_relaxed_all = True


def screen_stack(context: Context, classified: Classified) -> tuple[Outcome, list[str]]:
    """Relax the stack's entries until some builds pass screening. Nothing is solved.

    Return the last outcome, and the Pythons that those builds have. With no Pythons, the outcome says why.
    """
    choices = classified.stack
    for entry in dict.fromkeys([each.entry for each in choices]):
        choices += pythons_of_address(context, entry)
    while True:
        problem = translate(context, classified, choices)
        conflicts: list[Conflict] = []
        possible = list(combinations(problem, {}, conflicts))
        pythons = [
            python
            for python in pythons_within(problem.request.versions("python"))
            if any(all(python in candidate.pythons for candidate in combination) for combination in possible)
        ]
        if pythons or not _relax(conflicts, choices):
            return Outcome(problem, conflicts), pythons


def _blaming(conflicts: Iterable[Conflict]) -> list[Conflict]:
    """Return the conflicts that blame packages, those that came nearest to working first."""
    latest_first = {"judging": 0, "wheels": 1, "conda": 2, "preparing": 3, "screening": 3}
    found = [conflict for conflict in conflicts if conflict.packages or conflict.reached_a_solver]
    return sorted(found, key=lambda conflict: (latest_first[conflict.stage], len(conflict.packages)))


def _add_source_dependency(of_packages: PackageFallbacks, outcome: Outcome, choices: list[Fallbacks]) -> bool:
    """Add an entry for a wheel's dependency that exists only as source. Say whether one was added."""
    names = {each.name for each in choices}
    for conflict in _blaming(outcome.conflicts):
        missing = conflict.detail.missing if isinstance(conflict.detail, WheelsUnresolvable) else None
        if not missing or not choices or conflict.packages[0] in names:
            continue
        if fallbacks := of_packages.of_dependency(missing, choices[-1].entry):
            choices.append(fallbacks)
            return True
    return False


def _relax(conflicts: Sequence[Conflict], choices: Sequence[Fallbacks]) -> bool:
    """Relax the requirements most likely to cause the conflicts. Return False if nothing is left to try."""
    blaming = _blaming(conflicts)
    # Among many releases some clash with a pin, though what stops the others is the CUDA. So unless every conflict
    # blames a package, those from screening wait until the stack has been relaxed.
    certain = blaming if len(blaming) == len(conflicts) else [each for each in blaming if each.passed_screening]
    return (
        any(_relax_blamed(conflict, choices) for conflict in certain)
        or _relax_stack(choices)
        or any(_relax_blamed(conflict, choices) for conflict in blaming)
    )


def _relax_blamed(conflict: Conflict, choices: Sequence[Fallbacks]) -> bool:
    active = [each for each in choices if each.current.kind in ("conda", "pip") and not each.part]
    blamed = [each for name in conflict.packages for each in active if each.name == name]
    if conflict.stage == "wheels":
        # The resolver names the likeliest culprit first, and relaxing that one may be enough.
        return any(each.advance() for each in blamed)
    if conflict.stage == "conda":
        # conda names one clash of many, so all of an export that can keep its version as a wheel changes at once.
        return _advance_all([each for each in active if _can_become_same_wheel(each)]) or _advance_all(blamed)
    return _advance_all(blamed)


def _can_become_same_wheel(choice: Fallbacks) -> bool:
    if not (choice.entry.exported and choice.current.kind == "conda"):
        return False
    following = choice.peek()
    return following is not None and following.kind == "pip" and not following.unpinned


def _relax_stack(choices: Sequence[Fallbacks]) -> bool:
    return any(_advance_all([each for each in choices if each.part == part]) for part in get_args(Part))


def _relax_every_soft_entry(choices: Sequence[Fallbacks]) -> bool:
    """Take each soft entry, and an export's Python, as far as it goes without being dropped. Say whether any moved."""
    moved = False
    for choice in choices:
        if not (choice.soft or (choice.entry.exported and choice.part == "python")):
            continue
        while (following := choice.peek()) and following.kind != "nothing":
            moved = choice.advance()
    return moved


def _advance_all(choices: Sequence[Fallbacks]) -> bool:
    advanced = [each.advance() for each in choices]
    return any(advanced)
