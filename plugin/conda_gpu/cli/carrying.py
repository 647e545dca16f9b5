"""What gpu-create and gpu-install share: show a plan, ask, install, and report."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from conda.base.context import context
from conda.reporters import confirm_yn

from ..catalogue.packages import wheel_name
from ..conda_api import prefixes
from ..conda_api.other_plugins import run_pre_commands
from ..environment import building, fetching
from ..environment.changes import Changes
from ..environment.changing.site import TargetPrefix
from ..environment.layout import Layout
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Machine
from ..planning.planner import Plan, Planner
from ..planning.request import Request
from ..wheels import WheelIndex
from . import jupyter, output, plans


def claimed_site(args: Namespace) -> AbstractContextManager[TargetPrefix]:
    if not (args.name or args.prefix):
        raise Refusal(Cause.BAD_INPUT, "Name the environment with -n NAME, or its folder with -p PATH.")
    return claimed(prefixes.target_prefix())


@contextmanager
def claimed(prefix: Path) -> Iterator[TargetPrefix]:
    site = TargetPrefix(prefix)
    if context.dry_run and (warning := site.unfinished()):
        output.warn(warning)
    with nullcontext() if context.dry_run else site.claimed():
        yield site


@contextmanager
def using_channels(command: str, locks: Iterable[Lock] = ()) -> Iterator[None]:
    """Enter this once the channels are known. `command` is the conda command whose hooks must run first."""
    run_pre_commands(command, [channel for lock in locks for channel in lock.channels])
    try:
        yield
    except Refusal as refusal:
        if context.offline and refusal.cause is Cause.NOT_IN_CHANNELS:
            refusal.alternatives += (Alternative("Drop --offline: with it, only what was fetched before is known."),)
        raise


def named_packages(request: Request) -> set[str]:
    """Return the packages that the command line and its files name, as pip would spell them."""
    entries = request.project.entries if request.project else []
    return {wheel_name(item.name) for item in request.items} | {wheel_name(entry.name) for entry in entries}


def planner(args: Namespace, index: WheelIndex) -> Planner:
    return Planner(index, args.allow_unsupported, output.progress)


def check_platform(machines: Sequence[Machine]) -> None:
    here = prefixes.native_platform()
    if not context.dry_run and (foreign := next((m.platform for m in machines if m.platform != here), None)):
        dry = Alternative("Add --dry-run to see the plan.")
        raise Refusal(Cause.BAD_INPUT, f"An environment for {foreign} cannot be installed on {here}.", [dry])


def carry_out(args: Namespace, site: TargetPrefix, plan: Plan, changes: Changes, index: WheelIndex) -> dict[str, Any]:
    """Returns the JSON document, for the caller to print."""
    plan = replace(plan, warnings=(*plan.warnings, *changes.warnings))
    if kernel := jupyter.planned(Layout(site.prefix, plan.lock), changes) if args.kernel else None:
        plan = replace(plan, warnings=(*plan.warnings, *jupyter.warnings(kernel)))
    document = plans.plan_document(plan, changes) | {"prefix": str(site.prefix), "dry_run": bool(context.dry_run)}
    if kernel:
        document["kernel"] = jupyter.describe(kernel, registered=False)
    if not context.json:
        plans.show_plan(plan, changes, fetching.download_size(changes.add, index))
    if context.dry_run:
        unregistered = f", and the Jupyter kernel {kernel.folder.name} was not registered" if kernel else ""
        output.say(f"Dry run: nothing was installed{unregistered}.")
        return document

    fetching.check_space(changes, index, site.work)
    existed = site.occupied
    if existed and not changes.in_place:
        output.say(f"{site.prefix} exists. Its packages and settings are replaced, and your own files in it are kept.")
    if not context.json:
        confirm_yn(*(("Replace it", "no") if existed and not changes.in_place else ("Proceed", "yes")))
    fetched = fetching.fetch(plan.lock, changes, index)
    verdict = building.build(site, fetched, self_test=not args.no_check, tolerant=args.allow_unsupported)

    failed = verdict.status == "failed"
    plans.show_verdict(verdict)
    if failed:
        output.say(f"{site.prefix} is as it was before." if existed else f"It is kept in {site.prefix}.")
    else:
        if kernel:
            jupyter.register(kernel, site.prefix)
            document["kernel"] = jupyter.describe(kernel, registered=True)
        output.say(f"Next: conda activate {prefixes.activation_name(site.prefix)}")
    if site.kept.paths:
        document["kept"] = {"folder": str(site.kept.folder), "files": len(site.kept.paths)}
    check = plans.verdict_document(verdict)
    return document | {"success": not failed, "check": check, "rolled_back": failed and existed}
