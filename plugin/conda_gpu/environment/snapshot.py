"""Describes an existing environment as a lock, without solving or changing anything."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from ..conda_api.installed import Distribution, Installed
from ..conda_api.records import to_package
from ..conda_api.settings import channel_name
from ..errors import Cause, Refusal
from ..facts.locks import with_facts, with_stacks
from ..model import Lock, Machine, Package
from ..wheels import Target, WheelIndex


def snapshot(
    installed: Installed, earlier: Lock | None, machines: Sequence[Machine], index: WheelIndex
) -> tuple[Lock, list[str]]:
    """Return the lock, and the names of the wheels that were left out because no index has them."""
    python = installed.records.get("python")
    if not python:
        raise Refusal(Cause.BAD_INPUT, "That environment has no Python, so it has no stack to lock.")
    packages = conda_packages(installed, earlier)
    target = Target(python.subdir, python.version, machines[0].glibc)
    wheels = locate_wheels(installed, earlier, index, target)
    packages += filter(None, wheels.values())
    channels = dict.fromkeys(channel_name(record.channel.canonical_name) for record in installed.records.values())
    if earlier:
        lock = replace(earlier, platform=python.subdir, packages=tuple(packages), machines=tuple(machines), origin=None)
    else:
        lock = Lock(python.subdir, tuple(channels), tuple(packages), (), tuple(machines))
    return with_facts(with_stacks(lock)), [name for name, package in wheels.items() if not package]


def conda_packages(installed: Installed, earlier: Lock | None) -> list[Package]:
    # The earlier lock has the addresses that the files came from, where conda may have only a cache's or a folder's.
    known = {(p.manager, p.name, p.version, p.build): p for p in (earlier.packages if earlier else ())}
    return [known.get(("conda", r.name, r.version, r.build)) or to_package(r) for r in installed.records.values()]


def locate_wheels(
    installed: Installed, earlier: Lock | None, index: WheelIndex, target: Target
) -> dict[str, Package | None]:
    """Return the file of each installed wheel, or None where there is none. Deferred requirements are left out."""
    locked = {}
    deferred = set()
    if earlier:
        locked = {(package.name, package.version): package for package in earlier.managed_by("pip")}
        deferred = {each.name for each in earlier.deferred}
    index.prefetch(name for name, wheel in installed.wheels.items() if (name, wheel.version) not in locked)
    found: dict[str, Package | None] = {}
    for name, wheel in installed.wheels.items():
        if name in deferred:
            continue
        if wheel.direct:
            built = locked.get((name, wheel.version))
            found[name] = built if built and built.is_direct_source else None
        else:
            found[name] = locked.get((name, wheel.version)) or _find(name, wheel, index, target)
    return found


def _find(name: str, wheel: Distribution, index: WheelIndex, target: Target) -> Package | None:
    try:
        version = Version(wheel.version)
    except InvalidVersion:
        return None
    for file in index.files(name, version, target):
        dependencies = dict.fromkeys(sorted(wheel.requires), "*")
        return Package(name, wheel.version, "pip", file.url, file.sha256, size=file.size, dependencies=dependencies)
    return None
