"""Say what keeps a package of a plan from its newest version."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..catalogue.frameworks import Framework, frameworks
from ..catalogue.packages import by_project, project_name
from ..catalogue.ranges import ANY, contains, from_pep440, order, overlap, series
from ..conda_api.dependencies import name_in, needs
from ..environment.guard.holds import conda_holds, pip_constraints
from ..environment.guard.veto import spec_as_typed
from ..errors import Refusal, request_as_typed
from ..facts import survey
from ..model import Lock, Package, Stack
from ..solver.problem import Problem
from ..solver.request import Item, with_specifier
from .conflicts import why_not_newer

#: How the solver's reason starts where it knows of no obstacle.
_VAGUE = "the newest that fits"
_PYTHON = ("python", "python_abi")


@dataclass(frozen=True)
class HeldBack:
    name: str
    version: str
    newest: str
    reason: str
    #: The request's entry that holds it back, if one does.
    limit: Item | None = None


def how_to_lift(held_back: Sequence[HeldBack], option: str) -> list[str]:
    """Give the command that drops the request's own limits. `option` names the environment."""
    limits = [each.limit for each in held_back if each.limit]
    if not limits:
        return []
    specs = [item.name for item in limits if item.spec]
    pip = [str(with_specifier(item.requirement, "")) for item in limits if item.requirement]
    command = f"conda gpu-install {option} {request_as_typed(specs, pip)}"
    return [f"To drop the limits that you asked for, run `{command}` and update again."]


class HoldingBack:
    """Explains one lock. `reasons` has what the solver gave for a name and version."""

    def __init__(self, problem: Problem, lock: Lock, reasons: Mapping[tuple[str, str], str]) -> None:
        self._problem = problem
        self._lock = lock
        self._reasons = reasons
        self._by_project = by_project(lock.packages)

    def of_framework(self, stack: Stack) -> HeldBack | None:
        framework = frameworks()[stack.name]
        following = [each.series for each in framework.releases if order(each.series) > order(series(stack.version))]
        if not following:
            return None
        newest, nearest = max(following, key=order), min(following, key=order)
        request = self._problem.request.about(framework)
        for item in request.of("framework"):
            if not overlap(item.versions, f"{nearest}.*"):
                return _by_request(stack.name, stack.version, newest, item)
        for pin in self._problem.pins:
            if pin.name in framework.all_names and not overlap(str(pin.version or ANY), f"{nearest}.*"):
                return HeldBack(stack.name, stack.version, newest, f"you pinned {spec_as_typed(pin)}")
        reasons = (why for (name, _), why in self._reasons.items() if name == stack.name)
        reason = next(reasons, _VAGUE)
        if reason.startswith(_VAGUE):
            reason = next(self._unfit_releases(framework, stack), reason)
        return HeldBack(stack.name, stack.version, newest, reason)

    def _unfit_releases(self, framework: Framework, stack: Stack) -> Iterator[str]:
        """Yield why the machines cannot run later releases. The solver tried only those that the indexes have."""
        later = [each for each in reversed(framework.releases) if order(each.series) > order(series(stack.version))]
        for release, machine in product(later, self._problem.machines if stack.cuda else ()):
            conflict = survey.release_fit(framework, release, machine, vendor_index=False).conflict
            if conflict and (reason := why_not_newer(release.series, conflict)):
                yield reason if release is later[0] else f"your channels and index lack {later[0].series}, and {reason}"

    def of_package(self, package: Package) -> HeldBack | None:
        newer = [] if package.is_direct_source else self._newer_versions(package)
        if not newer:
            return None
        newest = newer[-1]
        project = project_name(package.name, package.manager)
        # What stops the very next version says best what the package waits for.
        for version in (newer[0], newest):
            for item in self._problem.request.items:
                if item.project == project and not contains(item.versions, version):
                    return _by_request(package.name, package.version, newest, item)
            for reason in self._obstacles(package, version):
                return HeldBack(package.name, package.version, newest, reason)
        return HeldBack(package.name, package.version, newest, f"{newer[0]} does not go with the other packages")

    def _newer_versions(self, package: Package) -> list[str]:
        """Return the final releases above a package's version, oldest first."""
        versions = set()
        if package.manager == "conda":
            versions = {record.version for record in self._problem.channels.matching(package.name)}
        else:
            with suppress(Refusal):
                versions = {version.public for version in self._problem.wheels.versions(package.name)}
        present = order(package.version.partition("+")[0])
        return sorted((each for each in versions if order(each) > present and not _is_prerelease(each)), key=order)

    def _obstacles(self, package: Package, version: str) -> Iterator[str]:
        """Yield the reasons against a version, the most telling first."""
        yield from self._users_limits(package, version)
        solved = self._reasons.get((package.name, package.version), "")
        if solved and not solved.startswith((_VAGUE, "as ")):
            yield solved
        yield from self._dependents_limits(package, version)
        yield from self._stack_limits(package, version)
        if package.manager == "conda":
            yield from self._needs_of_record(package.name, version)
        else:
            yield from self._needs_of_wheel(package.name, Version(version))

    def _users_limits(self, package: Package, version: str) -> Iterator[str]:
        problem = self._problem
        project = project_name(package.name, package.manager)
        for pin in problem.pins:
            if pin.name == package.name and not contains(str(pin.version or ANY), version):
                yield f"you pinned {spec_as_typed(pin)}"
        of_project = map(Requirement, problem.request.source.constraints)
        for owner, constraints in (("the project", of_project), ("pip's configuration", problem.wheels.constraints)):
            for each in constraints:
                if canonicalize_name(each.name) == project and not contains(from_pep440(each.specifier), version):
                    yield f"{owner} has the constraint {each}"
        if any(item.project == project and item.entry.dated for item in problem.request.items):
            yield "it keeps to its framework's time, unless you name it"

    def _dependents_limits(self, package: Package, version: str) -> Iterator[str]:
        project = project_name(package.name, package.manager)
        for other in self._lock.packages:
            limit = None
            if other.manager == "conda" and package.manager == "conda":
                limit = needs(other, package.name)
            elif other.manager == "pip" and other.dependencies.get(project, ANY) != ANY:
                limit = from_pep440(SpecifierSet(other.dependencies[project]))
            if limit and not contains(limit, version):
                yield f"{other.name} {other.version} needs {package.name} {_against(limit, version)}"

    def _stack_limits(self, package: Package, version: str) -> Iterator[str]:
        for hold in conda_holds(self._lock) if package.manager == "conda" else ():
            if hold.name == package.name and not contains(hold.versions, version):
                yield hold.why
        for each in map(Requirement, pip_constraints(self._lock, own_builds=[package.name])):
            if each.name == package.name and not contains(from_pep440(each.specifier), version):
                yield f"the framework needs {each}"

    def _needs_of_record(self, name: str, version: str) -> Iterator[str]:
        """Yield what the nearest build of a version needs, and the environment does not have."""
        present = {package.name: package.version for package in self._lock.managed_by("conda")}
        present["python_abi"] = series(self._lock.python)
        present |= {name: limit.removeprefix("==") for name, limit in self._problem.system_limits.items()}
        unmet = []
        for record in self._problem.channels.matching(MatchSpec(name=name, version=f"=={version}")):
            specs = [MatchSpec(text) for text in record.depends if name_in(text) in present]
            unmet.append([spec for spec in specs if not contains(str(spec.version or ANY), present[spec.name])])
        nearest = min(unmet, key=lambda specs: (any(spec.name in _PYTHON for spec in specs), len(specs)), default=[])
        held = {hold.name for hold in conda_holds(self._lock)}
        for spec in sorted(
            nearest, key=lambda spec: not (spec.name in (*held, *_PYTHON) or spec.name.startswith("__"))
        ):
            if spec.name in _PYTHON:
                yield f"{version} has no build for Python {series(self._lock.python)}"
            else:
                what = {"__cuda": "a driver for CUDA", "__glibc": "glibc"}.get(spec.name, spec.name)
                yield f"{version} needs {what} {spec.version}"

    def _needs_of_wheel(self, name: str, version: Version) -> Iterator[str]:
        target = self._problem.target(self._lock.python)
        with suppress(Refusal):
            file = self._problem.wheels.best_file(name, version, target)
            if file is None:
                yield f"{version} has no wheel for Python {series(self._lock.python)} on this system"
                return
            for requirement in filter(target.needs, self._problem.wheels.requirements(file)):
                present = self._by_project.get(canonicalize_name(requirement.name))
                if present and not contains(from_pep440(requirement.specifier), present.version.partition("+")[0]):
                    yield f"{version} needs {requirement.name}{requirement.specifier}"


def _by_request(name: str, version: str, newest: str, item: Item) -> HeldBack:
    return HeldBack(name, version, newest, f"you asked for {item.text}", item)


def _against(versions: str, version: str) -> str:
    """Return the clauses of a range that rule a version out."""
    if "|" in versions:
        return versions
    return ",".join(clause for clause in versions.split(",") if not contains(clause, version))


def _is_prerelease(version: str) -> bool:
    with suppress(ValueError):
        return Version(version).is_prerelease
    return False
