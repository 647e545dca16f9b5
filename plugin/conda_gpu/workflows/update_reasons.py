"""Give an update's plan its rows: what each package was, and what holds it back."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from ..catalogue import cuda
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import series
from ..conda_api import prefixes, settings
from ..environment.graph import Node
from ..explain.held_back import HeldBack, HoldingBack, how_to_lift
from ..explain.reasons import Reason
from ..model import Package
from ..solver.problem import Preferred, Problem
from .existing import Environment
from .parts import cuda_anchors
from .planning import Plan

UNCHANGED = "as installed"


def explained(
    plan: Plan, newest: Plan, problem: Problem, environment: Environment, subjects: Collection[Node]
) -> tuple[Plan, list[HeldBack]]:
    """Explain the `subjects` of an update. `newest` is the plan from nothing, which knows why it went no further."""
    why_newest = {(each.name, each.version): each.why for each in newest.reasons}
    holding = HoldingBack(problem, plan.lock, why_newest)
    frameworks = {framework_of(node.name) for node in subjects}
    stacks = [stack for stack in plan.lock.stacks if framework_of(stack.name) in frameworks]
    packages = _other_packages(plan, subjects)
    problem.wheels.prefetch(package.name for package in packages if package.manager == "pip")
    with settings.targeting(problem.platform, problem.driver_cuda, problem.glibc), settings.reusing_indexes():
        found = [*map(holding.of_framework, stacks), *map(holding.of_package, packages)]
    held_back = list(filter(None, found))

    rows = {each.name: each for each in plan.reasons}
    rows |= {
        package.name: Reason(package.name, package.version, "the newest") for package in packages if not package.recipe
    }
    obstacles = {each.name: each.reason for each in held_back}
    reasons = [_row(row, obstacles, why_newest, environment.standing.preferred) for row in rows.values()]
    advice = [*(newest.advice if stacks else ()), *plan.advice]
    advice += how_to_lift(held_back, prefixes.as_option(environment.target.prefix))
    advice += _about_own_builds(environment, plan, subjects)
    return replace(plan, reasons=tuple(reasons), advice=tuple(dict.fromkeys(advice))), held_back


def _other_packages(plan: Plan, subjects: Collection[Node]) -> list[Package]:
    """Return the planned packages that are subjects, except the stack. A companion may have changed its manager."""
    names = {node.name for node in subjects if not framework_of(node.name)} - cuda_anchors()
    by_name = {package.name: package for package in plan.lock.packages if package.name in names}
    by_name |= {each.name: each for each in plan.lock.packages if Node(each.manager, each.name) in subjects}
    return [by_name[name] for name in sorted(names & by_name.keys())]


def _row(row: Reason, obstacles: dict[str, str], why_newest: dict[tuple[str, str], str], present: Preferred) -> Reason:
    before = _version_before(row.name, present)
    has_moved = before is not None and before != row.version
    why = row.why
    if row.name in obstacles:
        why = obstacles[row.name]
    elif why == UNCHANGED and before != row.version:
        why = why_newest.get((row.name, row.version), UNCHANGED)
        why = "the newest that fits" if why == UNCHANGED else why
    return replace(row, why=f"was {before}; {why}" if has_moved else why)


def _version_before(name: str, present: Preferred) -> str | None:
    """Return the installed version of what a row of the plan names."""
    if name == "CUDA":
        found = present.find(*cuda.CUDA_PACKAGES, *(family.wheel_anchor for family in cuda.families()))
        return series(found[1]) if found else None
    if name == "cuDNN":
        found = present.find("cudnn", *(family.wheel_cudnn for family in cuda.families()))
    elif framework := framework_of(name):
        found = present.find(*framework.all_names)
    else:
        found = present.find(name)
    return found[1] if found else None


def _about_own_builds(environment: Environment, plan: Plan, subjects: Collection[Node]) -> Iterator[str]:
    sources = {package.name for package in plan.lock.sources}
    for name, wheel in environment.installed.wheels.items():
        if wheel.direct and name not in sources and Node("pip", name) in subjects:
            yield f"{name} came from a folder or an address. To update it, install it from there again."
