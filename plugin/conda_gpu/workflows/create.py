"""gpu-create: make an environment, or a folder of downloads, from a request or from a lock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from conda.base.context import context

from ..builder.expected import before_building
from ..conda_api import prefixes
from ..environment import locating
from ..environment.changes import Changes, plan_replacement
from ..environment.changing.target import TargetPrefix
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Machine, Package
from ..projects.inputs import Inputs
from . import baselines, edits, jupyter, lock_choice, lockfiles, reading, source_plans, variables
from .apply import Applied, apply, claimed
from .groups import plan_one, with_wheels_read
from .machines import check_installable_here, for_lockfiles
from .options import Options
from .planning import Plan
from .source_building import SourceBuilds, with_learned
from .source_planning import SourcePlanner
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
        path = folder / "conda-lock.yml"
        builds = SourceBuilds(planner, None)
        for _ in range(reading.MAX_ROUNDS):
            if files:
                plan, packages = _plan(planner, inputs, files, machines, options)
            else:
                [[plan]] = with_wheels_read(planner, lambda: [[_plan(planner, inputs, files, machines, options)[0]]])
                packages = plan.lock.packages
            lockfiles.beside_downloads(plan.lock, path)  # This refuses before anything is downloaded.
            can_build = plan.lock.platform == prefixes.native_platform()
            if plan.lock.sources and not can_build:
                plan = plan.with_warnings(_not_built_here(plan.lock))
            options.console.show_plan(plan, None)
            if context.dry_run:
                return Downloaded(plan, Changes(packages), None)
            if can_build:
                builds.check_possible(plan.lock, Changes(packages))
            if not can_build or builds.build(plan.lock, Changes(packages)):
                break
        else:
            raise reading.gave_up()
        plain = [each for each in packages if not (each.is_direct_source or (each.recipe and can_build))]
        lock = builds.carried_to(folder, locating.download_to_folder(plan.lock, plain, folder, planner.index))
        if locks := lockfiles.beside_downloads(lock, path):
            lockfiles.write({path: lockfiles.text_of(locks, folder)})
        return Downloaded(replace(plan, lock=lock).with_warnings(*builds.warnings), Changes(packages), path)


def _not_built_here(lock: Lock) -> str:
    names = ", ".join(package.name for package in lock.sources)
    return f"{names} can be built only on {lock.platform}. Download there, or the install will need the network."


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
    planner: SourcePlanner, inputs: Inputs, files: LockFiles, machines: Sequence[Machine], options: Options
) -> tuple[Plan, tuple[Package, ...]]:
    """Return the plan, and its packages with the addresses to fetch them from."""
    if not files:
        plan = plan_one(planner, jupyter.with_kernel(inputs) if options.kernel else inputs, machines)
        return plan, plan.lock.packages
    for lock in _locks(files):
        if lock.sources:  # It may have to be solved again, and some of its wheels may be on no index.
            planner.index.remember(lock.managed_by("pip"))
    with_read_facts = {
        name: [before_building(planner.read.applied_to(lock)) for lock in locks] for name, locks in files.items()
    }
    name, plan = lock_choice.choose(planner, with_read_facts, machines)
    if plan.lock.sources:
        plan = _with_sources(planner, plan, name)
    plan = plan.with_warnings(*lockfiles.staleness_warnings(Path(name), plan.lock))
    if context.dry_run:
        return plan, plan.lock.packages
    return plan, locating.locate_files(plan.lock, Path(name).parent, planner.index)


def _with_sources(planner: SourcePlanner, plan: Plan, name: str) -> Plan:
    """Say what a lock builds. Solve around its versions if a build has revealed requirements that it lacks."""
    lock = with_learned(plan.lock, planner.reader)
    if lock:
        return source_plans.explained(replace(plan, lock=lock), {}, ())
    lock = plan.lock
    solved = planner.plan(Inputs(lock.request), lock.machines, baselines.of_lock(lock))
    warning = f"{name} lacks what its sources turned out to require, so that was added. Lock again to record it."
    completed = replace(lock, packages=solved.lock.packages, stacks=solved.lock.stacks, request=solved.lock.request)
    return replace(solved, lock=replace(completed, toolchain=solved.lock.toolchain)).with_warnings(warning)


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
