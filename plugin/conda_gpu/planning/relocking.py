"""An earlier lock as the starting point of a new one."""

from __future__ import annotations

from collections.abc import Collection

from ..catalogue import cuda, packages
from ..catalogue.frameworks import framework_of
from ..conda_api.installed import Distribution, Installed
from ..conda_api.records import as_record
from ..model import Lock
from .changing import Existing


def starting_from(lock: Lock, free: Collection[str] = ()) -> Existing:
    """Every pin of the lock stays if it still fits, except those of the packages in `free`."""
    names = {packages.wheel_name(name) for name in free}
    for framework in filter(None, map(framework_of, free)):
        names |= {*map(packages.wheel_name, framework.all_names), *(each.name for each in framework.companions)}
    families = cuda.families()
    for kind in (
        {*cuda.CUDA_PACKAGES, "cuda", *(family.wheel_anchor for family in families)},
        {*cuda.CUDNN_PACKAGES, *(family.wheel_cudnn for family in families)},
    ):
        names |= set(filter(None, kind)) if names & kind else set()
    kept = [package for package in lock.packages if packages.wheel_name(package.name) not in names]
    records = {package.name: as_record(package) for package in kept if package.manager == "conda"}
    wheels = {p.name: Distribution(p.version, frozenset(p.dependencies), False) for p in kept if p.manager == "pip"}
    return Existing(Installed(records, wheels, wishes=True), lock)


def differences(before: Lock, after: Lock) -> list[dict[str, str | None]]:
    old, new = (
        {p.name: " ".join(filter(None, [p.version, p.build])) for p in lock.packages} for lock in (before, after)
    )
    return [
        {"name": name, "from": old.get(name), "to": new.get(name)}
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]
