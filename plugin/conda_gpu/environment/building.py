"""Installs a fetched lock, all or nothing: link, wire, guard and check."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from conda.base.context import context
from conda.models.match_spec import MatchSpec

from .. import lockfile
from ..catalogue.frameworks import framework_of
from ..conda_api import installer, prefixes, progress
from ..conda_api.installed import read_installed
from ..conda_api.solver import merge
from ..model import Lock
from .checking import check
from .deferred import install_deferred, unfitted
from .fetching import Fetched
from .guard import record
from .guard.holds import conda_holds
from .layout import Layout
from .pip import install_wheels, uninstall_wheels
from .scanning import scan_installed
from .site import Site
from .verdicts import Verdict
from .wiring import wire


def build(site: Site, fetched: Fetched, *, self_test: bool, tolerant: bool = False) -> Verdict:
    """A new environment that fails its checks is kept to be looked into. A replacement or a change is not.

    With `tolerant`, libraries that lack code for a card are a warning.
    """
    lock, changes, replacing = fetched.lock, fetched.changes, site.occupied
    layout = Layout(site.prefix, lock)
    with site.rebuilding(from_copy=changes.in_place):
        uninstall_wheels(layout, changes.uninstall)
        installer.link(site.prefix, changes.added("conda"), _history(lock), changes.unlink)
        if wheels := changes.added("pip"):
            with progress.working(f"Installing {len(wheels)} wheels"):
                install_wheels(layout, wheels, fetched.wheels)
        wire(layout)
        prefixes.set_variables(site.prefix, {v.name: v.value for v in lock.variables if v not in changes.settled})
        if deferred := [each for each in lock.deferred if each not in changes.settled]:
            with progress.working(f"Building and installing {', '.join(map(str, deferred))}"):
                install_deferred(layout, deferred, fetched.index, context.offline)
        path = site.prefix / lockfile.LOCK_PATH
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(lockfile.dumps([lock]), encoding="utf-8", newline="\n")
        record.install(site.prefix, lock)
        with progress.working("Reading the GPU code in what was installed"):
            findings = scan_installed(layout, "warning" if tolerant else "error")
        verdict = Verdict("failed" if any(each.severity == "error" for each in findings) else "skipped")
        if self_test and verdict.status != "failed":
            with progress.working("Running the self-test"):
                verdict = check(layout)
        verdict = replace(verdict, findings=(*findings, *verdict.findings, *(unfitted(layout) if deferred else ())))
        if not (replacing and verdict.status == "failed"):
            site.keep()
    return verdict


def supporting(lock: Lock) -> frozenset[str]:
    """The conda packages that a lock holds for the stack's sake."""
    own = {MatchSpec(spec).name.lower() for spec in lock.specs}
    names = {package.name for package in lock.managed_by("conda")}
    leaves = names - {name for package in lock.managed_by("conda") for name in package.dependencies}
    return frozenset(({hold.name for hold in conda_holds(lock)} & names | leaves | {"pip"}) - own)


def lift_guard(prefix: Path) -> None:
    held = record.pinned_names(prefix) & set(read_installed(prefix).history)
    record.lift(prefix)
    installer.link(prefix, (), sorted(held))


def _history(lock: Lock) -> list[MatchSpec]:
    """What conda should take as requested, so that removing another package does not prune it.

    The held ranges are in it because the classic solver's `update --all` reads them there, and not in the pins.
    """
    names = {package.name for package in lock.managed_by("conda")}
    specs = [*map(MatchSpec, sorted(supporting(lock))), *map(record.spec_of, conda_holds(lock))]
    specs += [spec for spec in map(MatchSpec, lock.specs) if not framework_of(spec.name)]
    return merge(spec for spec in specs if spec.name in names)
