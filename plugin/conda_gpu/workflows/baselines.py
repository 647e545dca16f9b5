"""Make the starting point of a plan from an existing environment, or from an earlier lock."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec

from ..catalogue import cuda, packages
from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.ranges import contains
from ..conda_api.dependencies import dependency_names
from ..conda_api.installed import Installed
from ..conda_api.records import as_record
from ..environment.building import stack_support_packages
from ..facts.packages import uses_cuda
from ..model import Lock, Request, RequestEntry
from ..solver.problem import Preferred, Problem
from ..solver.request import items_of, parse
from . import edits
from .planning import Baseline


def of_lock(lock: Lock, free: Collection[str] = ()) -> Baseline:
    """Prefer every version in a lock, except those of the packages in `free`."""
    names = _with_related(free)
    kept = [package for package in lock.packages if packages.project_name(package.name, package.manager) not in names]
    records = {package.name: as_record(package) for package in kept if package.manager == "conda"}
    wheels = {package.name: package.version for package in kept if package.manager == "pip"}
    return Baseline(Preferred(records, wheels), "as locked", lock.channels)


def of_environment(installed: Installed, lock: Lock | None, pins: Sequence[MatchSpec]) -> Baseline:
    """Keep all that an environment holds. `lock` is None for one that conda-gpu did not make."""

    def edit(problem: Problem) -> Problem:
        if not installed.records:
            return problem
        earlier = _request_of(installed, lock, _own_wheels(problem, installed, lock), problem.preferred)
        request = edits.for_install(earlier, problem.request.source, _companions(installed))
        return replace(problem, request=parse(request))

    wheels = {name: wheel.version for name, wheel in installed.wheels.items()}
    preferred = Preferred(installed.records, wheels, retained=frozenset(installed.records))
    return Baseline(preferred, "as installed", lock.channels if lock else (), tuple(pins), edit)


def _with_related(names: Collection[str]) -> set[str]:
    """Widen some names: a framework stands for all of its packages, and so do `cuda` and `cudnn`."""
    related = {*names, *map(packages.wheel_name, names)}
    for framework in filter(None, map(framework_of, names)):
        related.update(map(packages.wheel_name, framework.all_names), (each.name for each in framework.companions))
    of_cuda = {"cuda", *cuda.CUDA_PACKAGES, *(each.wheel_anchor for each in cuda.families() if each.wheel_anchor)}
    of_cudnn = {*cuda.CUDNN_PACKAGES, *(each.wheel_cudnn for each in cuda.families() if each.wheel_cudnn)}
    for group in (of_cuda, of_cudnn):
        if related & group:
            related |= group
    return related


def _request_of(installed: Installed, lock: Lock | None, own_wheels: Sequence[str], present: Preferred) -> Request:
    """Return what an environment was asked to hold: its lock's request, and what conda and pip have added since.

    A later entry for a package takes the place of an earlier one.
    """
    entries = list(_added_by_hand(installed, lock, own_wheels))
    if lock is None:
        return Request(tuple(entries), frameworks=_frameworks(installed))
    entries += _still_installed(lock, installed, present)
    return replace(
        lock.request,
        entries=tuple(entries),
        frameworks=_frameworks(installed),
        default_framework=bool(lock.stacks),
        from_source=tuple(each.name for each in lock.deferred if each.name),
    )


def _added_by_hand(installed: Installed, lock: Lock | None, own_wheels: Sequence[str]) -> Iterator[RequestEntry]:
    """Yield the packages that nothing depends on, those in conda's history, and the user's own wheels."""
    dependencies = {name for record in installed.records.values() for name in dependency_names(record)}
    specs = [name for name in installed.records if name not in dependencies and not name.startswith("_")]
    # An exact build in the history is a trace of an explicit install, and not the user's choice.
    specs += [name if "build" in spec else str(spec) for name, spec in installed.history.items()]
    for_the_stack = stack_support_packages(lock) if lock else frozenset()
    # The stack's own versions are preferred and not required. In an environment made by hand, they may be the fault.
    for item in items_of(specs, own_wheels):
        if item.role == "other" and item.name not in for_the_stack:
            yield item.entry


def _still_installed(lock: Lock, installed: Installed, present: Preferred) -> Iterator[RequestEntry]:
    """Yield a lock's entries, except for packages that the user has since removed, or moved with conda or pip."""
    for item in parse(lock.request).items:
        found = present.find(item.name, item.project)
        if item.role != "other":
            yield item.entry
        elif found and contains(item.versions, found[1]):
            record = installed.records.get(item.name)
            if item.spec and record and cuda.runtime_of(lock)[0]:
                # A package stays the kind of build that it is, unless it is named again.
                yield replace(item.entry, gpu="required" if uses_cuda(record) else "any")
            else:
                yield item.entry


def _frameworks(installed: Installed) -> tuple[str, ...]:
    """Return the frameworks that an environment holds for their own sake."""
    names = {*installed.records, *installed.wheels}
    # TensorFlow 2.12 requires JAX, which does not make JAX a framework of the environment.
    required_by_another = set()
    for name, wheel in installed.wheels.items():
        if framework := framework_of(name):
            required_by_another |= set(map(framework_of, wheel.requires)) - {framework}
    present = [framework for framework in frameworks().values() if names.intersection(framework.names)]
    return tuple(framework.name for framework in present if framework not in required_by_another)


def _companions(installed: Installed) -> list[RequestEntry]:
    """Return the installed companions that would not come with their framework unasked."""
    entries = []
    for item in items_of(sorted({*installed.records, *installed.wheels})):
        companions = item.framework.companions if item.framework else ()
        if any(companion.name == item.name and not companion.always for companion in companions):
            entries.append(item.entry)
    return entries


def _own_wheels(problem: Problem, installed: Installed, lock: Lock | None) -> list[str]:
    """Return what the user installed with pip, as far as the index has it. The plan leaves the rest alone."""
    wheels, index = installed.wheels, problem.wheels
    accounted_for = {name for wheel in wheels.values() for name in wheel.requires}
    if lock:
        accounted_for.update(package.name for package in lock.packages)
    roots = [
        name
        for name, wheel in wheels.items()
        if not (name in accounted_for or wheel.direct or framework_of(name) or name.startswith("nvidia-"))
    ]
    if not roots:
        return []
    index.prefetch(roots)
    target = problem.target(installed.records["python"].version)

    def is_on_index(name: str) -> bool:
        same = (version for version in index.versions(name) if str(version) == wheels[name].version)
        return any(index.best_file(name, version, target) for version in same)

    return list(filter(is_on_index, roots))
