"""The request behind a change to an existing environment: what is new, and what the environment was asked to hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from conda.models.match_spec import MatchSpec

from ..catalogue import packages
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import contains
from ..conda_api.dependencies import dependency_names, uses_cuda
from ..conda_api.installed import Installed
from ..model import Lock
from .request import Item, Request, parse_request
from .search import Search, Steering
from .wishes import key_of


@dataclass(frozen=True)
class Existing:
    installed: Installed = field(default_factory=Installed)
    #: None for an environment that conda-gpu did not make.
    lock: Lock | None = None
    #: The user's own.
    pins: tuple[MatchSpec, ...] = ()
    #: The conda packages that are there for the stack's sake, and that go when another stack has no use for them.
    supporting: frozenset[str] = frozenset()


def carried_over(search: Search, existing: Existing) -> Request:
    new = search.request
    moved = {item.framework for item in new.of("framework")}

    def let_go(item: Item) -> bool:
        """A framework that is named again takes its companions, Python and the runtime with it."""
        return item.framework in moved if item.framework else bool(moved) and item.role != "other"

    items = {key_of(item): item for item in _earlier(search, existing) if not let_go(item)}
    # Without its version, a companion that is there stays.
    for item in parse_request(sorted({*existing.installed.records, *existing.installed.wheels})).of("companion"):
        if item.framework and any(each.name == item.name and not each.always for each in item.framework.companions):
            items.setdefault(key_of(item), item)
    if new.cpu:
        items = {key: item for key, item in items.items() if item.role not in ("cuda", "cudnn")}
    overridden = set(map(key_of, new.items))
    merged = [*(item for key, item in items.items() if key not in overridden), *new.items]
    request = new.with_specs([i.text for i in merged if i.spec], [i.text for i in merged if i.requirement])
    return replace(request, nvcc=new.nvcc or bool(existing.lock and existing.lock.nvcc and not new.cpu))


def steering_of(search: Search, existing: Existing) -> Steering:
    """What a project's files settled stays settled, unless it is named again."""
    if not (lock := existing.lock):
        return search.steering
    named = {packages.wheel_name(item.name) for item in search.request.items}
    asked = {MatchSpec(spec).name for spec in lock.specs}
    records = (record for name, record in existing.installed.records.items() if name in asked)
    plain = {packages.wheel_name(record.name) for record in records if runtime_of(lock)[0] and not uses_cuda(record)}
    deferred = {each.name for each in lock.deferred if each.name}
    steering = replace(search.steering, bare=search.steering.bare or not lock.stacks)
    return replace(steering, deferred=steering.deferred | (deferred - named), plain=steering.plain | (plain - named))


def _earlier(search: Search, existing: Existing) -> Iterator[Item]:
    """Later items take the place of earlier ones for the same package."""
    installed, lock = existing.installed, existing.lock
    needed = {name for record in installed.records.values() for name in dependency_names(record)}
    specs = [name for name in installed.records if name not in needed and not name.startswith("_")]
    # An exact build in the history is a trace of an explicit install, and no wish of the user's.
    specs += [name if "build" in spec else str(spec) for name, spec in installed.history.items()]
    # The stack's own versions are preferred and not required: in an environment made by hand, they may be the fault.
    for item in parse_request(specs, _own_wheels(search, existing)).of("other"):
        if item.name not in existing.supporting:
            yield item
    for item in parse_request(lock.specs, lock.pip).items if lock else ():
        # Unless the user has since removed the package, or moved it with conda or pip.
        present = search.present(item.name, packages.wheel_name(item.name))
        if item.role != "other" or (present and contains(item.versions, present[1])):
            yield item


def _own_wheels(search: Search, existing: Existing) -> list[str]:
    """What the user installed with pip. The plan takes on those that the index has, and leaves the others alone."""
    wheels = existing.installed.wheels
    locked = {package.name for package in existing.lock.packages} if existing.lock else set()
    needed = {name for wheel in wheels.values() for name in wheel.requires}
    roots = [name for name, wheel in wheels.items() if name not in locked | needed and not wheel.direct]
    roots = [name for name in roots if not framework_of(name) and not name.startswith("nvidia-")]
    if not roots:
        return []
    search.wheels.prefetch(roots)
    target = search.target(existing.installed.records["python"].version)
    return [
        name
        for name in roots
        if any(
            str(v) == wheels[name].version and search.wheels.best_file(name, v, target)
            for v in search.wheels.versions(name)
        )
    ]
