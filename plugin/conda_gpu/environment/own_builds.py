"""Finds and protects the Python packages that the user built or installed by hand. No download can restore them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..catalogue.frameworks import framework_of, frameworks
from ..conda_api.installed import Installed
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Package
from ..wheels import WheelIndex
from .guard.holds import pip_constraints


def find(installed: Installed, earlier: Lock | None, index: WheelIndex, among: Collection[str]) -> frozenset[str]:
    """Return the wheels that came from a folder or an address, and the wheels in `among` that no index has."""
    locked = {(package.name, package.version) for package in earlier.managed_by("pip")} if earlier else set()
    built_by_us = {each.name for each in earlier.deferred} if earlier else set()
    if earlier:
        built_by_us |= {each.name for each in earlier.sources if _is_installed(each, installed)}
    wheels = {name: wheel for name, wheel in installed.wheels.items() if name not in built_by_us}
    direct = {name for name, wheel in wheels.items() if wheel.direct}
    unknown = [name for name, wheel in wheels.items() if name in among and (name, wheel.version) not in locked]
    unknown = [name for name in unknown if name not in direct]
    index.prefetch(unknown)
    return frozenset(direct | {name for name in unknown if not _is_published(name, wheels[name].version, index)})


def _is_installed(source: Package, installed: Installed) -> bool:
    """Tell whether a source's version is there. Its build may have added a label, such as +cu126."""
    wheel = installed.wheels.get(source.name)
    return wheel is not None and wheel.version.partition("+")[0] == source.version.partition("+")[0]


def is_part_of_stack(name: str, lock: Lock) -> bool:
    """Tell whether a wheel is a part of the GPU stack, which the plan must be free to replace."""
    for stack in lock.stacks:
        framework = frameworks()[stack.name]
        compiled_companions = [each.name for each in framework.companions if each.compiled]
        if framework_of(name) is framework or name in compiled_companions:
            return True
    return name.startswith("nvidia-")


def check_fit(name: str, version: str, lock: Lock, arriving: Collection[Package], *, stack_moves: bool) -> None:
    """Refuse a change whose new packages cannot work with the user's build, which stays."""
    for dependent, limit in _limits(name, lock, arriving, stack_moves=stack_moves):
        with suppress(InvalidVersion):
            if not limit.contains(Version(version).base_version) and not limit.contains(version, prereleases=True):
                raise refusal(name, version, f"{dependent} needs {name}{limit}")


def refusal(name: str, version: str, reason: str) -> Refusal:
    return Refusal(
        Cause.CONFLICT,
        f"{name} {version} is your own build, and is not replaced unasked. {reason}.",
        [Alternative(f"Name {name} in `conda gpu-install` to replace it. Its files are then set aside, not deleted.")],
    )


def _limits(
    name: str, lock: Lock, arriving: Collection[Package], *, stack_moves: bool
) -> Iterator[tuple[str, SpecifierSet]]:
    """Yield each limit that the change puts on a wheel, with the package that needs it."""
    for package in arriving:
        if package.manager == "pip" and package.dependencies.get(name, "*") != "*":
            yield f"{package.name} {package.version}", SpecifierSet(package.dependencies[name])
    if stack_moves:
        for requirement in map(Requirement, pip_constraints(lock, own_builds=[name])):
            if canonicalize_name(requirement.name) == name:
                yield "The framework", requirement.specifier


def _is_published(name: str, version: str, index: WheelIndex) -> bool:
    with suppress(Refusal, InvalidVersion):
        parsed = Version(version)
        # The frameworks' own indexes publish builds with these labels.
        if re.fullmatch(r"cu\d+|cpu", parsed.local or ""):
            return True
        return parsed in index.versions(name)
    return False
