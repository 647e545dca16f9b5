"""Install a plan: show it, ask, fetch, link, read the binaries, and run the self-test."""

from __future__ import annotations

from collections.abc import Iterator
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
from . import jupyter
from .options import Console, Options
from .planning import Plan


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


def apply(target: TargetPrefix, plan: Plan, changes: Changes, index: WheelIndex, options: Options) -> Applied:
    plan = plan.with_warnings(*changes.warnings)
    kernel = None
    if options.kernel:
        kernel = jupyter.planned(Layout(target.prefix, plan.lock), changes)
        plan = plan.with_warnings(*jupyter.warnings(kernel))
    if not context.json:
        options.console.show_plan(plan, changes, fetching.download_size(changes.add, index))
    result = Applied(plan, changes, target, target.occupied, kernel)
    if context.dry_run:
        return result

    fetching.check_space(changes, index, target.work)
    options.console.confirm(target.prefix if result.existed and not changes.in_place else None)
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
