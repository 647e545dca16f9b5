"""Write the locks of some plans, and their exports. No file of the user's is written over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from conda.base.context import context

from ..environment import fetching
from ..environment.changes import Changes
from ..errors import Alternative, Cause, Refusal
from ..facts.locks import with_serves
from ..model import Lock
from ..wheels import WheelIndex
from . import lockfiles
from .exports import Exports
from .planning import Plan


@dataclass(frozen=True)
class Destination:
    """Where gpu-lock writes, and what is there already."""

    path: Path
    #: The files that were written for this path before: one, or one for each group of machines.
    earlier: Mapping[Path, Sequence[Lock]]
    export_folder: Path | None = None

    @classmethod
    def read(cls, path: Path, export_folder: Path | None = None) -> Destination:
        return cls(path, lockfiles.earlier(path), export_folder)

    @property
    def earlier_locks(self) -> list[Lock]:
        return [lock for locks in self.earlier.values() for lock in locks]

    def check_is_ours(self) -> None:
        for path, (lock, *_) in self.earlier.items():
            if not lock.machines:
                another = Alternative("Name another file with -o, or delete that one.")
                raise Refusal(Cause.BAD_INPUT, f"{path} was written by another tool, and is left as it is.", [another])


class Moved(NamedTuple):
    """A package that differs from the earlier lock. A version is None where that lock lacks the package."""

    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class LockedPlan:
    plan: Plan
    path: Path
    moved: Sequence[Moved]


@dataclass(frozen=True)
class Written:
    plans: Sequence[LockedPlan]
    #: The locks and the exports. In a dry run, those that would have been written.
    paths: Sequence[Path]


def write(
    groups: Sequence[Sequence[Plan]], destination: Destination, index: WheelIndex, *, replace_other_requests: bool
) -> Written:
    """Write one file for each group of plans.

    A file keeps its other platforms if they are of the same request. If they are not, they go only with
    `replace_other_requests`.
    """
    paths = lockfiles.names(destination.path, [[plan.lock for plan in group] for group in groups])
    notes = [f"No one stack serves all of the machines, so there are {len(groups)} locks."] if len(groups) > 1 else []
    notes += [f"{each} is no longer written, and can be deleted." for each in destination.earlier if each not in paths]
    texts: dict[Path, str] = {}
    plans = []
    for path, group in zip(paths, groups, strict=True):
        earlier = destination.earlier.get(path, ())
        own = [_locked_plan(plan, path, earlier, notes, index) for plan in group]
        locks = [each.plan.lock for each in own]
        whole = lockfiles.with_other_platforms(locks, earlier)
        if whole is None and not replace_other_requests:
            raise lockfiles.left_alone(path, "It has other platforms, and was made for another request.", "-o")
        texts[path] = lockfiles.text_of(whole or locks, path.parent)
        plans += own
    exported = None
    if destination.export_folder:
        exported = Exports(destination.export_folder)
        plans = [_exported(each, exported, destination) for each in plans]
        exported.check_replaceable(destination.earlier_locks)
    if not context.dry_run:
        lockfiles.write(texts)
        if exported:
            exported.write()
    return Written(plans, [*texts, *(exported.paths if exported else [])])


def _locked_plan(
    plan: Plan, path: Path, earlier: Sequence[Lock], notes: Sequence[str], index: WheelIndex
) -> LockedPlan:
    # A wheel whose index states no hash must be downloaded to have one.
    lock = plan.lock if context.dry_run else fetching.fetch(plan.lock, Changes(()), index).lock
    warnings = (*notes, *plan.warnings, *lockfiles.warnings(path, lock))
    before = next((each for each in earlier if each.platform == lock.platform), None)
    moved = _differences(before, lock) if before else []
    return LockedPlan(replace(plan, lock=with_serves(lock), warnings=warnings), path, moved)


def _exported(locked: LockedPlan, exports: Exports, destination: Destination) -> LockedPlan:
    """Add a lock to the exports, and return it with their warnings."""
    prefix = locked.path.name.removesuffix(destination.path.name)
    warnings = exports.add(locked.plan.lock, locked.path, prefix)
    return replace(locked, plan=locked.plan.with_warnings(*warnings))


def _differences(before: Lock, after: Lock) -> list[Moved]:
    def versions(lock: Lock) -> dict[str, str]:
        return {package.name: f"{package.version} {package.build or ''}".strip() for package in lock.packages}

    old, new = versions(before), versions(after)
    return [
        Moved(name, old.get(name), new.get(name)) for name in sorted({*old, *new}) if old.get(name) != new.get(name)
    ]
