"""gpu-install: change an environment as little as possible, and keep its GPU stack working."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from conda.base.context import context

from ..conda_api import prefixes
from ..environment import building
from ..errors import Cause, Refusal
from ..facts.upgrades import newly_allowed
from ..model import Lock, Request, RequestEntry
from ..projects.inputs import Inputs
from . import baselines, edits
from .apply import Applied
from .existing import Environment, claimed_existing, opened, with_inherited
from .options import Console, Options
from .planning import Plan
from .standing import Standing


def install(prefix: Path, inputs: Inputs, options: Options, damaged: Collection[str] = ()) -> Applied:
    """Plan and apply a change. With empty inputs, refit the environment to the machine.

    The `damaged` packages are installed again, at any version.
    """
    refit = (inputs.is_empty or bool(damaged)) and not options.kernel
    with opened(prefix, inputs, options, refit=refit) as environment:
        standing = environment.standing
        if damaged:
            standing = replace(standing, request=edits.for_repair(standing.request, damaged, environment.lock))

        def make_plan() -> Plan:
            plan = _plan(environment, standing)
            plan = replace(plan, advice=(*plan.advice, *_newer_releases(environment, plan.lock)))
            return with_inherited(plan, environment.lock)

        return environment.apply(make_plan, named=environment.inputs.named_packages(), damaged=damaged)


def mend(
    prefix: Path, options: Options, damaged: Collection[str], wanted: Sequence[RequestEntry] = (), *, cpu: bool
) -> Applied:
    """Refit an environment to the machine, install its damaged packages again, and add the `wanted` ones."""
    return install(prefix, Inputs(Request(tuple(wanted), cpu=cpu)), options, damaged)


def lift_guard(prefix: Path, console: Console) -> None:
    with claimed_existing(prefix, console) as target:
        if not context.dry_run:
            building.lift_guard(target.prefix)


def _plan(environment: Environment, standing: Standing) -> Plan:
    """Plan within the constraints of the environment's project. They give way to a request that they rule out."""
    planner, inputs, machines = environment.planner, environment.inputs, environment.machines
    try:
        return planner.plan(inputs, machines, baselines.of_environment(standing, environment.pins))
    except Refusal as refusal:
        if not standing.request.constraints or refusal.cause not in (Cause.CONFLICT, Cause.NOT_IN_CHANNELS):
            raise
    unconstrained = replace(standing, request=replace(standing.request, constraints=()))
    plan = planner.plan(inputs, machines, baselines.of_environment(unconstrained, environment.pins))
    request = edits.with_constraints_met(plan.lock, standing.request.constraints)
    dropped = ", ".join(text for text in standing.request.constraints if text not in request.constraints)
    plan = replace(plan, lock=replace(plan.lock, request=request))
    return (
        plan.with_warnings(f"This breaks the project's constraints, which no longer apply: {dropped}.")
        if dropped
        else plan
    )


def _newer_releases(environment: Environment, planned: Lock) -> Iterator[str]:
    """Point to gpu-update where the machine now runs a newer release of a framework than the plan has."""
    if environment.lock is None or len(planned.machines) > 1:
        return
    (machine,) = planned.machines
    for upgrade in newly_allowed(replace(planned, machines=environment.lock.machines), machine):
        framework = upgrade.framework
        command = f"conda gpu-update {prefixes.as_option(environment.target.prefix)} {framework.name}"
        yield f"This machine now runs {framework.title} {upgrade.release}. To move to the newest that fits: {command}"
