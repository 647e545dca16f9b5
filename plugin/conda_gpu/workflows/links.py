"""Check that each extension in a plan finds the symbols that it imports in the plan's build of its framework."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from packaging.version import InvalidVersion, Version

from ..catalogue.frameworks import Framework, framework_of, frameworks
from ..catalogue.ranges import contains, intersect, order, series
from ..errors import Refusal
from ..facts.cache import FactsCache
from ..facts.linkage import missing_symbols
from ..model import GpuFacts, Lock, Package, Stack
from ..wheels import Target, WheelIndex
from .package_files import PackageFiles


def unlinkable(lock: Lock, packages: Sequence[Package], files: PackageFiles) -> Iterator[tuple[Package, GpuFacts]]:
    """Yield each of some wheels that cannot link, with facts that rule that release of the framework out."""
    cache = FactsCache()
    for stack in lock.stacks:
        framework = frameworks()[stack.name]
        own = [package for package in lock.packages if framework_of(package.name) is framework]
        extensions = [package for package in lock.packages if _extends(package, stack)]
        for package in packages:
            if package not in extensions:
                continue
            involved = [package, *own, *(other for other in extensions if other != package)]
            links = cache.links(involved)
            if links is None:
                extension, *providers = files.of(involved)
                links = not missing_symbols(extension, framework, providers)
                if not any(map(files.is_installed, involved)):  # An installed file may have been changed.
                    cache.put_links(involved, links)
            if not links:
                assert package.facts and package.facts.built_for
                built_for = package.facts.built_for
                versions = intersect(built_for.versions, _may_link_to(package, stack, lock, files.index))
                yield (
                    package,
                    replace(package.facts, evidence="binary", built_for=built_for._replace(versions=versions)),
                )


def _extends(package: Package, stack: Stack) -> bool:
    """Say whether a package links to a framework, and is not yet known to be for another release of it."""
    built_for = package.facts.built_for if package.facts else None
    if built_for is None or not built_for.links:
        return False
    return built_for.framework == stack.name and contains(built_for.versions, stack.version)


def _may_link_to(package: Package, stack: Stack, lock: Lock, index: WheelIndex) -> str:
    """Return the releases of a framework to try next for an extension that cannot link to this one.

    Each try is a large download. So the dates on the index are used to go straight to the extension's own time.
    """
    framework, failed = frameworks()[stack.name], series(stack.version)
    target = Target(lock.platform, lock.python, lock.machines[0].glibc)
    current = None
    with suppress(Refusal, InvalidVersion):
        uploaded = _uploaded(index, package.name, Version(package.version), target)
        current = _newest_at(uploaded, framework, index, target) if uploaded else None
    if current and order(current) < order(failed):
        major, minor = current.split(".")
        return f"<{major}.{int(minor) + 1}"
    if order(failed) >= order(current or framework.releases[0].series):
        return f"<{failed}"
    return f"!={failed}.*"


def _newest_at(date: datetime, framework: Framework, index: WheelIndex, target: Target) -> str | None:
    """Return the newest release of a framework on a date. Return None if the index has no dates."""
    name = framework.release_wheels(framework.releases[0], target.platform)[0].distribution
    for version in index.versions(name):
        uploaded = None if version.is_prerelease else _uploaded(index, name, version, target)
        if uploaded and uploaded <= date:
            return series(str(version))
    return None


def _uploaded(index: WheelIndex, name: str, version: Version, target: Target) -> datetime | None:
    return min((file.uploaded for file in index.wheels(name, version, target) if file.uploaded), default=None)
