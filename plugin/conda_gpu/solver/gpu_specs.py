"""Find the GPU builds of the conda packages that a request names, other than the frameworks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..catalogue import packages
from ..catalogue.ranges import order
from ..conda_api.dependencies import ruled_out_by
from ..facts.packages import uses_cuda
from .problem import Problem
from .request import Item

#: A package's record, and then those of the dependencies down to the one that holds its GPU code.
GpuBuild = tuple[PackageRecord, ...]


def gpu_items(problem: Problem) -> list[Item]:
    """Return the conda specs, other than frameworks, that must get a GPU build."""
    if problem.request.cpu:
        return []
    found = []
    for item in problem.request.of("other"):
        if item.spec and item.entry.gpu == "required" and _is_for_the_gpu(problem, item.spec):
            found.append(item)
    return found


def gpu_builds(problem: Problem, spec: MatchSpec, toolkit: str, limits: Mapping[str, str]) -> Iterator[GpuBuild]:
    """Yield a spec's GPU builds for one version of CUDA that neither the system nor `limits` rules out, best first."""
    every_limit = problem.system_limits | dict(limits)

    def is_allowed(record: PackageRecord) -> bool:
        # Where only a dependency depends on CUDA, the build string alone tells the version.
        stated = re.search(r"cuda(\d\d)\d", record.build)
        return (not stated or toolkit.startswith(f"{stated[1]}.")) and not ruled_out_by(record, every_limit)

    return _builds(problem, [spec], is_allowed, ())


def all_gpu_builds(problem: Problem, spec: MatchSpec) -> list[GpuBuild]:
    return list(_builds(problem, [spec], lambda _: True, ()))


def newest_records(records: list[PackageRecord]) -> list[PackageRecord]:
    newest = max((record.version for record in records), key=order, default=None)
    return [record for record in records if record.version == newest]


def _is_for_the_gpu(problem: Problem, spec: MatchSpec) -> bool:
    records = problem.channels.matching(spec)
    if spec.name not in packages.GPU_PACKAGES:
        records = newest_records(records)
    return any(uses_cuda(record) or _inner_specs(problem, record) for record in records)


def _builds(
    problem: Problem, specs: Sequence[MatchSpec], is_allowed: Callable[[PackageRecord], bool], outer: GpuBuild
) -> Iterator[GpuBuild]:
    records = [each for each in problem.channels.matching(specs[0]) if all(spec.match(each) for spec in specs[1:])]
    for record in problem.preferred.best_first(filter(is_allowed, records)):
        inner = _inner_specs(problem, record)
        if inner and all(each.name != inner[0].name for each in outer):
            yield from _builds(problem, inner, is_allowed, (*outer, record))
        elif uses_cuda(record) and _admits(record, outer):
            yield (*outer, record)


def _admits(record: PackageRecord, outer: GpuBuild) -> bool:
    """Say whether a library's constraints allow the packages above it. Its GPU build may insist on theirs."""
    constraints = map(MatchSpec, record.constrains)
    return all(spec.match(each) for spec in constraints for each in outer if each.name == spec.name)


def _inner_specs(problem: Problem, record: PackageRecord) -> list[MatchSpec]:
    """Return what a record asks of the dependency that holds its GPU code. It may take a CPU build of that."""
    names = packages.inner_names(record.name)
    for name in sorted(names.intersection(text.partition(" ")[0] for text in record.depends)):
        if _holds_gpu_code(problem, name) or any(_holds_gpu_code(problem, each) for each in packages.inner_names(name)):
            return [MatchSpec(text) for text in record.depends if text.partition(" ")[0] == name]
    return []


def _holds_gpu_code(problem: Problem, name: str) -> bool:
    return any(map(uses_cuda, problem.channels.matching(name)))
