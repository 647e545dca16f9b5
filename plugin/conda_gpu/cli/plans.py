"""How a plan and a verdict are shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from conda.base.context import context
from conda.utils import human_bytes

from ..documents import to_document
from ..environment.changes import Changes
from ..environment.verdicts import Verdict
from ..planning.planner import Plan
from . import machines, output


def plan_document(plan: Plan, changes: Changes) -> dict[str, Any]:
    lock = plan.lock
    return {
        "success": True,
        "machines": [to_document(machine) for machine in lock.machines],
        "python": lock.python,
        "frameworks": [asdict(stack) for stack in lock.stacks],
        "packages": [
            {"name": p.name, "version": p.version, "build": p.build, "manager": p.manager, "size": p.size}
            for p in sorted(lock.packages, key=lambda package: package.name)
        ],
        "added": sorted(package.name for package in changes.add),
        "removed": sorted({*changes.unlink, *changes.uninstall}),
        **({"deferred": list(map(str, lock.deferred))} if lock.deferred else {}),
        "reasons": [str(reason) for reason in plan.reasons],
        "warnings": list(plan.warnings),
    }


def show_plan(plan: Plan, changes: Changes | None, download: int = 0) -> None:
    lock = plan.lock
    output.say("", *dict.fromkeys(map(machines.headline, lock.machines)), "")
    output.say(*output.table((reason.name, reason.version, reason.why) for reason in plan.reasons))
    size = ""
    if changes:
        bound = "" if all(package.size for package in changes.add) else "at least "
        size = f", {bound}{human_bytes(download)} to download" if download else "" if bound else ", nothing to download"
    output.say(f"  {len(lock.packages)} packages in all{size}{'' if context.verbosity else ' (-v lists them)'}", "")
    if context.verbosity:
        rows = (
            (p.name, p.version, p.build or "wheel", human_bytes(p.size) if p.size else "")
            for p in sorted(lock.packages, key=lambda package: package.name)
        )
        output.say(*output.table(rows), "")
    if changes and changes.in_place:
        added = [f"{package.name} {package.version}" for package in changes.add]
        gone = sorted({*changes.unlink, *changes.uninstall} - {package.name for package in changes.add})
        output.say(f"To install: {', '.join(added) or 'nothing'}", f"To remove: {', '.join(gone) or 'nothing'}", "")
    for warning in plan.warnings:
        output.say(f"Warning: {warning}")


def show_lock(serves: Mapping[str, Any], moved: Sequence[Mapping[str, str | None]]) -> None:
    if serves["driver"]:
        cards = ", ".join(serves["compute_capabilities"])
        output.say(f"It needs driver {serves['driver']} or newer for these cards, and serves compute {cards}.")
    if moved:
        rows = ((str(each["name"]), each["from"] or "(new)", "->", each["to"] or "(gone)") for each in moved)
        output.say("Changed:", *output.table(rows))


def verdict_document(verdict: Verdict) -> dict[str, Any]:
    findings = list(map(output.finding, verdict.findings))
    return {"status": verdict.status, "findings": findings, "proven": verdict.proven, "unproven": verdict.unproven}


def show_verdict(verdict: Verdict) -> None:
    trained = (
        "; ".join(step for step in verdict.proven if step.startswith(("training", "compiling")))
        or "all that needs no driver"
    )
    output.say(
        "",
        {
            "passed": f"The self-test passed: {trained}.",
            "no-gpu-here": f"The self-test used no GPU. It passed {trained}.",
            "inconclusive": "The self-test could not finish, so the GPU is unproven.",
            "skipped": "The self-test was skipped, so the GPU is unproven.",
            "failed": "The check failed: this environment does not work.",
        }[verdict.status],
    )
    for finding in verdict.findings:
        output.say(f"  [{finding.cause.value}] {finding.message}", f"    {finding.fix}")
    if verdict.unproven:
        output.say(f"Not proven here: {'; '.join(verdict.unproven)}.")
