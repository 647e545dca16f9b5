"""conda gpu-create"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext

from conda.base.context import context
from conda.reporters import confirm_yn

from ..conda_api import prefixes, settings
from ..environment import building
from ..environment.site import Site
from ..errors import Alternative, Cause, Refusal
from ..machine import require_gpu
from ..model import Machine
from ..planning.planner import plan as make_plan
from ..planning.request import parse_request
from ..wheels import WheelIndex, pip_settings
from . import machines, output, plans


def run(args: Namespace) -> int:
    if not (args.name or args.prefix):
        raise Refusal(Cause.BAD_INPUT, "Name the new environment with -n NAME, or its folder with -p PATH.")
    request = parse_request(args.gpu_specs, args.pip, cpu=args.cpu)
    site = Site(prefixes.target_prefix())
    targets = machines.from_options(args, need_gpu=not args.cpu)
    for machine in () if args.cpu else targets:
        require_gpu(machine)

    with (
        nullcontext() if context.dry_run else site.claimed(),
        WheelIndex(pip_settings(args.index_url), settings.session_for, settings.cache_dir(), context.offline) as index,
    ):
        if not context.dry_run:
            _check_installable(site, targets)
        plan = make_plan(request, targets, index, allow_unsupported=args.allow_unsupported, report=output.progress)
        document = plans.plan_document(plan) | {"prefix": str(site.prefix), "dry_run": bool(context.dry_run)}
        if not context.json:
            plans.show_plan(plan, building.download_size(plan.lock, index))
        if context.dry_run:
            output.say("Dry run: nothing was installed.")
            output.document(document)
            return 0
        replacing = site.occupied
        _confirm(site)
        verdict = building.build(site, building.fetch(plan.lock, index), self_test=not args.no_check)

    failed = verdict.status == "failed"
    plans.show_verdict(verdict)
    if not failed:
        output.say(f"Next: conda activate {prefixes.activation_name(site.prefix)}")
    else:
        output.say(
            f"The earlier environment is back in {site.prefix}." if replacing else f"It is kept in {site.prefix}."
        )
    check = plans.verdict_document(verdict)
    output.document(document | {"success": not failed, "check": check, "rolled_back": failed and replacing})
    return int(failed)


def _check_installable(site: Site, targets: Sequence[Machine]) -> None:
    """Refuses before the solve what would be refused after it."""
    here = prefixes.native_platform()
    if foreign := next((machine.platform for machine in targets if machine.platform != here), None):
        dry = Alternative("Add --dry-run to see the plan.")
        raise Refusal(Cause.BAD_INPUT, f"An environment for {foreign} cannot be installed on {here}.", [dry])
    if site.occupied:
        prefixes.check_replaceable(site.prefix)
        if context.json and not context.always_yes:
            replace = Alternative("Add -y to replace it, with everything in it.")
            raise Refusal(Cause.ENVIRONMENT_EXISTS, f"The environment {site.prefix} exists.", [replace])


def _confirm(site: Site) -> None:
    if site.occupied:
        output.say(
            f"{site.prefix} exists. Once the new environment works, the old one and all files in it are deleted."
        )
    if not context.json:
        confirm_yn(*(("Replace it", "no") if site.occupied else ("Proceed", "yes")))
