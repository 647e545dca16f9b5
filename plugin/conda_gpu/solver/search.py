"""Try the candidates from best to worst, and stop at the first that solves and fits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product

from packaging.specifiers import SpecifierSet

from .. import fit
from ..catalogue import cuda, packages
from ..catalogue.frameworks import Framework
from ..catalogue.packages import NUMPY_1
from ..catalogue.ranges import ANY, contains, from_pep440, intersect, pythons_in, series
from ..conflicts import BuiltForNumpy1, Conflict, ConflictError, distance
from ..errors import Cause
from ..facts.packages import row_facts, with_cublas_supplied
from ..model import GpuFacts, Package
from .anchors import anchors
from .attempt import Attempt
from .backends import Backends, OutOfSolves
from .companions import mismatched_companions
from .diagnosis import contradiction, hopeless_package, main_conflict
from .extensions import framework_is_too_new, of_a_later_time
from .gpu_specs import gpu_items
from .gpu_wheels import best_versions, blaming
from .implied import unfitted_frameworks, with_anchor, with_implied_frameworks
from .prepare import Choice, prepare
from .problem import Outcome, Problem, Solution
from .pythons import Pythons
from .runtime import preferred_toolkits
from .screening import Combination, combinations, runtime_managers
from .variants import with_variants

#: How often one choice is solved again because of what its packages turned out to need.
MAX_ROUNDS = 5
#: How many releases of a wheel that pins a framework are solved for before the search gives up.
MAX_SOLVED_ANCHORS = 3


class _NeedsSecondCublas(Exception):
    pass


def solve(problem: Problem, near: Mapping[Framework, str] | None = None) -> Outcome:
    """Find the best solution. `near` has, for some frameworks, the version to start from in place of the newest."""
    failures = []
    for each in with_variants(replace(problem, anchor=None)):
        outcome = _solve_with_frameworks(each, near or {})
        if outcome.solution:
            return outcome
        failures.append(outcome)
    if len(failures) == 1:
        return failures[0]
    return min(failures, key=lambda outcome: distance(main_conflict(outcome)))


def _solve_with_frameworks(problem: Problem, near: Mapping[Framework, str]) -> Outcome:
    outcome = _solve_from_anchors(with_implied_frameworks(problem), near)
    if not (outcome.solution and outcome.solution.runtime):
        return outcome
    found = unfitted_frameworks(outcome.problem, outcome.solution)
    found = {framework for framework in found if framework.name not in problem.request.source.unfitted}
    if not found:
        return outcome
    # A framework lay deeper than was looked at first. If it cannot be fitted, the plan warns of it.
    fitted = _solve_from_anchors(with_implied_frameworks(problem, found), near)
    return fitted if fitted.solution else outcome


def _solve_from_anchors(problem: Problem, near: Mapping[Framework, str]) -> Outcome:
    if conflict := contradiction(problem.request):
        return Outcome(problem, [conflict])
    conflicts: list[Conflict] = []
    solved = 0
    for anchor in anchors(problem):
        outcome = _search(with_anchor(problem, anchor), near)
        if outcome.solution:
            return outcome
        # Whichever of its dependencies is at fault, the user knows it as this wheel's.
        conflicts += [
            replace(each, packages=(*each.packages, anchor.name)) if each.packages else each
            for each in outcome.conflicts
        ]
        if any(conflict.stage in ("conda", "wheels") for conflict in outcome.conflicts):
            solved += 1
        if solved == MAX_SOLVED_ANCHORS:
            break
    return Outcome(problem, conflicts) if conflicts else _search(problem, near)


def _search(problem: Problem, near: Mapping[Framework, str]) -> Outcome:
    search = _Search(problem)
    conflicts: list[Conflict] = []
    postponed: list[Combination] = []
    for position, (combination, is_retry) in enumerate(_tries(combinations(problem, near, conflicts), postponed)):
        if position == 0 and (conflict := hopeless_package(problem)):
            return Outcome(problem, [conflict])
        builds = tuple(candidate.build for candidate in combination)
        ruled_out = set()
        for choice in _choices(problem, combination):
            if (choice.runtime_manager, choice.cuda) in ruled_out:
                continue
            try:
                return Outcome(problem, conflicts, search.solve(replace(choice, second_cublas=is_retry)))
            except _NeedsSecondCublas:
                postponed.append(combination)
                break
            except OutOfSolves:
                return Outcome(problem, conflicts)
            except ConflictError as error:
                stage = error.conflict.stage if error.conflict.passed_screening else "preparing"
                conflict = replace(error.conflict, builds=builds, python=choice.python, stage=stage)
            conflicts.append(conflict)
            if conflict.reached_a_solver and problem.relaxable.intersection(conflict.packages):
                return Outcome(problem, conflicts)
            if conflict.stage == "judging":  # Another Python would not change how a package fits.
                ruled_out.add((choice.runtime_manager, choice.cuda))
    return Outcome(problem, conflicts)


def _tries(ranked: Iterable[Combination], postponed: list[Combination]) -> Iterator[tuple[Combination, bool]]:
    """Yield each combination. After the last of the same releases, yield again those that were `postponed` meanwhile.

    So one CUDA is preferred to two, wherever that costs no release.
    """
    for _, same_releases in groupby(ranked, key=lambda each: [candidate.build.release for candidate in each]):
        for combination in same_releases:
            yield combination, False
        while postponed:
            yield postponed.pop(0), True


def _choices(problem: Problem, combination: Combination) -> Iterator[Choice]:
    """Yield each source of CUDA, range of CUDA and Python to try for a combination, best first."""
    request = problem.request
    managers = runtime_managers(request, combination)
    if preferred := problem.preferred.find("cudnn", *(family.wheel_cudnn for family in cuda.families())):
        managers.sort(key=lambda manager: manager != preferred[0])
    if combination or (problem.gpu_wheels and not gpu_items(problem)):
        toolkits = [ANY]
    else:  # With no framework or GPU wheel to narrow it, each CUDA is tried in turn.
        toolkits = [f"{each}.*" for each in preferred_toolkits(problem, request.versions("cuda"))] or [ANY]
    pythons = _pythons(problem, combination)
    judge = Pythons(problem)
    suitable = [each for each in pythons if judge.suits([candidate.build for candidate in combination], each)]
    last_resort = [each for each in pythons if each not in suitable]
    for group in (suitable, last_resort):
        for manager, toolkit, python in product(managers, toolkits, group):
            yield Choice(combination, python, manager, toolkit)


def _pythons(problem: Problem, combination: Combination) -> list[str]:
    """Return the Pythons that a combination and the channels have, best first."""
    if combination:
        pythons = [each for each in combination[0].pythons if all(each in other.pythons for other in combination)]
    else:
        pythons = list(pythons_in(problem.request.versions("python")))
    in_channels = {series(record.version) for record in problem.channels.matching("python")}
    # Where the channels have none of them, one is tried so that the refusal can say so.
    pythons = [each for each in pythons if each in in_channels] or pythons[-1:]
    newest = best_versions(problem, [candidate.build for candidate in combination])

    def rank(python: str) -> tuple[bool, int]:
        # The newest release of a GPU wheel ranks above the newest Python.
        target = problem.target(f"{python}.99")
        lacking = [name for name, version in newest.items() if not problem.wheels.wheels(name, version, target)]
        return python != problem.preferred.python, len(lacking)

    return sorted(pythons, key=rank)


class _Search:
    """Solves choices, judges every package of each result, and remembers the versions that fit no runtime."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._backends = Backends(problem)
        self._unfit: list[tuple[Package, Conflict]] = []
        #: The facts of the wheels whose newest release was built for an older framework than was tried.
        self._outdated: dict[str, GpuFacts] = {}
        self._for_numpy_1: list[tuple[Package, Conflict]] = []
        #: The companions that other packages depend on.
        self._companions: set[str] = set()
        self._gpu_wheels = dict(problem.gpu_wheels)
        if problem.anchor and problem.anchor.name in self._gpu_wheels:
            self._gpu_wheels[problem.anchor.name] = f"=={problem.anchor.version}"

    def solve(self, choice: Choice) -> Solution:
        """Solve a choice until all of its packages fit. Raise ConflictError or OutOfSolves."""
        for name, facts in self._outdated.items():
            if conflict := fit.framework_conflict(facts, [candidate.build for candidate in choice.candidates]):
                raise ConflictError(blaming(name, conflict))
        rejected = list(self._unfit)
        companions = tuple((name, ANY) for name in sorted(self._companions))
        choice = replace(choice, excluded=tuple(package for package, _ in rejected), companions=companions)
        for _ in range(MAX_ROUNDS):
            choice = replace(choice, gpu_wheels=tuple(self._gpu_wheels.items()), numpy_1=bool(self._for_numpy_1))
            try:
                attempt = prepare(self._problem, choice)
                if attempt.second_cublas and not choice.second_cublas:
                    raise _NeedsSecondCublas
                solved = with_cublas_supplied(list(map(self._with_facts, self._backends.solve(attempt))))
            except ConflictError as error:
                raise ConflictError(_root_cause(error.conflict, [*rejected, *self._for_numpy_1])) from None
            if (attempt.runtime and self._expect_gpu_wheels(solved)) or self._expect_numpy_1(solved):
                continue
            if new := set(mismatched_companions(attempt.builds, solved)) - self._companions:
                self._companions |= new
                ranges = [(name, _required_range(name, solved)) for name in sorted(new)]
                choice = replace(choice, companions=(*choice.companions, *ranges))
                continue
            found = self._judge(solved, attempt)
            unsupplied = _unsupplied(solved, choice, attempt)
            if not (found or unsupplied):
                return Solution(tuple(attempt.builds), attempt.python, attempt.runtime, solved, attempt.passed_over)
            rejected += found
            for package, conflict in found:
                choice = self._learn(choice, package, conflict, solved)
            if not found:
                choice = replace(choice, learned_needs=(*choice.learned_needs, *unsupplied))
        if not rejected:
            raise OutOfSolves
        raise ConflictError(rejected[0][1])

    def _with_facts(self, package: Package) -> Package:
        facts = self._problem.sources.facts(package)
        if facts is None and package.manager == "pip" and package.name in self._problem.gpu_wheels:
            facts = row_facts(package, requested=True)
        return replace(package, facts=facts)

    def _expect_gpu_wheels(self, solved: Sequence[Package]) -> bool:
        """Take note of the wheels with rows that a solve brought in unexpectedly. Say whether there were any."""
        wheels = [package for package in solved if package.manager == "pip"]
        new = [each.name for each in wheels if each.name not in self._gpu_wheels and row_facts(each)]
        for name in new:
            self._gpu_wheels[name] = _required_range(name, solved)
        return bool(new)

    def _expect_numpy_1(self, solved: Sequence[Package]) -> bool:
        """Take note of the wheels for NumPy 1 that a solve put beside NumPy 2. Say whether there were any."""
        numpy = packages.by_project(solved).get("numpy")
        if self._for_numpy_1 or numpy is None or contains(NUMPY_1, numpy.version):
            return False
        for package in filter(self._problem.sources.needs_numpy_1, solved):
            detail = BuiltForNumpy1(f"{package.name} {package.version}")
            self._for_numpy_1.append(
                (package, Conflict(Cause.CONFLICT, detail, (package.name, "numpy"), stage="wheels"))
            )
        return bool(self._for_numpy_1)

    def _judge(self, solved: Sequence[Package], attempt: Attempt) -> list[tuple[Package, Conflict]]:
        """Return each package that does not fit the frameworks, the runtime and the machines, with the reason."""
        problem = self._problem
        if attempt.runtime is None or problem.allow_unsupported:
            return []
        found = []
        for package in solved:
            if not package.facts:
                continue
            conflict = fit.framework_conflict(package.facts, attempt.builds)
            conflict = conflict or fit.conflict([package.facts], attempt.runtime.versions, problem.machines)
            if conflict:
                names = [
                    packages.project_name(each.name, each.manager) for each in _with_outer_packages(package, solved)
                ]
                found.append((package, replace(conflict, packages=tuple(reversed(names)), stage="judging")))
        return found

    def _learn(self, choice: Choice, package: Package, conflict: Conflict, solved: Sequence[Package]) -> Choice:
        """Change the runtime to suit a package, if that is possible. Otherwise exclude this version of the package."""
        assert package.facts
        if framework_is_too_new(conflict) and self._problem.preferred.wheels.get(package.name) != package.version:
            self._outdated[package.name] = package.facts  # An older release of the wheel would do no better.
            raise ConflictError(conflict)
        if conflict.cause is not Cause.WRONG_LIBRARY:
            unfit = _with_outer_packages(package, solved)
            if conflict.cause is not Cause.CONFLICT:  # A clash with this framework may not hold for the next.
                self._unfit += [(each, conflict) for each in unfit]
            unfit += of_a_later_time(self._problem, package, conflict, choice.python)
            return replace(choice, excluded=(*choice.excluded, *unfit))
        with_need = replace(choice, learned_needs=(*choice.learned_needs, package.facts), cuda=ANY)
        try:
            prepare(self._problem, with_need)
        except ConflictError:
            return replace(choice, excluded=(*choice.excluded, package))
        return with_need


def _required_range(name: str, solved: Sequence[Package]) -> str:
    """Return the range of a project that the wheels in a solve's result allow."""
    wheels = [package for package in solved if package.manager == "pip"]
    limits = [each.dependencies[name] for each in wheels if each.dependencies.get(name, "*") != "*"]
    return intersect(*(from_pep440(SpecifierSet(limit)) for limit in limits))


def _with_outer_packages(package: Package, solved: Sequence[Package]) -> list[Package]:
    """Return a package with the conda packages of its version whose code it holds, as libxgboost holds xgboost's."""
    same_release = [each for each in solved if each.manager == "conda" and each.version == package.version]
    return [package, *(each for each in same_release if package.name in packages.inner_names(each.name))]


def _unsupplied(solved: Sequence[Package], choice: Choice, attempt: Attempt) -> list[GpuFacts]:
    """Return the facts of the wheels that load CUDA's libraries, where nothing has yet asked for those."""
    if attempt.builds or not attempt.runtime or choice.learned_needs:
        return []
    wheels = [package for package in solved if package.manager == "pip" and not row_facts(package)]
    return [package.facts for package in wheels if package.facts and any(package.facts.needs)]


def _root_cause(conflict: Conflict, rejected: Sequence[tuple[Package, Conflict]]) -> Conflict:
    """If a solve failed on a package whose versions were rejected, return why the first of those was."""
    for _, reason in rejected:
        if set(reason.packages) & set(conflict.packages):
            return reason
    return conflict
