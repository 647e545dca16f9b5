"""Find the GPU builds of the conda packages that a request names, other than the frameworks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..catalogue import packages
from ..catalogue.ranges import order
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
    """Yield a spec's GPU builds for one version of CUDA, best first."""
    return _builds(problem, [spec], toolkit, limits, ())


def newest_records(records: list[PackageRecord]) -> list[PackageRecord]:
    newest = max((record.version for record in records), key=order, default=None)
    return [record for record in records if record.version == newest]


def cuda_records(problem: Problem, spec: MatchSpec) -> list[PackageRecord]:
    """Return the records that use CUDA, of a spec or of the library that holds its code."""
    records = problem.channels.matching(spec)
    inner = [each for name in packages.inner_names(spec.name) for each in problem.channels.matching(name)]
    return list(filter(uses_cuda, records)) or list(filter(uses_cuda, inner))


def _is_for_the_gpu(problem: Problem, spec: MatchSpec) -> bool:
    records = problem.channels.matching(spec)
    if spec.name not in packages.GPU_PACKAGES:
        records = newest_records(records)
    return any(uses_cuda(record) or _inner_specs(problem, record) for record in records)


def _builds(
    problem: Problem, specs: Sequence[MatchSpec], toolkit: str, limits: Mapping[str, str], outer: GpuBuild
) -> Iterator[GpuBuild]:
    records = [each for each in problem.installable(specs[0], limits) if all(spec.match(each) for spec in specs)]
    for record in problem.preferred.best_first(records):
        # Where only a dependency depends on CUDA, the build string alone tells the version.
        stated = re.search(r"cuda(\d\d)\d", record.build)
        if stated and not toolkit.startswith(f"{stated[1]}."):
            continue
        inner = _inner_specs(problem, record)
        if inner and all(each.name != inner[0].name for each in outer):
            yield from _builds(problem, inner, toolkit, limits, (*outer, record))
        elif uses_cuda(record):
            yield (*outer, record)


def _inner_specs(problem: Problem, record: PackageRecord) -> list[MatchSpec]:
    """Return what a record asks of the dependency that holds its GPU code. It may take a CPU build of that."""
    names = packages.inner_names(record.name)
    for name in sorted(names.intersection(text.partition(" ")[0] for text in record.depends)):
        if cuda_records(problem, MatchSpec(name)):
            return [MatchSpec(text) for text in record.depends if text.partition(" ")[0] == name]
    return []
