"""Show the result of an install, as text and as JSON."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..conda_api import prefixes
from ..environment.verdicts import Verdict
from ..explain.findings import summary
from ..model import Request
from ..projects.inputs import Inputs
from ..workflows.apply import Applied
from . import arguments, output, plans


def named_prefix(args: Namespace) -> Path:
    """Return the environment of -n or -p."""
    return arguments.prefix(args, Inputs(Request()))


def report(applied: Applied) -> int:
    """Print the result, and return the command's exit status."""
    show(applied)
    return output.result(document(applied))


def show(applied: Applied) -> None:
    prefix, kernel = applied.target.prefix, applied.kernel
    if applied.verdict is None:
        unregistered = f", and the Jupyter kernel {kernel.folder.name} was not registered" if kernel else ""
        output.say(f"Dry run: nothing was installed{unregistered}.")
        return
    _show_verdict(applied.verdict)
    if applied.failed:
        output.say(f"{prefix} is as it was before." if applied.existed else f"It is kept in {prefix}.")
        return
    if kernel:
        output.say(f'In Jupyter, choose the kernel "{kernel.display_name}" ({kernel.folder.name}, in {kernel.folder}).')
    output.say(f"Next: conda activate {prefixes.activation_name(prefix)}")


def document(applied: Applied) -> dict[str, Any]:
    verdict, kernel, kept = applied.verdict, applied.kernel, applied.target.kept
    result = plans.plan_document(applied.plan, applied.changes)
    result |= {"prefix": str(applied.target.prefix), "dry_run": verdict is None}
    if applied.changes.in_place:
        result["changes"] = [{"name": name, "from": old, "to": new} for name, old, new in applied.changes.versions()]
    if kernel:
        result["kernel"] = {
            "name": kernel.folder.name,
            "display_name": kernel.display_name,
            "path": str(kernel.folder),
            "registered": verdict is not None and not applied.failed,
        }
    if verdict is None:
        return result
    if kept.paths:
        result["kept"] = {"folder": str(kept.folder), "files": len(kept.paths)}
    findings = list(map(output.finding, verdict.findings))
    check = {"status": verdict.status, "findings": findings, "proven": verdict.proven, "unproven": verdict.unproven}
    return result | {"success": not applied.failed, "check": check, "rolled_back": applied.failed and applied.existed}


def _show_verdict(verdict: Verdict) -> None:
    work = [step for step in verdict.proven if step.startswith(("training", "compiling", "running"))]
    passed = "; ".join(work) or "all that needs no driver"
    headlines = {
        "passed": f"The self-test passed: {passed}.",
        "no-gpu-here": f"The self-test used no GPU. It passed {passed}.",
        "inconclusive": "The self-test did not prove that the GPU works.",
        "skipped": "The self-test was skipped, so the GPU is unproven.",
        "failed": "The check failed: this environment does not work.",
    }
    output.say("", headlines[verdict.status])
    for finding in verdict.findings:
        output.say(f"  [{finding.cause.value}] {finding.message}", f"    {finding.fix}")
    if verdict.unproven:
        output.say(f"Not proven here: {summary(verdict.unproven)}.")
