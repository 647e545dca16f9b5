"""Install a plan: show it, ask, read its wheels, fetch, link, and check the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from conda.base.context import context

from ..conflicts import UNSUPPORTED
from ..environment import building, fetching
from ..environment.changes import Changes
from ..environment.changing.target import TargetPrefix
from ..environment.kernels import Kernel
from ..environment.layout import Layout
from ..environment.scanning import installed_conflicts
from ..environment.verdicts import Verdict
from ..explain.findings import finding
from ..model import Finding, Severity
from ..wheels import WheelIndex
from . import jupyter, reading
from .options import Console, Options
from .planning import Plan, Planner

#: Plans with what is known so far, and gives the changes that lead to the plan.
MakePlan = Callable[[], tuple[Plan, Changes]]


@dataclass(frozen=True)
class Applied:
    plan: Plan
    changes: Changes
    target: TargetPrefix
    #: There was an environment before.
    existed: bool
    #: The Jupyter kernel that was asked for. It is registered only if the install succeeded.
    kernel: Kernel | None
    #: None for a dry run.
    verdict: Verdict | None = None

    @property
    def failed(self) -> bool:
        return self.verdict is not None and self.verdict.status == "failed"


@contextmanager
def claimed(prefix: Path, console: Console) -> Iterator[TargetPrefix]:
    """Keep other commands out of an environment. A dry run changes nothing, so it claims nothing."""
    target = TargetPrefix(prefix)
    if not context.dry_run:
        with target.claimed():
            yield target
        return
    if warning := target.unfinished_warning():
        console.warn(warning)
    yield target


def apply(target: TargetPrefix, planner: Planner, make_plan: MakePlan, options: Options) -> Applied:
    """Install the plan that `make_plan` gives. It is called again if the wheels turn out to need another plan."""
    result = _confirmed(target, planner, make_plan, options)
    if context.dry_run:
        return result
    plan, changes, kernel, index = result.plan, result.changes, result.kernel, planner.index
    fetched = fetching.fetch(plan.lock, changes, index)

    def inspect(layout: Layout) -> tuple[Finding, ...]:
        # --allow-unsupported overrules the fit of a card, and not a build that holds no GPU code at all.
        severity: Severity = "warning" if options.allow_unsupported else "error"
        found = installed_conflicts(layout)
        return tuple(finding(each, severity if each.cause in UNSUPPORTED else "error") for each in found)

    result = replace(result, verdict=building.build(target, fetched, inspect, self_test=options.self_test))
    if kernel and not result.failed:
        jupyter.register(kernel, target.prefix)
    return result


def _confirmed(target: TargetPrefix, planner: Planner, make_plan: MakePlan, options: Options) -> Applied:
    """Show a plan, ask, and read its wheels, until what they need no longer changes the plan."""
    confirmed = None
    for _ in range(reading.MAX_ROUNDS):
        result = _proposal(target, planner, *make_plan(), options)
        lock = result.plan.lock
        urls = {package.url for package in lock.packages}
        if urls != confirmed:
            if confirmed is not None:
                options.console.progress("The wheels' binaries need another plan")
            _show_and_ask(result, planner.index, options.console)
        if context.dry_run:
            return result
        confirmed = urls
        if not planner.read.read(lock, planner.read.unread(lock, result.changes.add), planner.index):
            return replace(result, plan=replace(result.plan, lock=planner.read.applied_to(lock)))
    raise reading.gave_up()


def _proposal(target: TargetPrefix, planner: Planner, plan: Plan, changes: Changes, options: Options) -> Applied:
    plan = plan.with_warnings(*changes.warnings)
    if context.dry_run:
        plan = plan.with_unread(planner.read.unread(plan.lock, changes.add))
    kernel = None
    if options.kernel:
        kernel = jupyter.planned(Layout(target.prefix, plan.lock), changes)
        plan = plan.with_warnings(*jupyter.warnings(kernel))
    return Applied(plan, changes, target, target.occupied, kernel)


def _show_and_ask(proposal: Applied, index: WheelIndex, console: Console) -> None:
    changes = proposal.changes
    if not context.json:
        console.show_plan(proposal.plan, changes, fetching.download_size(changes.add, index))
    if not context.dry_run:
        fetching.check_space(changes, index, proposal.target.work)
        console.confirm(proposal.target.prefix if proposal.existed and not changes.in_place else None)
