"""Start the search at a package's own pin of a framework, as vllm has one of PyTorch.

Otherwise the search would begin with the newest framework, and the resolver would walk the package back to some old
release that had no pin yet.
"""

from __future__ import annotations

from collections.abc import Iterator

from packaging.version import Version

from ..catalogue.frameworks import Framework
from ..catalogue.ranges import contains, has_no_upper_bound, overlap, without_labels
from ..errors import Refusal
from . import gpu_wheels
from .implied import framework_ranges
from .problem import Anchor, Problem
from .request import Item

#: Reading a release's pin takes a request to the index.
MAX_RELEASES = 25


def anchors(problem: Problem) -> Iterator[Anchor]:
    """Yield the releases of the first requested wheel that pins a framework, best first, one for each pin."""
    try:
        for item in problem.request.of("other"):
            # A project's own pins already say which framework its wheels are of.
            if item.requirement and not item.entry.dated and _pins_a_framework(problem, item):
                yield from _releases(problem, item)
                return
    except Refusal:  # The resolver meets the same failure, and reports it.
        return


def _pins_a_framework(problem: Problem, item: Item) -> bool:
    versions = _versions(problem, item)
    return bool(versions) and _pin(problem, item.name, versions[0]) is not None


def _releases(problem: Problem, item: Item) -> Iterator[Anchor]:
    unfit: set[Version] = set()
    for group in gpu_wheels.releases(problem, item.name, item.versions):
        if gpu_wheels.wheel_conflict(problem, group.facts):
            unfit.update(group.versions)
    seen = set()
    for version in [each for each in _versions(problem, item) if each not in unfit][:MAX_RELEASES]:
        pin = _pin(problem, item.name, version)
        if pin is None or pin in seen:
            continue
        seen.add(pin)
        framework, versions = pin
        if overlap(versions, without_labels(problem.request.about(framework).versions("framework"))):
            yield Anchor(item.name, str(version), framework, versions)


def _versions(problem: Problem, item: Item) -> list[Version]:
    """Return the allowed releases, the preferred one first and then the newest."""
    listed = problem.wheels.versions(item.name)
    allowed = [version for version in listed if not version.is_prerelease and contains(item.versions, str(version))]
    return sorted(allowed, key=lambda version: str(version) != problem.preferred.wheels.get(item.name))


def _pin(problem: Problem, name: str, version: Version) -> tuple[Framework, str] | None:
    for framework, versions in framework_ranges(problem, name, version).items():
        # A limit such as `<3` pins nothing.
        if framework in problem.request.frameworks and not has_no_upper_bound(versions):
            allowed = [each for each in framework.releases if overlap(versions, f"{each.series}.*")]
            return (framework, versions) if len(allowed) <= 2 else None
    return None
