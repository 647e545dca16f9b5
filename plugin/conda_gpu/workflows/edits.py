"""Each command as an edit of a request. These functions do no I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..catalogue.frameworks import framework_of
from ..catalogue.packages import is_another_project
from ..model import Lock, Request, RequestEntry
from ..solver.request import Item, items_of, parse


def with_entries(request: Request, entries: Iterable[RequestEntry]) -> Request:
    """Add entries. conda specs stay in front of wheel requirements."""
    return replace(request, entries=tuple(sorted([*request.entries, *entries], key=lambda entry: entry.manager)))


def with_default_packages(request: Request, defaults: Sequence[str], named: Collection[str]) -> Request:
    """Add conda's `create_default_packages`, except those that are `named` already."""
    named_frameworks = set(filter(None, map(framework_of, named)))
    missing = [
        item.entry
        for item in items_of(defaults)
        if item.project not in named and framework_of(item.name) not in named_frameworks
    ]
    return with_entries(request, missing)


def for_install(earlier: Request, new: Request, installed_companions: Sequence[RequestEntry] = ()) -> Request:
    """Lay a new request over what an environment was asked to hold.

    An entry replaces an earlier one for the same package. A framework that is named again is free to move, and its
    companions, Python and the CUDA runtime move with it. The `installed_companions` stay in any case, at any version.
    """
    new_items = parse(new).items
    moving = {item.framework for item in new_items if item.role == "framework"}

    def moves(item: Item) -> bool:
        if item.framework:
            return item.framework in moving
        return bool(moving) and item.role != "other"

    kept = {_key(item): item for item in parse(earlier).items if not moves(item)}
    for item in parse(Request(tuple(installed_companions))).items:
        kept.setdefault(_key(item), item)
    for item in new_items:
        kept.pop(_key(item), None)
    entries = [item.entry for item in kept.values() if not (new.cpu and item.role in ("cuda", "cudnn"))]
    named = {item.project for item in new_items}
    merged = replace(
        new,
        entries=tuple(entries),
        nvcc=new.nvcc or (earlier.nvcc and not new.cpu),
        default_framework=new.default_framework and earlier.default_framework,
        frameworks=tuple(name for name in earlier.frameworks if name not in new.unfitted),
        from_source=tuple(dict.fromkeys([*(n for n in earlier.from_source if n not in named), *new.from_source])),
    )
    return with_entries(merged, new.entries)


def _key(item: Item) -> tuple[str, bool]:
    """Return a key that is equal for the entries of one package. conda's `graphviz` is not the wheel `graphviz`."""
    return item.key, item.spec is not None and is_another_project(item.name)


def for_relock(lock: Lock, *, cpu: bool, nvcc: bool) -> Request:
    """Return a lock's own request, to be solved again with no project files."""
    # Only a project's files say where a source requirement comes from.
    return replace(lock.request, cpu=cpu, nvcc=lock.request.nvcc or nvcc, from_source=())


def with_inherited(lock: Lock, earlier: Lock) -> Lock:
    """Carry an environment's source requirements, variables and constraints over to the lock of a change to it."""
    requested = {item.project for item in parse(lock.request).items}
    replaced = (requested | {each.name for each in lock.deferred}) - {""}
    deferred = [*(each for each in earlier.deferred if each.name not in replaced), *lock.deferred]
    variables = {each.name: each for each in (*earlier.variables, *lock.variables)}
    constraints = [item.text for item in items_of((), earlier.constraints) if item.name not in requested]
    return replace(
        lock,
        origin=None,
        deferred=tuple(dict.fromkeys(deferred)),
        variables=tuple(variables.values()),
        constraints=tuple(dict.fromkeys([*constraints, *lock.request.constraints])) if deferred else (),
    )
