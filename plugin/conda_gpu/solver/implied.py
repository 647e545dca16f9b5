"""Find what a request implies: the frameworks that it needs without naming them, and its other GPU packages."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..catalogue.frameworks import Framework, default_framework, framework_of, frameworks
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.ranges import ANY, contains, from_pep440, intersect, without_labels
from ..conda_api.dependencies import dependency_names
from ..errors import Refusal
from .gpu_specs import gpu_items, newest_records
from .problem import Anchor, Problem, Solution
from .request import Item

#: A wheel's requirements are read for the first of these Pythons that it has a file for.
_PYTHONS = [f"3.{minor}.99" for minor in (12, 13, 11, 14, 10, 9, 8, 7, 6)]
#: How many levels of dependencies are read to learn whether a request uses the GPU. A solve finds any deeper ones.
_DEPTH = 2


def with_implied_frameworks(problem: Problem, found: Iterable[Framework] = ()) -> Problem:
    """Add the frameworks that the requested packages run on. If nothing uses the GPU, add the default one.

    `found` has frameworks that an earlier solve brought in as dependencies.
    """
    request = problem.request
    may_get_default = request.source.default_framework and not (request.frameworks or request.of("cuda", "cudnn"))
    wheels = _wheels_in_reach(problem, _DEPTH if may_get_default else 1)
    names = [*wheels, *(name for item in request.of("other") for name in _conda_dependencies(problem, item))]
    needed = {*found, *filter(None, map(framework_of, names)), *_linked_frameworks(problem, wheels)}
    implied = {*request.frameworks, *(each for each in needed if each.name not in request.source.unfitted)}
    if may_get_default and not implied:
        # Such a package may run on several frameworks, so it brings its own only where no other is there.
        implied = _frameworks_of_rows([*wheels, *(item.project for item in request.of("other"))])
    gpu_wheels = _gpu_wheels(problem, wheels)
    problem = replace(problem, gpu_wheels=gpu_wheels)
    has_variant = any(item.variant for item in request.items)
    if implied or not may_get_default or gpu_wheels or has_variant or gpu_items(problem):
        return replace(problem, request=request.with_frameworks(implied))
    return replace(problem, request=replace(request.with_frameworks([default_framework()]), by_default=True))


def with_anchor(problem: Problem, anchor: Anchor) -> Problem:
    """Hold a wheel at one release. An older release may depend on other GPU wheels than the newest does."""
    problem = replace(problem, anchor=anchor)
    return replace(problem, gpu_wheels=_gpu_wheels(problem, _wheels_in_reach(problem, 1)))


def unfitted_frameworks(problem: Problem, solution: Solution) -> set[Framework]:
    """Return the frameworks that a solution holds or links to, and that were not fitted to the cards."""
    expected = set(problem.request.frameworks)
    found: set[Framework | None] = set()
    for package in solution.packages:
        framework = framework_of(package.name)
        found.add(framework)
        if framework in problem.request.frameworks:
            # TensorFlow 2.12 requires JAX, for a converter that runs on the CPU.
            expected.update(filter(None, map(framework_of, package.dependencies)))
        if package.facts and package.facts.built_for and package.facts.built_for.links:
            found.add(frameworks().get(package.facts.built_for.framework))
    return {framework for framework in found if framework and framework not in expected}


def requirements_of(problem: Problem, name: str, version: Version, extras: Collection[str] = ()) -> list[Requirement]:
    """Return what a release's wheel requires on this platform. The list is empty if it has no wheel."""
    for target in map(problem.target, _PYTHONS):
        if file := problem.wheels.best_file(name, version, target):
            requirements = problem.wheels.requirements(file)
            return [each for each in requirements if any(target.needs(each, extra) for extra in ("", *extras))]
    return []


def framework_ranges(problem: Problem, name: str, version: Version) -> dict[Framework, str]:
    """Return the frameworks that a release's wheel requires, each with the range of versions that it allows."""
    ranges = {}
    for requirement in requirements_of(problem, name, version):
        if framework := framework_of(canonicalize_name(requirement.name)):
            ranges[framework] = without_labels(from_pep440(requirement.specifier))
    return ranges


def _gpu_wheels(problem: Problem, wheels: Mapping[str, str]) -> dict[str, str]:
    if problem.request.cpu:
        return {}
    return {name: versions for name, versions in wheels.items() if _is_gpu_wheel(problem, name)}


def _is_gpu_wheel(problem: Problem, name: str) -> bool:
    known = gpu_package(name)
    if known and known.only_if_requested:
        return any(item.name == name and not item.entry.dated for item in problem.request.of("other"))
    return bool(known and known.releases) or name in problem.sources.read


def _linked_frameworks(problem: Problem, wheels: Collection[str]) -> set[Framework]:
    """Return the frameworks that some wheels' binaries link to, whether or not the wheels declare them."""
    linking = [name for name in wheels if (known := gpu_package(name)) and known.links_framework]
    found = _frameworks_of_rows(linking)
    for name in wheels:
        facts = problem.sources.read.get(name)
        if facts and facts.built_for and facts.built_for.framework in frameworks():
            found.add(frameworks()[facts.built_for.framework])
    return found


def _frameworks_of_rows(names: Iterable[str]) -> set[Framework]:
    return {frameworks()[known.framework] for known in map(gpu_package, names) if known and known.framework}


def _conda_dependencies(problem: Problem, item: Item) -> list[str]:
    """Return the names that the newest allowed version of a conda package depends on."""
    records = newest_records(problem.channels.matching(item.spec)) if item.spec else []
    return [name for record in records for name in dependency_names(record)]


def _wheels_in_reach(problem: Problem, depth: int) -> dict[str, str]:
    """Return the requested wheels and their dependencies down to some depth, each with its allowed range.

    The dependencies are those of the newest allowed releases. The walk ends early once it meets a framework.
    """
    target = problem.target(_PYTHONS[0])
    level = [each for each in problem.request.requirements("other") if target.needs(each)]
    ranges = _ranges(level)
    for _ in range(depth):
        problem.wheels.prefetch(each.name for each in level)
        dependencies = [dependency for each in level for dependency in _dependencies(problem, each)]
        level = [each for each in dependencies if canonicalize_name(each.name) not in ranges]
        ranges |= _ranges(level)
        if any(map(framework_of, ranges)):
            break
    return ranges


def _ranges(requirements: Iterable[Requirement]) -> dict[str, str]:
    ranges: dict[str, str] = {}
    for requirement in requirements:
        name = canonicalize_name(requirement.name)
        ranges[name] = intersect(ranges.get(name, ANY), from_pep440(requirement.specifier))
    return ranges


def _dependencies(problem: Problem, requirement: Requirement) -> list[Requirement]:
    name, versions = canonicalize_name(requirement.name), from_pep440(requirement.specifier)
    if problem.anchor and problem.anchor.name == name:
        versions = f"=={problem.anchor.version}"
    try:
        for version in problem.wheels.versions(name):
            if contains(versions, str(version)) and not version.is_prerelease:
                return requirements_of(problem, name, version, requirement.extras)
    except Refusal:  # The resolver meets the same failure, and reports it.
        pass
    return []
