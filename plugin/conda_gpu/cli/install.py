"""conda gpu-install"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from conda.base.context import context
from conda.models.match_spec import MatchSpec

from ..catalogue.cuda import runtime_of
from ..conda_api import prefixes
from ..conda_api.installed import read_installed
from ..environment import building
from ..environment.changes import changes
from ..environment.changing.site import TargetPrefix
from ..environment.guard.pins import user_pins
from ..errors import Alternative, Cause, Refusal
from ..machine import detect
from ..model import Lock, Machine
from ..planning.changing import Existing
from ..planning.request import Request
from . import carrying, jupyter, lockfiles, machines, output, projects


def run(args: Namespace) -> int:
    request = projects.request(args)
    projects.name_environment(args, request)
    with carrying.claimed_site(args) as site:
        if not site.occupied:
            create = Alternative(f"Make it with `conda gpu-create {prefixes.as_option(site.prefix)}`.")
            raise Refusal(Cause.BAD_INPUT, f"There is no environment at {site.prefix}.", [create])
        prefixes.check_changeable(site.prefix)
        if args.lift_guard:
            return _lift(site.prefix, args)
        return output.result(change(args, site, request))


def change(args: Namespace, site: TargetPrefix, request: Request, damaged: Collection[str] = ()) -> dict[str, Any]:
    """Plans and applies a change to a claimed environment. `damaged` packages are installed again, at any version."""
    lock, warnings = lockfiles.of_environment(site.prefix)
    # Adding a package is no reason to move a stack, not even on a login node with another card or none.
    as_recorded = bool(
        lock and (request.items or request.project or request.nvcc or args.kernel) and not machines.described(args)
    )
    if lock and as_recorded:
        request = replace(request, cpu=args.cpu or not runtime_of(lock)[0])
    targets = _recorded(lock) if lock and as_recorded else machines.from_options(args, need_gpu=not args.cpu)
    carrying.check_platform(targets)
    projects.check_templates(request, targets)

    installed = read_installed(site.prefix)
    free = {name: MatchSpec(name) for name in installed.history if name in damaged}
    installed = replace(installed, history={**installed.history, **free})
    request = jupyter.with_kernel(args, request, (*installed.records, *installed.wheels))
    locks = [lock] if lock else []
    with projects.sources(args, request, locks) as index, carrying.using_channels("install", locks):
        # Some may have come from an address or an index that only a project's files name.
        index.remember(lock.managed_by("pip") if lock else ())
        pins = tuple(user_pins(site.prefix))
        existing = Existing(installed, lock, pins, building.supporting(lock) if lock else frozenset())
        plan = carrying.planner(args, index).plan(request, targets, existing)
        plan = replace(plan, warnings=(*warnings, *plan.warnings))
        named = carrying.named_packages(request)
        return carrying.carry_out(args, site, plan, changes(plan.lock, installed, lock, index, named, damaged), index)


def _recorded(lock: Lock) -> tuple[Machine, ...]:
    """This computer where it has the recorded cards, so that the self-test can use them."""

    def cards(machine: Machine) -> object:
        return sorted((gpu.name, gpu.capability) for gpu in machine.gpus)

    if len(lock.machines) == 1 and lock.machines[0].gpus:
        with suppress(Refusal):
            if cards(here := detect()) == cards(lock.machines[0]):
                return (here,)
    note = "Planned for the hardware that the environment was made for. With no specs, gpu-install refits it to this."
    return tuple(replace(machine, notes=(note,) * bool(machine.gpus)) for machine in lock.machines)


def _lift(prefix: Path, args: Namespace) -> int:
    if args.gpu_specs or args.pip or args.project_files or args.templates or args.nvcc:
        raise Refusal(Cause.BAD_INPUT, "--lift-guard takes no packages: install them with conda or pip afterwards.")
    if args.kernel:
        raise Refusal(Cause.BAD_INPUT, "--kernel puts the guard back: run it first, and --lift-guard afterwards.")
    if not context.dry_run:
        building.lift_guard(prefix)
    output.say(
        "Dry run: the guard stays."
        if context.dry_run
        else f"The guard is lifted. `conda gpu-install {prefixes.as_option(prefix)}` puts it back."
    )
    output.document({"success": True, "prefix": str(prefix), "dry_run": bool(context.dry_run)})
    return 0
