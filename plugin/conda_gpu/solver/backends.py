"""Run the two solvers: conda's first, inside the wheels' limits, and then the wheel resolver on its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..catalogue import packages
from ..catalogue.ranges import intersect, order, series
from ..conda_api.dependencies import needs, ruled_out_by, with_dependencies
from ..conda_api.records import to_package
from ..conda_api.solver import Unsolvable
from ..conflicts import CondaUnsolvable, Conflict, ConflictError, PythonTooNew, WheelsUnresolvable
from ..errors import Cause
from ..model import Libraries, Package
from ..wheels import Unresolvable
from .attempt import Attempt
from .problem import Problem

#: A solve takes seconds, and a request that cannot work could otherwise cost hundreds.
MAX_SOLVES = 16


class OutOfSolves(Exception):
    pass


class Backends:
    """Solves attempts, and learns from each failure which later attempts cannot work."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._solves_left = MAX_SOLVES
        self._failed: dict[tuple[object, ...], Conflict] = {}
        #: For some limits, the newest Python that the user's own packages allow, or why they allow none.
        self._newest_pythons: dict[tuple[object, ...], str | Conflict] = {}

    def solve(self, attempt: Attempt) -> tuple[Package, ...]:
        """Return everything that the environment will hold. Raise ConflictError or OutOfSolves."""
        key = _key(attempt)
        if key in self._failed:
            raise ConflictError(self._failed[key])
        if self._failed:
            self._check_own_packages(attempt)
        runtime = attempt.runtime.versions if attempt.runtime else Libraries()
        self._problem.on_solve(attempt.builds, runtime, attempt.python)
        try:
            return self._solve_sharing_if_possible(attempt)
        except Unsolvable as error:
            conflict = self._failed[key] = _conda_conflict(error, CondaUnsolvable(str(error)))
            if not self._problem.relaxable.intersection(conflict.packages):
                # If the user's own packages are at fault, that explanation is free of our pins.
                self._check_own_packages(attempt)
        except Unresolvable as error:
            conflict = self._failed[key] = _wheel_conflict(error)
        raise ConflictError(conflict)

    def _solve_sharing_if_possible(self, attempt: Attempt) -> tuple[Package, ...]:
        try:
            return self._solve_both(attempt, attempt.shared)
        except Unsolvable:
            if set(attempt.shared) <= {spec.name for spec in attempt.specs}:
                raise
            return self._solve_both(attempt, ())

    def _solve_both(self, attempt: Attempt, shared: Sequence[str]) -> tuple[Package, ...]:
        problem = self._problem
        attempt = replace(attempt, limits=dict(attempt.limits))
        while True:
            records = self._solve_conda([*attempt.specs, *map(MatchSpec, shared)], attempt.limits, attempt.python)
            python = next(record.version for record in records if record.name == "python")
            try:
                wheels = problem.wheels.resolve(
                    problem.target(python),
                    attempt.wanted,
                    constraints=attempt.constraints,
                    provided=dict.fromkeys([*problem.request.source.from_source, *attempt.replaced], "")
                    | _provided(attempt, records),
                    preferred=problem.preferred.wheels,
                )
            except Unresolvable as error:
                if not _learn_limit(attempt, error):
                    raise
            else:
                return (*map(to_package, records), *wheels)

    def _check_own_packages(self, attempt: Attempt) -> None:
        """Solve the user's own conda packages with Python left open. That rules out many attempts at once."""
        request = self._problem.request
        if not request.conda_specs("other"):
            return
        self._newest_python({})
        of_builds = ("|".join(f"{python}.*" for python in build.release.pythons) for build in attempt.builds)
        limits = {name: versions for name, versions in attempt.limits.items() if not name.startswith("python")}
        newest = self._newest_python(limits | {"python": intersect(*of_builds, request.versions("python"))})
        if order(attempt.python) > order(newest):
            asked = tuple(item.text for item in request.of("other") if item.spec)
            raise ConflictError(Conflict(Cause.CONFLICT, PythonTooNew(asked, newest), stage="preparing"))

    def _newest_python(self, limits: Mapping[str, str]) -> str:
        """Return the newest Python that the user's own packages allow inside some limits, or raise ConflictError."""
        request = self._problem.request
        key = tuple(limits.items())
        if key not in self._newest_pythons:
            try:
                records = self._solve_conda([MatchSpec("python"), *request.conda_specs("python", "other")], limits)
                self._newest_pythons[key] = next(series(each.version) for each in records if each.name == "python")
            except Unsolvable as error:
                detail = CondaUnsolvable(str(error), request.texts("python", "other"), beside_builds=bool(limits))
                self._newest_pythons[key] = _conda_conflict(error, detail)
        found = self._newest_pythons[key]
        if isinstance(found, Conflict):
            raise ConflictError(found)
        return found

    def _solve_conda(
        self, specs: Sequence[MatchSpec], limits: Mapping[str, str], python: str | None = None
    ) -> tuple[PackageRecord, ...]:
        if not self._solves_left:
            raise OutOfSolves
        self._solves_left -= 1
        problem = self._problem
        pins = [MatchSpec(name=name, version=versions) for name, versions in limits.items()]
        keep = []
        if python:
            # Wheels are built for CPython with its global lock, so rule out PyPy and free-threaded builds.
            suffix = "m" if order(python) < order("3.8") else ""
            pins.append(MatchSpec(name="python_abi", build=f"*_cp{python.replace('.', '')}{suffix}"))
            every_limit = problem.system_limits | dict(limits)
            present = () if problem.preferred.afresh else problem.preferred.records.values()
            keep = [record for record in present if not ruled_out_by(record, every_limit)]
        records = problem.channels.solve(specs, [*pins, *problem.pins], keep, explain=problem.explain_failures)
        if not keep:
            return records
        return with_dependencies(records, {*problem.preferred.retained, *(spec.name for spec in specs)})


def _key(attempt: Attempt) -> tuple[object, ...]:
    """Return a key that is equal for attempts that ask the same of the solvers, as patch releases mostly do."""
    builds = [(build.framework, build.release, build.manager, build.local) for build in attempt.builds]
    return (
        *builds,
        attempt.python,
        *attempt.limits.items(),
        *map(str, (*attempt.specs, *attempt.constraints, *attempt.replaced)),
    )


def _learn_limit(attempt: Attempt, error: Unresolvable) -> bool:
    """Pass on to conda a limit that a wheel further down has on one of conda's packages. Say whether it is new."""
    before = dict(attempt.limits)
    for requirement, _ in error.demands:
        if error.provided and not requirement.specifier.contains(error.provided, prereleases=True):
            attempt.limit_conda_to(requirement)
            break
    return attempt.limits != before


def _conda_conflict(error: Unsolvable, detail: CondaUnsolvable) -> Conflict:
    blamed = tuple(dict.fromkeys(map(packages.wheel_name, error.packages)))
    return Conflict(Cause.CONFLICT, detail, blamed, stage="conda")


def _wheel_conflict(error: Unresolvable) -> Conflict:
    blamed = (error.name, *(parent.split()[0] for _, parent in error.demands if parent))
    if error.missing:
        return Conflict(
            Cause.NOT_IN_CHANNELS, WheelsUnresolvable(str(error), error.demands[0][0]), blamed, stage="wheels"
        )
    return Conflict(Cause.CONFLICT, WheelsUnresolvable(str(error)), blamed, stage="wheels")


def _provided(attempt: Attempt, records: Iterable[PackageRecord]) -> dict[str, str]:
    """Return the versions that the wheel resolver should take as installed."""
    # conda has C libraries with the names of Python packages. Those do not depend on Python.
    provided = {packages.wheel_name(each.name): each.version for each in records if needs(each, "python") is not None}
    provided |= packages.BACKPORTS
    # A wheel may ask for the framework under another of its names, which must not bring a second copy.
    wanted = {each.requirement.name for each in attempt.wanted}
    for build in attempt.builds:
        provided |= {name: build.version for name in build.framework.all_names if name not in wanted}
    return provided
