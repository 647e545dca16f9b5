"""Try the candidates from best to worst, and stop at the first that solves and fits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from .. import fit
from ..catalogue import cuda, packages
from ..catalogue.frameworks import Framework
from ..catalogue.ranges import ANY, pythons_in, series
from ..conflicts import Conflict, ConflictError
from ..errors import Cause
from ..model import Package
from .backends import Backends, OutOfSolves
from .diagnosis import contradiction
from .implied import with_implied_frameworks
from .prepare import Choice, prepare
from .problem import Outcome, Problem, Runtime, Solution
from .pythons import Pythons
from .runtime import preferred_toolkits
from .screening import Combination, combinations, runtime_managers

#: How often one choice is solved again because of what its packages turned out to need.
MAX_ROUNDS = 4


def solve(problem: Problem, near: Mapping[Framework, str] | None = None) -> Outcome:
    """Find the best solution. `near` has, for some frameworks, the version to start from in place of the newest."""
    problem = with_implied_frameworks(problem)
    if conflict := contradiction(problem.request):
        return Outcome(problem, [conflict])
    search = _Search(problem)
    conflicts: list[Conflict] = []
    for combination in combinations(problem, near or {}, conflicts):
        builds = tuple(candidate.build for candidate in combination)
        for choice in _choices(problem, combination):
            try:
                return Outcome(problem, conflicts, search.solve(choice))
            except OutOfSolves:
                return Outcome(problem, conflicts)
            except ConflictError as error:
                stage = error.conflict.stage if error.conflict.passed_screening else "preparing"
                conflict = replace(error.conflict, builds=builds, python=choice.python, stage=stage)
            conflicts.append(conflict)
            if conflict.reached_a_solver and problem.relaxable.intersection(conflict.packages):
                return Outcome(problem, conflicts)
    return Outcome(problem, conflicts)


def _choices(problem: Problem, combination: Combination) -> Iterator[Choice]:
    """Yield each source of CUDA, range of CUDA and Python to try for a combination, best first."""
    request = problem.request
    managers = runtime_managers(request, combination)
    if preferred := problem.preferred.find("cudnn", *(family.wheel_cudnn for family in cuda.families())):
        managers.sort(key=lambda manager: manager != preferred[0])
    if combination:
        toolkits = [ANY]
    else:  # With no framework to narrow it, each CUDA is tried in turn.
        toolkits = [f"{each}.*" for each in preferred_toolkits(problem, request.versions("cuda"))] or [ANY]
    pythons = _pythons(problem, combination)
    judge = Pythons(problem)
    suitable = [each for each in pythons if judge.suits([candidate.build for candidate in combination], each)]
    last_resort = [each for each in pythons if each not in suitable]
    for group in (suitable, last_resort):
        for manager, toolkit, python in product(managers, toolkits, group):
            yield Choice(combination, python, manager, toolkit)


def _pythons(problem: Problem, combination: Combination) -> list[str]:
    """Return the Pythons that a combination and the channels have, the preferred one first and then the newest."""
    if combination:
        pythons = [each for each in combination[0].pythons if all(each in other.pythons for other in combination)]
    else:
        pythons = list(pythons_in(problem.request.versions("python")))
    in_channels = {series(record.version) for record in problem.channels.matching("python")}
    # Where the channels have none of them, one is tried so that the refusal can say so.
    pythons = [each for each in pythons if each in in_channels] or pythons[-1:]
    return sorted(pythons, key=lambda python: python != problem.preferred.python)


class _Search:
    """Solves choices, judges every package of each result, and remembers the versions that fit no runtime."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._backends = Backends(problem)
        self._unfit: list[tuple[Package, Conflict]] = []

    def solve(self, choice: Choice) -> Solution:
        """Solve a choice until all of its packages fit. Raise ConflictError or OutOfSolves."""
        rejected = list(self._unfit)
        choice = replace(choice, excluded=tuple(package for package, _ in rejected))
        for _ in range(MAX_ROUNDS):
            try:
                attempt = prepare(self._problem, choice)
                solved = tuple(map(self._with_facts, self._backends.solve(attempt)))
            except ConflictError as error:
                raise ConflictError(_root_cause(error.conflict, rejected)) from None
            found = self._judge(solved, attempt.runtime)
            if not found:
                return Solution(tuple(attempt.builds), attempt.python, attempt.runtime, solved)
            rejected += found
            for package, conflict in found:
                choice = self._learn(choice, package, conflict)
        raise ConflictError(rejected[0][1])

    def _with_facts(self, package: Package) -> Package:
        return replace(package, facts=self._problem.sources.facts(package))

    def _judge(self, solved: Sequence[Package], runtime: Runtime | None) -> list[tuple[Package, Conflict]]:
        """Return each package that does not fit the runtime and the machines, with the reason."""
        if runtime is None or self._problem.allow_unsupported:
            return []
        found = []
        for package in solved:
            if package.facts and (conflict := fit.conflict([package.facts], runtime.versions, self._problem.machines)):
                blamed = (packages.project_name(package.name, package.manager),)
                found.append((package, replace(conflict, packages=blamed, stage="judging")))
        return found

    def _learn(self, choice: Choice, package: Package, conflict: Conflict) -> Choice:
        """Change the runtime to suit a package, if that is possible. Otherwise exclude this version of the package."""
        assert package.facts
        if conflict.cause is not Cause.WRONG_LIBRARY:
            self._unfit.append((package, conflict))
            return replace(choice, excluded=(*choice.excluded, package))
        with_need = replace(choice, learned_needs=(*choice.learned_needs, package.facts))
        try:
            prepare(self._problem, with_need)
        except ConflictError:
            return replace(choice, excluded=(*choice.excluded, package))
        return with_need


def _root_cause(conflict: Conflict, rejected: Sequence[tuple[Package, Conflict]]) -> Conflict:
    """If a solve failed on a package whose versions were rejected, return why the first of those was."""
    for _, reason in rejected:
        if set(reason.packages) & set(conflict.packages):
            return reason
    return conflict
