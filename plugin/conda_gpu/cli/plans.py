"""Show a plan, as text and as JSON."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from conda.base.context import context
from conda.utils import human_bytes

from .. import fit
from ..catalogue.cuda import runtime_of
from ..documents import to_document
from ..environment.changes import Changes
from ..environment.space import DiskUse
from ..facts.locks import gpu_packages, gpu_wheels
from ..model import Lock
from ..scrubbing import scrubbed
from ..workflows.planning import Plan
from . import machines, output


def plan_document(plan: Plan, changes: Changes) -> dict[str, Any]:
    lock = plan.lock
    return {
        "success": True,
        "machines": [to_document(machine) for machine in lock.machines],
        "python": lock.python,
        "frameworks": [asdict(stack) for stack in lock.stacks],
        "gpu_packages": _gpu_packages(plan),
        "packages": [
            {"name": p.name, "version": p.version, "build": p.build, "manager": p.manager, "size": p.size}
            for p in sorted(lock.packages, key=lambda package: package.name)
        ],
        "added": sorted(package.name for package in changes.add),
        "removed": sorted({*changes.unlink, *changes.uninstall}),
        **({"disk_bytes": plan.disk.total} if plan.disk else {}),
        **_sources(lock),
        **({"unread": list(plan.unread)} if plan.unread else {}),
        "reasons": [str(reason) for reason in plan.reasons],
        "advice": list(plan.advice),
        "warnings": list(plan.warnings),
    }


def _sources(lock: Lock) -> dict[str, Any]:
    """Describe what is built from source, and the compilers that build it."""
    as_asked = list(map(str, lock.deferred))
    builds = []
    for package in lock.sources:
        recipe = package.recipe
        assert recipe
        as_asked.append(str(recipe.source) or f"{package.name}=={package.version}")
        builds.append(
            {
                "name": package.name,
                "version": package.version,
                "source": scrubbed(recipe.source.location or package.url),
                "editable": recipe.source.editable,
                "sha256": package.sha256,
                "commit": recipe.commit,
                "compiles": recipe.compiles,
            }
        )
    toolchain = [{"name": each.name, "version": each.version, "build": each.build} for each in lock.toolchain]
    parts = {"deferred": as_asked, "builds": builds, "toolchain": toolchain}
    return {key: value for key, value in parts.items() if value}


def _gpu_packages(plan: Plan) -> list[dict[str, Any]]:
    """Describe each package with GPU code or needs, other than the frameworks and NVIDIA's libraries."""
    lock = plan.lock
    cuda = runtime_of(lock)[0]
    if not cuda:
        return []
    found = []
    for package in (*gpu_packages(lock), *gpu_wheels(lock)):
        facts = package.facts
        assert facts
        # A package with no code that we know of rests on the libraries that it loads, which have machine code.
        kernels = fit.kernels(facts, lock.machines) if facts.code or facts.cpu_build else "native"
        own_cuda = None if facts.cpu_build else facts.static_cuda or cuda
        found.append(
            {
                "name": package.name,
                "version": package.version,
                "cuda": own_cuda,
                "kernels": kernels,
                "evidence": facts.evidence,
            }
        )
    return found


def show_plan(plan: Plan, changes: Changes | None, download_bytes: int = 0) -> None:
    lock = plan.lock
    output.say("", *dict.fromkeys(map(machines.headline, lock.machines)), "")
    output.say(*output.table((reason.name, reason.version, reason.why) for reason in plan.reasons))
    total = f"  {len(lock.packages)} packages in all{_download(changes, download_bytes)}{_disk(plan.disk)}"
    if context.verbosity:
        rows = (
            (p.name, p.version, p.build or "wheel", human_bytes(p.size) if p.size else "")
            for p in sorted(lock.packages, key=lambda package: package.name)
        )
        output.say(total, "", *output.table(rows), "")
    else:
        output.say(f"{total} (-v lists them)", "")
    if changes and changes.in_place:
        added = [f"{package.name} {package.version}" for package in changes.add]
        gone = sorted({*changes.unlink, *changes.uninstall} - {package.name for package in changes.add})
        output.say(f"To install: {', '.join(added) or 'nothing'}", f"To remove: {', '.join(gone) or 'nothing'}", "")
    for line in plan.advice:
        output.say(line)
    for warning in plan.warnings:
        output.say(f"Warning: {warning}")


def _disk(use: DiskUse | None) -> str:
    if not use or not use.total:
        return ""
    return f", {'about' if use.complete else 'at least'} {human_bytes(use.total)} more on disk"


def _download(changes: Changes | None, size: int) -> str:
    if changes is None:
        return ""
    if all(package.size for package in changes.add):
        return f", {human_bytes(size) if size else 'nothing'} to download"
    return f", at least {human_bytes(size)} to download" if size else ""
