"""gpu-install: change an environment as little as possible, and keep its GPU stack working."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from conda.base.context import context
from conda.models.match_spec import MatchSpec

from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of
from ..catalogue.packages import by_project
from ..catalogue.ranges import series
from ..conda_api import prefixes
from ..conda_api.installed import Installed, read_installed
from ..environment import building
from ..environment.changes import Changes, plan_changes
from ..environment.changing.target import TargetPrefix
from ..environment.guard.pins import user_pins
from ..errors import Alternative, Cause, Refusal
from ..explain import warnings
from ..model import Lock, Machine, Request, RequestEntry
from ..projects.inputs import Inputs
from . import baselines, edits, jupyter, lockfiles, machines
from .apply import Applied, apply, claimed
from .options import Console, Options
from .planning import Plan
from .sources import check_templates, planner_for


def install(prefix: Path, inputs: Inputs, options: Options, damaged: Collection[str] = ()) -> Applied:
    """Plan and apply a change. With empty inputs, refit the environment to the machine.

    The `damaged` packages are installed again, at any version.
    """
    with _existing(prefix, options.console) as target:
        lock, lock_warnings = lockfiles.of_environment(target.prefix)
        inputs, planned_for = _machines(inputs, options, lock, refit=inputs.is_empty or bool(damaged))
        if not context.dry_run:
            machines.check_installable_here(planned_for)
        check_templates(inputs, planned_for)

        installed = read_installed(target.prefix)
        unpinned = {name: MatchSpec(name) for name in installed.history if name in damaged}
        installed = replace(installed, history={**installed.history, **unpinned})
        if options.kernel:
            inputs = jupyter.with_kernel(inputs, (*installed.records, *installed.wheels))
        with planner_for(inputs, options, [lock] if lock else [], changes_environment=True) as planner:
            if lock:
                # Some wheels may have come from an address or an index that only a project's files name.
                planner.index.remember(lock.managed_by("pip"))
                planner.read.take_from(lock)
            baseline = baselines.of_environment(installed, lock, user_pins(target.prefix))

            def make_plan() -> tuple[Plan, Changes]:
                plan = planner.plan(inputs, planned_for, baseline)
                if lock:
                    plan = _with_inherited(plan, lock)
                plan = replace(plan, warnings=(*lock_warnings, *plan.warnings, *_lost_wheels(plan.lock, installed)))
                return plan, plan_changes(plan.lock, installed, lock, planner.index, inputs.named_packages(), damaged)

            return apply(target, planner, make_plan, options)


def mend(
    prefix: Path, options: Options, damaged: Collection[str], wanted: Sequence[RequestEntry] = (), *, cpu: bool
) -> Applied:
    """Refit an environment to the machine, install its damaged packages again, and add the `wanted` ones."""
    return install(prefix, Inputs(Request(tuple(wanted), cpu=cpu)), options, damaged)


def lift_guard(prefix: Path, console: Console) -> None:
    with _existing(prefix, console) as target:
        if not context.dry_run:
            building.lift_guard(target.prefix)


@contextmanager
def _existing(prefix: Path, console: Console) -> Iterator[TargetPrefix]:
    with claimed(prefix, console) as target:
        if not target.occupied:
            create = Alternative(f"Make it with `conda gpu-create {prefixes.as_option(target.prefix)}`.")
            raise Refusal(Cause.BAD_INPUT, f"There is no environment at {target.prefix}.", [create])
        prefixes.check_changeable(target.prefix)
        yield target


def _machines(
    inputs: Inputs, options: Options, lock: Lock | None, *, refit: bool
) -> tuple[Inputs, tuple[Machine, ...]]:
    """Choose the machines to plan for. The inputs come back with `cpu` set if the environment has no CUDA."""
    is_refit = refit and not options.kernel
    if lock is None or is_refit or options.machines.are_given:
        return inputs, options.machines.read(need_gpu=not inputs.request.cpu)
    # Adding a package is no reason to move a stack, not even on a login node with another card or none.
    request = replace(inputs.request, cpu=inputs.request.cpu or not runtime_of(lock)[0])
    return replace(inputs, request=request), machines.recorded(lock)


def _with_inherited(plan: Plan, earlier: Lock) -> Plan:
    lock = edits.with_inherited(plan.lock, earlier)
    outdated = set(warnings.of_lock(plan.lock))
    kept = [warning for warning in plan.warnings if warning not in outdated]
    return replace(plan, lock=lock, warnings=(*kept, *warnings.of_lock(lock)))


def _lost_wheels(lock: Lock, installed: Installed) -> list[str]:
    """Warn of the user's wheels that go with the old Python, and that the plan does not bring back."""
    python = installed.records.get("python")
    if python is None or series(python.version) == series(lock.python):
        return []
    planned = set(by_project(lock.packages))
    dependencies = {name for wheel in installed.wheels.values() for name in wheel.requires}
    lost = sorted(set(installed.wheels) - planned - dependencies)
    lost = [name for name in lost if not framework_of(name) and not name.startswith("nvidia-")]
    return [f"Python changes, so install these again with pip if you need them: {', '.join(lost)}."] if lost else []
