"""gpu-create: make an environment, or a folder of downloads, from a request or from a lock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from conda.base.context import context

from ..conda_api import prefixes
from ..environment import locating
from ..environment.changes import Changes, plan_replacement
from ..environment.changing.target import TargetPrefix
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Machine, Package
from ..projects.inputs import Inputs
from . import edits, jupyter, lock_choice, lockfiles, variables
from .apply import Applied, apply, claimed
from .groups import plan_one, with_wheels_read
from .machines import check_installable_here, for_lockfiles
from .options import Options
from .planning import Plan, Planner
from .sources import check_templates, planner_for

#: The locks of each file, by its name as it was typed.
LockFiles = Mapping[str, Sequence[Lock]]


@dataclass(frozen=True)
class Downloaded:
    plan: Plan
    changes: Changes
    #: The lock beside the downloads. None for a dry run.
    lockfile: Path | None


def create(prefix: Path, inputs: Inputs, files: LockFiles, options: Options, *, default_packages: bool) -> Applied:
    """Make or replace an environment. `default_packages` adds conda's `create_default_packages` to a request."""
    with claimed(prefix, options.console) as target, planner_for(inputs, options, _locks(files)) as planner:
        machines = _machines(inputs, files, options)
        if not context.dry_run:
            check_installable_here(machines)
            _check_replaceable(target)
        if default_packages and not files:
            request = edits.with_default_packages(
                inputs.request, context.create_default_packages, inputs.named_packages()
            )
            inputs = replace(inputs, request=request)

        def make_plan() -> tuple[Plan, Changes]:
            plan, packages = _plan(planner, inputs, files, machines, options)
            if files:
                plan = variables.with_values(plan, target.prefix, ask_value)
            if target.occupied and not context.dry_run:
                return plan, plan_replacement(packages, target.prefix, _earlier_lock(target.prefix), planner.index)
            return plan, Changes(packages)

        ask_value = cache(options.console.ask_value)  # The plan may be made more than once.
        return apply(target, planner, make_plan, options)


def download(folder: Path, inputs: Inputs, files: LockFiles, options: Options) -> Downloaded:
    """Put a lock and all of its files in a folder, for a machine with no network."""
    with planner_for(inputs, options, _locks(files)) as planner:
        machines = _machines(inputs, files, options)
        if files:
            plan, packages = _plan(planner, inputs, files, machines, options)
        else:
            [[plan]] = with_wheels_read(planner, lambda: [[_plan(planner, inputs, files, machines, options)[0]]])
            packages = plan.lock.packages
        path = folder / "conda-lock.yml"
        lockfiles.beside_downloads(plan.lock, path)  # This refuses before anything is downloaded.
        options.console.show_plan(plan, None)
        if context.dry_run:
            return Downloaded(plan, Changes(packages), None)
        if locks := lockfiles.beside_downloads(
            locating.download_to_folder(plan.lock, packages, folder, planner.index), path
        ):
            lockfiles.write({path: lockfiles.text_of(locks, folder)})
        return Downloaded(plan, Changes(packages), path)


def read_lockfiles(names: Sequence[str], inputs: Inputs) -> LockFiles:
    if names and not inputs.is_empty:
        message = "--lockfile installs exactly that lock. Add packages afterwards with gpu-install."
        raise Refusal(Cause.BAD_INPUT, message)
    return {name: lockfiles.read(name) for name in names}


def _locks(files: LockFiles) -> list[Lock]:
    return [lock for locks in files.values() for lock in locks]


def _machines(inputs: Inputs, files: LockFiles, options: Options) -> tuple[Machine, ...]:
    machines = for_lockfiles(options.machines, list(files.values()), need_gpu=not inputs.request.cpu)
    check_templates(inputs, machines)
    return machines


def _plan(
    planner: Planner, inputs: Inputs, files: LockFiles, machines: Sequence[Machine], options: Options
) -> tuple[Plan, tuple[Package, ...]]:
    """Return the plan, and its packages with the addresses to fetch them from."""
    if not files:
        plan = plan_one(planner, jupyter.with_kernel(inputs) if options.kernel else inputs, machines)
        return plan, plan.lock.packages
    with_read_facts = {name: list(map(planner.read.applied_to, locks)) for name, locks in files.items()}
    name, plan = lock_choice.choose(planner, with_read_facts, machines)
    if context.dry_run:
        return plan, plan.lock.packages
    return plan, locating.locate_files(plan.lock, Path(name).parent, planner.index)


def _earlier_lock(prefix: Path) -> Lock | None:
    try:
        return lockfiles.of_environment(prefix)[0]
    except Refusal:  # An environment whose lock is of a newer format is replaced like any other.
        return None


def _check_replaceable(target: TargetPrefix) -> None:
    if not target.occupied:
        return
    prefixes.check_changeable(target.prefix)
    # conda asks no questions under --json.
    if context.json and not context.always_yes:
        confirm = Alternative("Add -y to replace its packages.")
        raise Refusal(Cause.ENVIRONMENT_EXISTS, f"The environment {target.prefix} exists.", [confirm])
