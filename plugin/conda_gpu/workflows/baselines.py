"""Make the starting point of a plan from an existing environment, or from an earlier lock."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec

from ..catalogue import cuda, packages
from ..catalogue.frameworks import framework_of
from ..conda_api.records import as_record
from ..model import Lock
from ..solver.problem import Preferred, Problem
from ..solver.request import parse
from . import edits
from .planning import Baseline
from .standing import Standing, installed_companions


def of_lock(lock: Lock, free: Collection[str] = ()) -> Baseline:
    """Prefer every version in a lock, except those of the packages in `free`."""
    names = _with_related(free)
    kept = [package for package in lock.packages if packages.project_name(package.name, package.manager) not in names]
    records = {package.name: as_record(package) for package in kept if package.manager == "conda"}
    wheels = {package.name: package.version for package in kept if package.manager == "pip"}
    return Baseline(Preferred(records, wheels), "as locked", lock.channels)


def of_environment(standing: Standing, pins: Sequence[MatchSpec]) -> Baseline:
    """Keep all that an environment holds, and lay the command's request over its own."""

    def edit(problem: Problem) -> Problem:
        if not standing.installed.records:
            return problem
        companions = installed_companions(standing.installed)
        return replace(problem, request=parse(edits.for_install(standing.request, problem.request.source, companions)))

    channels = standing.lock.channels if standing.lock else ()
    return Baseline(standing.preferred, "as installed", channels, tuple(pins), edit)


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
