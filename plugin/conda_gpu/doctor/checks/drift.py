"""Check which packages have changed since the environment's lock was written."""

from __future__ import annotations

from ...conda_api.installed import read_installed
from ...environment import differences
from ...environment.guard.holds import conda_holds, pip_constraints
from ...errors import Cause
from ...model import Finding, Lock, Package
from ..exam import Exam, Results
from ..wording import join_names
from .packages import in_range


def check_drift(exam: Exam) -> Results:
    lock = exam.lock
    if not lock:
        return
    current = {(package.manager, package.name): package for package in exam.inventory.packages}
    guarded = _guarded_names(lock)
    guarded_changes = []
    other_changes = []
    for locked in lock.packages:
        change = _describe_change(locked, current.get((locked.manager, locked.name)))
        if change and locked.name in guarded:
            guarded_changes.append(change)
        elif change:
            other_changes.append(change)
    other_changes += _additions(exam, lock)
    count = len(guarded_changes) + len(other_changes)
    yield f"{count} of {len(lock.packages)} packages have changed" if count else "every package is as locked"
    fix = f"Run `conda gpu-install {exam.subject.option}`. It keeps what fits, repairs the rest and updates the lock."
    if guarded_changes:
        message = f"Packages that matter for the GPU differ from the lock: {join_names(guarded_changes)}."
        yield Finding(Cause.LOCK_DRIFT, "warning", message, fix)
    if other_changes:
        message = f"Other packages differ from the lock: {join_names(other_changes)}."
        yield Finding(Cause.LOCK_DRIFT, "info", message, fix)


def _additions(exam: Exam, lock: Lock) -> list[str]:
    """Describe the packages that are installed and that the lock does not have."""
    if not exam.subject.is_conda:
        return []
    return [str(each) for each in differences.between(lock, read_installed(exam.subject.prefix)) if not each.locked]


def _guarded_names(lock: Lock) -> set[str]:
    """Return the packages that the guard pins against changes by conda or pip."""
    names = {hold.name for hold in conda_holds(lock)}
    return names | {line.partition("==")[0] for line in pip_constraints(lock) if "==" in line}


def _describe_change(locked: Package, current: Package | None) -> str | None:
    if not current:
        return f"{locked.name} {locked.version} is gone"
    same_version = in_range(f"=={locked.version.partition('+')[0]}", current.version)
    if same_version and current.build == locked.build:
        return None
    return f"{locked.name} {locked.version} is now {current.version}"
