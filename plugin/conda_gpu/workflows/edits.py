"""Each command as an edit of a request. These functions do no I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..catalogue.frameworks import Framework, framework_of
from ..catalogue.gpu_packages import bare_name
from ..catalogue.packages import by_project, is_another_project, project_name
from ..catalogue.ranges import contains
from ..model import Lock, Manager, Request, RequestEntry
from ..solver.request import Item, entries_of, items_of, parse


def with_entries(request: Request, entries: Iterable[RequestEntry]) -> Request:
    """Add entries. conda specs stay in front of wheel requirements."""
    return replace(request, entries=tuple(sorted([*request.entries, *entries], key=lambda entry: entry.manager)))


def with_replacing(request: Request, entries: Iterable[RequestEntry]) -> Request:
    """Add entries, each in the place of any earlier one for the same package."""
    added = {_key(item): item.entry for item in parse(Request(tuple(entries))).items}
    kept = [item.entry for item in parse(request).items if _key(item) not in added]
    return with_entries(replace(request, entries=tuple(kept)), added.values())


def with_missing(request: Request, entries: Iterable[RequestEntry]) -> Request:
    """Add the entries for packages that the request does not name yet."""
    named = set(map(_key, parse(request).items))
    return with_replacing(request, [e.entry for e in parse(Request(tuple(entries))).items if _key(e) not in named])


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

    An entry replaces an earlier entry or constraint for the same package. A framework that is named again is free to
    move, and its companions, Python and the CUDA runtime move with it. The `installed_companions` stay in any case, at
    any version.
    """
    new_items = parse(new).items
    moving = {item.framework for item in new_items if item.role == "framework"}
    kept = {_key(item): item for item in parse(earlier).items if not _moves(item, moving)}
    for item in parse(Request(tuple(installed_companions))).items:
        kept.setdefault(_key(item), item)
    for item in new_items:
        kept.pop(_key(item), None)
    entries = [item.entry for item in kept.values() if not (new.cpu and item.role in ("cuda", "cudnn"))]
    named = {item.project for item in new_items}
    constraints = _remaining_constraints(earlier, named, moving)
    merged = replace(
        new,
        entries=tuple(entries),
        nvcc=new.nvcc or (earlier.nvcc and not new.cpu),
        default_framework=new.default_framework and earlier.default_framework,
        constraints=tuple(dict.fromkeys([*constraints, *new.constraints])),
        frameworks=tuple(name for name in earlier.frameworks if name not in new.unfitted),
        from_source=tuple(dict.fromkeys([*(n for n in earlier.from_source if n not in named), *new.from_source])),
    )
    return with_entries(merged, new.entries)


def _moves(item: Item, moving: Collection[Framework | None]) -> bool:
    """Tell whether an earlier entry gives way to the frameworks that are named again."""
    if item.framework:
        return item.framework in moving
    return bool(moving) and item.role != "other"


def _remaining_constraints(earlier: Request, named: Collection[str], moving: Collection[Framework | None]) -> list[str]:
    limits = parse(replace(earlier, entries=entries_of((), earlier.constraints))).items
    return [item.text for item in limits if item.name not in named and not _moves(item, moving)]


def for_repair(request: Request, damaged: Collection[str], lock: Lock | None) -> Request:
    """Drop the limits that plain conda commands put on damaged packages. Those in the lock's request stay."""
    locked = lock.request.specs if lock else ()
    entries = []
    for item in parse(request).items:
        is_suspect = item.spec is not None and item.name in damaged and item.text not in locked
        entries.append(replace(item.entry, text=item.name) if is_suspect else item.entry)
    return replace(request, entries=tuple(entries))


def for_update(request: Request, names: Collection[str]) -> Request:
    """Keep every limit. A wheel that is named no longer prefers the versions of its framework's time."""
    entries = [
        replace(item.entry, dated=False) if item.project in names else item.entry for item in parse(request).items
    ]
    return replace(request, entries=tuple(entries), default_framework=False)


def for_removal(request: Request, packages: Collection[tuple[Manager, str]], frameworks: Collection[str]) -> Request:
    """Take out some packages, and some frameworks. The limits on CUDA and cuDNN go with the last framework."""
    parsed = parse(request)
    is_last = bool(frameworks) and all(each.name in frameworks for each in parsed.frameworks)
    wheel_names = {project_name(name, manager) for manager, name in packages if not is_another_project(name)}
    wheel_names |= {name for manager, name in packages if manager == "pip"}
    wheel_names |= set(map(bare_name, wheel_names))

    def goes(item: Item) -> bool:
        if item.role == "framework" and item.framework:
            return item.framework.name in frameworks
        if item.role in ("cuda", "cudnn") and is_last:
            return True
        return (
            ("conda", item.name) in packages if item.spec and item.role != "companion" else item.project in wheel_names
        )

    return replace(
        request,
        entries=tuple(item.entry for item in parsed.items if not goes(item)),
        default_framework=False,
        frameworks=tuple(name for name in request.frameworks if name not in frameworks),
        from_source=tuple(name for name in request.from_source if name not in wheel_names),
    )


def _key(item: Item) -> tuple[str, bool]:
    """Return a key that is equal for the entries of one package. conda's `graphviz` is not the wheel `graphviz`."""
    return item.key, item.spec is not None and is_another_project(item.name)


def with_constraints_met(lock: Lock, constraints: Sequence[str]) -> Request:
    """Return a lock's request, with those of some constraints that its packages meet."""
    present = by_project(lock.packages)
    met = [
        item.text
        for item in items_of((), constraints)
        if item.name not in present or contains(item.versions, present[item.name].version.partition("+")[0])
    ]
    return replace(lock.request, constraints=tuple(dict.fromkeys([*met, *lock.request.constraints])))


def with_stack(lock: Lock) -> Request:
    """Return a lock's request, with the frameworks that it came to."""
    names = (*lock.request.frameworks, *(stack.name for stack in lock.stacks))
    return replace(lock.request, frameworks=tuple(dict.fromkeys(names)))


def for_relock(lock: Lock, *, cpu: bool, nvcc: bool) -> Request:
    """Return a lock's own request, to be solved again with no project files."""
    return replace(lock.request, cpu=cpu, nvcc=lock.request.nvcc or nvcc)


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
