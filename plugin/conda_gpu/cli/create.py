"""conda gpu-create"""

from __future__ import annotations

from argparse import Namespace
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from conda.base.context import context

from .. import lockfile
from ..catalogue.frameworks import framework_of
from ..catalogue.packages import wheel_name
from ..conda_api import prefixes
from ..environment import locating
from ..environment.changes import Changes, replacement
from ..environment.changing.site import TargetPrefix
from ..errors import Alternative, Cause, Refusal, as_typed
from ..model import Lock
from ..planning import holding
from ..planning.groups import plan_one
from ..planning.planner import Plan
from ..planning.request import Request, parse_request
from ..wheels import WheelIndex
from . import carrying, jupyter, lockfiles, machines, output, plans, projects, variables


def run(args: Namespace) -> int:
    request = projects.request(args)
    projects.name_environment(args, request)
    if args.lockfile and (request.items or request.project or request.nvcc):
        raise Refusal(
            Cause.BAD_INPUT, "--lockfile installs exactly that lock: add packages afterwards with gpu-install."
        )
    files = {name: lockfiles.read(name) for name in args.lockfile}
    locks = [lock for each in files.values() for lock in each]
    with (
        nullcontext() if args.download_folder else carrying.claimed_site(args) as site,
        projects.sources(args, request, locks) as index,
        carrying.using_channels("create", locks),
    ):
        targets = machines.from_options(args, need_gpu=not args.cpu)
        projects.check_templates(request, targets)
        if site:
            carrying.check_platform(targets)
            _check_replaceable(site)
        planner = carrying.planner(args, index)
        if files:
            name, plan = holding.pick(planner, files, targets)
            packages = plan.lock.packages if context.dry_run else locating.located(plan.lock, Path(name).parent, index)
            plan = variables.with_values(plan, site.prefix) if site else plan
        else:
            if site and not args.no_default_packages:
                request = _with_default_packages(request)
            plan = plan_one(planner, jupyter.with_kernel(args, request), targets)
            packages = plan.lock.packages
        if site:
            changes = Changes(packages)
            if site.occupied and not context.dry_run:
                changes = replacement(packages, site.prefix, _earlier_lock(site.prefix), index)
            return output.result(carrying.carry_out(args, site, plan, changes, index))
        return _download(plan, Changes(packages), Path(args.download_folder), index)


def _with_default_packages(request: Request) -> Request:
    """Add conda's `create_default_packages`, but for those that the request names itself."""
    named = carrying.named_packages(request)
    frameworks = set(filter(None, map(framework_of, named)))
    defaults = [
        item
        for item in parse_request(context.create_default_packages).items
        if wheel_name(item.name) not in named and framework_of(item.name) not in frameworks
    ]
    return replace(request, items=(*request.items, *defaults))


def _earlier_lock(prefix: Path) -> Lock | None:
    with suppress(Refusal):  # One of a newer format is replaced like any other.
        return lockfiles.of_environment(prefix)[0]
    return None


def _check_replaceable(site: TargetPrefix) -> None:
    if site.occupied and not context.dry_run:
        prefixes.check_changeable(site.prefix)
        # conda asks no questions under --json.
        if context.json and not context.always_yes:
            confirm = Alternative("Add -y to replace its packages.")
            raise Refusal(Cause.ENVIRONMENT_EXISTS, f"The environment {site.prefix} exists.", [confirm])


def _download(plan: Plan, changes: Changes, folder: Path, index: WheelIndex) -> int:
    file = folder / "conda-lock.yml"
    lockfiles.beside_downloads(plan.lock, file)  # Refuses before anything is downloaded.
    plans.show_plan(plan, None)
    path = None
    if not context.dry_run:
        path = str(file)
        if locks := lockfiles.beside_downloads(locating.gather(plan.lock, changes.add, folder, index), file):
            lockfiles.write({file: lockfile.dumps(locks, folder)})
    command = as_typed(["conda", "gpu-create", "-n", "NAME", "--offline", "--lockfile", path or ""])
    output.say(
        f"Downloaded. With no network, install it with: {command}" if path else "Dry run: nothing was downloaded."
    )
    output.document(plans.plan_document(plan, changes) | {"lockfile": path, "dry_run": bool(context.dry_run)})
    return 0
