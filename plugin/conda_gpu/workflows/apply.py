"""Install a plan: show it, ask, read its binaries, fetch, link, and check the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from conda.base.context import context

from ..conflicts import UNSUPPORTED
from ..environment import building, fetching, space
from ..environment.changes import Changes
from ..environment.changing.target import TargetPrefix
from ..environment.kernels import Kernel
from ..environment.layout import Layout
from ..environment.scanning import installed_conflicts
from ..environment.verdicts import Verdict
from ..explain.findings import finding
from ..model import Finding, Lock, Severity
from ..wheels import WheelIndex
from . import jupyter, reading
from .options import Console, Options
from .package_files import PackageFiles
from .planning import Plan, Planner
from .source_building import SourceBuilds
from .source_planning import SourcePlanner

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


def apply(target: TargetPrefix, planner: SourcePlanner, make_plan: MakePlan, options: Options) -> Applied:
    """Install the plan that `make_plan` gives. It is called again if the binaries turn out to need another plan."""
    builds = SourceBuilds(planner, target.prefix)
    result, fetched = _fetched(target, planner, make_plan, builds, options)
    if fetched is None:
        return result
    kernel = result.kernel

    def inspect(layout: Layout) -> tuple[Finding, ...]:
        # --allow-unsupported overrules the fit of a card, and not a build that holds no GPU code at all.
        severity: Severity = "warning" if options.allow_unsupported else "error"
        found = installed_conflicts(layout)
        return tuple(finding(each, severity if each.cause in UNSUPPORTED else "error") for each in found)

    with builds.placed() as keep_in_place:
        result = replace(result, verdict=building.build(target, fetched, inspect, self_test=options.self_test))
        if not (result.failed and result.existed):
            keep_in_place()
    if kernel and not result.failed:
        jupyter.register(kernel, target.prefix)
    return result


def _fetched(
    target: TargetPrefix, planner: Planner, make_plan: MakePlan, builds: SourceBuilds, options: Options
) -> tuple[Applied, fetching.Fetched | None]:
    """Show a plan, ask, download, read and build, until what the binaries need no longer changes the plan.

    A dry run stops once the plan is shown.
    """
    read = planner.read
    confirmed = None
    for _ in range(reading.MAX_ROUNDS):
        plan, changes = builds.with_rebuilds(*make_plan())
        lock = plan.lock
        files = PackageFiles(planner.index, Layout(target.prefix, lock), changes)
        staying = [each for each in lock.packages if files.is_installed(each) and each.name not in changes.own_builds]
        if read.read(lock, read.unread(lock, staying), files):
            continue
        result = _proposal(target, planner, replace(plan, lock=read.applied_to(lock)), changes, options)
        urls = {package.url for package in lock.packages}
        if not context.dry_run:
            builds.check_possible(lock, changes)
        if urls != confirmed:
            if confirmed is not None:
                options.console.progress("The packages' binaries need another plan")
            _show_and_ask(result, planner.index, builds, options.console)
        if context.dry_run:
            return result, None
        confirmed = urls
        if not builds.reveal_requirements(lock, changes):
            continue
        fetched = _downloaded_and_read(planner, lock, changes, files)
        if fetched is None or not builds.build(fetched.lock, fetched.changes):
            continue
        for warning in builds.warnings:
            options.console.warn(warning)
        plan = replace(result.plan, lock=builds.applied_to(read.applied_to(lock))).with_warnings(*builds.warnings)
        return replace(result, plan=plan), builds.added_to(replace(fetched, lock=read.applied_to(fetched.lock)))
    raise reading.gave_up()


def _downloaded_and_read(
    planner: Planner, lock: Lock, changes: Changes, files: PackageFiles
) -> fetching.Fetched | None:
    """Download and read what is to be added, except sources. Return None if a binary calls for another plan."""
    read = planner.read
    # The packages that are likely to change the plan are read before the rest is downloaded.
    ready_made = [each for each in changes.add if not each.recipe]
    if read.read(lock, read.unread(lock, ready_made), files):
        return None
    fetched = fetching.fetch(lock, changes, planner.index)
    wheels = [each.name for each in lock.managed_by("pip") if not (each.recipe or each.name in changes.own_builds)]
    unlikely = read.unread(lock, ready_made, unlikely=True)
    if read.read(lock, unlikely, files) or read.check_links(lock, wheels, files):
        return None
    return fetched


def _proposal(target: TargetPrefix, planner: Planner, plan: Plan, changes: Changes, options: Options) -> Applied:
    plan = replace(
        plan.with_warnings(*changes.warnings), disk=space.estimate(changes.add, planner.index, target.prefix)
    )
    if context.dry_run:
        plan = plan.with_unread(planner.read.unread(plan.lock, changes.add))
    kernel = None
    if options.kernel:
        kernel = jupyter.planned(Layout(target.prefix, plan.lock), changes)
        plan = plan.with_warnings(*jupyter.warnings(kernel))
    return Applied(plan, changes, target, target.occupied, kernel)


def _show_and_ask(proposal: Applied, index: WheelIndex, builds: SourceBuilds, console: Console) -> None:
    changes = proposal.changes
    downloads = builds.downloads(proposal.plan.lock, changes)
    if not context.json:
        console.show_plan(proposal.plan, changes, fetching.download_size(downloads, index))
    if not context.dry_run:
        space.check(downloads, index, proposal.target.prefix)
        console.confirm(proposal.target.prefix if proposal.existed and not changes.in_place else None)
