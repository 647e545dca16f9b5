"""conda gpu-lock"""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from conda.base.context import context

from ..conda_api import prefixes
from ..environment.changes import Changes
from ..errors import Cause, Refusal
from ..workflows import lock as locking
from ..workflows.lock_writing import Destination, LockedPlan, Written
from . import arguments, output, plans


def run(args: Namespace) -> int:
    destination = Destination.read(Path(args.lock_output), Path(args.export) if args.export else None)
    if not args.check:
        destination.check_is_ours()
    inputs, options = arguments.inputs(args), arguments.options(args)
    if args.name or args.prefix:
        if not inputs.is_empty or args.check or args.update is not None or args.other_lock:
            message = "An environment is locked as it is. Give no specs, files, --from, --check or --update."
            raise Refusal(Cause.BAD_INPUT, message)
        return _report(locking.lock_environment(prefixes.existing_prefix(), options, destination, cpu=args.cpu))
    if args.other_lock:
        if args.check:
            raise Refusal(Cause.BAD_INPUT, "--check examines the lock of -o. Give no --from with it.")
        request = locking.from_other_lock(Path(args.other_lock), inputs, options)
    else:
        request = locking.complete(inputs, options, destination)
    if not args.check:
        return _report(locking.lock_request(request, options, destination, args.update))
    locking.check(request, destination)
    paths = list(map(str, destination.earlier))
    output.say(f"{', '.join(paths)}: matches the request, and serves every machine.")
    return output.result({"success": True, "lockfiles": paths})


def _report(written: Written) -> int:
    for locked in written.plans:
        _show(locked)
    output.say("Dry run: nothing was written." if context.dry_run else f"Wrote {', '.join(map(str, written.paths))}.")
    documents = list(map(_document, written.plans))
    return output.result(documents[0] if len(documents) == 1 else {"success": True, "plans": documents})


def _show(locked: LockedPlan) -> None:
    plans.show_plan(locked.plan, None)
    serves = locked.plan.lock.serves
    if serves and serves.driver:
        cards = ", ".join(serves.compute_capabilities)
        output.say(f"It needs driver {serves.driver} or newer for these cards, and serves compute {cards}.")
    if locked.moved:
        rows = ((each.name, each.before or "(new)", "->", each.after or "(gone)") for each in locked.moved)
        output.say("Changed:", *output.table(rows))


def _document(locked: LockedPlan) -> dict[str, Any]:
    lock = locked.plan.lock
    assert lock.serves
    return plans.plan_document(locked.plan, Changes(lock.packages)) | {
        "lockfile": str(locked.path),
        "serves": lock.serves._asdict(),
        "changes": [{"name": each.name, "from": each.before, "to": each.after} for each in locked.moved],
    }
