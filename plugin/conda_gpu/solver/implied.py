"""Find what a request implies: the frameworks that it needs without naming them, and its other GPU packages."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.utils import canonicalize_name

from ..catalogue import packages
from ..catalogue.frameworks import default_framework, framework_of
from ..catalogue.ranges import contains, order
from ..conda_api.dependencies import dependency_names
from ..errors import Refusal
from ..facts.packages import uses_cuda
from .problem import Problem
from .request import Item, parse

#: A wheel's requirements are read for the first of these Pythons that it has a file for.
_PYTHONS = [f"3.{minor}.99" for minor in (12, 13, 11, 14, 10, 9, 8, 7, 6)]


def with_implied_frameworks(problem: Problem) -> Problem:
    """Add the frameworks that the requested packages depend on. If nothing uses the GPU, add the default one."""
    request = problem.request
    implied = set(request.frameworks)
    for item in request.of("other"):
        needed = filter(None, map(framework_of, _dependencies(problem, item)))
        implied.update(framework for framework in needed if framework.name not in request.source.unfitted)
    if implied or not request.source.default_framework or request.of("cuda", "cudnn") or gpu_items(problem):
        return replace(problem, request=parse(request.source, implied))
    return replace(problem, request=replace(parse(request.source, [default_framework()]), by_default=True))


def gpu_items(problem: Problem) -> list[Item]:
    """Return the conda specs, other than frameworks, that must get a GPU build."""
    if problem.request.cpu:
        return []
    found = []
    for item in problem.request.of("other"):
        if not item.spec or item.entry.gpu != "required":
            continue
        records = problem.channels.matching(item.spec)
        if item.name not in packages.GPU_PACKAGES:
            records = _newest(records)
        if any(map(uses_cuda, records)):
            found.append(item)
    return found


def gpu_builds(problem: Problem, spec: MatchSpec, toolkit: str, limits: Mapping[str, str]) -> list[PackageRecord]:
    """Return a spec's GPU builds for one version of CUDA."""

    def fits(record: PackageRecord) -> bool:
        # Where only a dependency depends on CUDA, the build string alone tells the version.
        stated = re.search(r"cuda(\d\d)\d", record.build)
        return uses_cuda(record) and (not stated or toolkit.startswith(f"{stated[1]}."))

    return list(filter(fits, problem.installable(spec, limits)))


def _newest(records: list[PackageRecord]) -> list[PackageRecord]:
    newest = max((record.version for record in records), key=order, default=None)
    return [record for record in records if record.version == newest]


def _dependencies(problem: Problem, item: Item) -> list[str]:
    """Return the names that the newest allowed version of a package depends on."""
    if item.spec:
        return [name for record in _newest(problem.channels.matching(item.spec)) for name in dependency_names(record)]
    try:
        return _wheel_dependencies(problem, item)
    except Refusal:
        return []  # The resolver meets the same failure, and reports it.


def _wheel_dependencies(problem: Problem, item: Item) -> list[str]:
    index = problem.wheels
    allowed = (v for v in index.versions(item.name) if contains(item.versions, str(v)) and not v.is_prerelease)
    version = next(allowed, None)
    if version is None:
        return []
    for target in map(problem.target, _PYTHONS):
        if file := index.best_file(item.name, version, target):
            return [canonicalize_name(each.name) for each in index.requirements(file) if target.needs(each)]
    return []
