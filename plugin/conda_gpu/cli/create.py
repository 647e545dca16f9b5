"""conda gpu-create"""

from __future__ import annotations

from argparse import Namespace

from conda.base.context import context

from ..conda_api import prefixes
from ..environment.changes import Changes
from ..errors import Alternative, Cause, Refusal
from ..planning.planner import plan as make_plan
from ..planning.request import parse_request
from . import carrying, machines, output


def run(args: Namespace) -> int:
    request = parse_request(args.gpu_specs, args.pip, cpu=args.cpu)
    with carrying.claimed_site(args) as site, carrying.wheel_index(args) as index:
        targets = machines.from_options(args, need_gpu=not args.cpu)
        carrying.check_platform(targets)
        if site.occupied and not context.dry_run:
            prefixes.check_changeable(site.prefix)
            # conda asks no questions under --json.
            if context.json and not context.always_yes:
                replace = Alternative("Add -y to replace it, with everything in it.")
                raise Refusal(Cause.ENVIRONMENT_EXISTS, f"The environment {site.prefix} exists.", [replace])
        plan = make_plan(request, targets, index, allow_unsupported=args.allow_unsupported, report=output.progress)
        return carrying.carry_out(args, site, plan, Changes(plan.lock.packages), index)
