"""Installs a fetched lock, all or nothing: link, wire, guard and check."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from conda.base.context import context
from conda.models.match_spec import MatchSpec

from .. import lockfile
from ..catalogue.frameworks import framework_of
from ..conda_api import installer, prefixes, progress
from ..conda_api.installed import forget_specs, read_installed
from ..conda_api.solver import merge
from ..facts.locks import with_serves
from ..model import Finding, Lock
from ..storage import atomic_write
from . import checkouts, overlays, revisions
from .changes import Changes
from .changing.clearing import clear
from .changing.journal import Journal
from .changing.ownership import Ownership
from .changing.target import TargetPrefix
from .checking import check
from .deferred import install_deferred, unplanned_frameworks
from .fetching import Fetched
from .guard import pins, record
from .guard.holds import conda_holds
from .layout import Layout
from .linking import unlink_wheels
from .pip import preparing_wheels, uninstall_wheels
from .scanning import reading_ahead
from .stubs import remove_stubs, write_stubs
from .verdicts import Verdict
from .wiring import TOOLKIT, wire


def build(
    site: TargetPrefix, fetched: Fetched, inspect: Callable[[Layout], tuple[Finding, ...]], *, self_test: bool
) -> Verdict:
    """Install what was fetched, check it, and return the verdict.

    A new environment that fails its checks is kept for inspection. A failed replacement or change is undone.
    `inspect` examines the installed files before the self-test runs them.
    """
    changes = fetched.changes
    existed = site.occupied
    layout = Layout(site.prefix, fetched.lock)
    ownership = Ownership(site.prefix, changes.own_builds)
    with site.changing(ownership) as journal:
        if existed and not changes.in_place:
            clear(journal, ownership)
        with reading_ahead(layout, fetched):
            install_packages(journal, layout, fetched)
        checkouts.add(journal, fetched.checkouts)
        _wire(journal, layout, changes)
        brought_along = _install_sources(journal, layout, fetched)
        _lock_and_guard(journal, layout, changes)
        with progress.spinner("Reading the GPU code in what was installed"):
            findings = inspect(layout)
        verdict = Verdict("failed" if any(each.severity == "error" for each in findings) else "skipped")
        if self_test and verdict.status != "failed":
            site.mark_applied(journal)
            with progress.spinner("Running the self-test"):
                verdict = check(layout)
        verdict = replace(verdict, findings=(*findings, *verdict.findings, *brought_along))
        if not (existed and verdict.status == "failed"):
            site.accept(journal)
    return verdict


def install_packages(journal: Journal, layout: Layout, fetched: Fetched) -> None:
    changes = fetched.changes

    @contextmanager
    def journalled(footprint: installer.Footprint) -> Iterator[None]:
        with journal.writing(footprint.paths, edited=footprint.edited), ExitStack() as stack:
            if footprint.runs_scripts:
                stack.enter_context(journal.watching())
            yield

    wheels = changes.added("pip")
    with preparing_wheels(journal, layout, wheels, fetched.wheels) as install_wheels:
        remove_stubs(journal)
        uninstall_wheels(journal, layout, changes.uninstall)
        conda = changes.added("conda")
        history = _history(layout.lock)
        installer.link(layout.prefix, conda, history, changes.unlink, around=journalled, scratch=journal.scratch)
        with journal.writing([], edited=["conda-meta/history"]):
            forget_specs(layout.prefix, wanted=[spec.name for spec in history])
        if wheels:
            unlink_wheels(journal, overlays.in_lock(layout.lock).keys() & {package.name for package in wheels})
            with progress.spinner(f"Installing {len(wheels)} wheels"):
                install_wheels()
    write_stubs(journal, layout)


def _wire(journal: Journal, layout: Layout, changes: Changes) -> None:
    tree = journal.tree
    site = tree.relative(layout.site_packages)
    files = [f"{site}/_conda_gpu.py", f"{site}/conda-gpu.pth", "share/conda-gpu/drift.py", "lib/R/etc/conda-gpu.R"]
    toolkit = [f"{TOOLKIT}/bin/{name}{'.exe' if layout.windows else ''}" for name in ("ptxas", "nvlink")]
    files += [*toolkit, f"{TOOLKIT}/nvvm/libdevice/libdevice.10.bc", *tree.files([TOOLKIT])]
    with journal.writing(files, edited=["lib/R/etc/Rprofile.site", "conda-meta/state"]):
        wire(layout)
        variables = [each for each in layout.lock.variables if each not in changes.settled]
        prefixes.set_variables(layout.prefix, {each.name: each.value for each in variables if each.value is not None})


def _install_sources(journal: Journal, layout: Layout, fetched: Fetched) -> tuple[Finding, ...]:
    """Have pip install the deferred requirements. Return a warning for each framework that it added on its own."""
    deferred = [each for each in layout.lock.deferred if each not in fetched.changes.settled]
    if not deferred:
        return ()
    with progress.spinner(f"Building and installing {', '.join(map(str, deferred))}"):
        deferred, new_checkouts = checkouts.prepare(journal, deferred, fetched.changes.rebuilt)
        with journal.watching(exclusive=new_checkouts):
            install_deferred(layout, deferred, fetched.index, context.offline)
    return tuple(unplanned_frameworks(layout))


def _lock_and_guard(journal: Journal, layout: Layout, changes: Changes) -> None:
    files = [layout.prefix / lockfile.LOCK_PATH, *record.own_files(layout.prefix, windows=layout.windows)]
    with journal.writing(map(journal.tree.relative, files), edited=record.EDITED):
        with atomic_write(layout.prefix / lockfile.LOCK_PATH) as draft:
            draft.write_text(lockfile.dumps([with_serves(layout.lock)]), encoding="utf-8", newline="\n")
        kept = changes.own_builds - {package.name for package in changes.added("pip")}
        record.install(layout.prefix, layout.lock, own_builds=kept)
    revisions.keep(journal, layout.lock, changes.unrecorded)


def stack_support_packages(lock: Lock) -> frozenset[str]:
    """Return the conda packages that a lock has for the sake of the GPU stack, and not because the user named them."""
    requested = {MatchSpec(spec).name.lower() for spec in lock.request.specs}
    names = {package.name for package in lock.managed_by("conda")}
    leaves = names - {name for package in lock.managed_by("conda") for name in package.dependencies}
    held = names & {hold.name for hold in conda_holds(lock)}
    return frozenset((held | leaves | {"pip"}) - requested)


def lift_guard(prefix: Path) -> None:
    """Remove the guard, and replace the held ranges in conda's history with bare names."""
    held = pins.pinned_names(prefix) & set(read_installed(prefix).history)
    record.lift(prefix)
    installer.link(prefix, (), sorted(held))


def _history(lock: Lock) -> list[MatchSpec]:
    """Return the specs to write in conda's history, so that removing another package does not prune them.

    The held ranges are included because the classic solver's `update --all` reads them there, and not in the pins.
    """
    names = {package.name for package in lock.managed_by("conda")}
    specs = [*map(MatchSpec, sorted(stack_support_packages(lock))), *map(record.spec_of, conda_holds(lock))]
    specs += [spec for spec in map(MatchSpec, lock.request.specs) if not framework_of(spec.name)]
    return merge(spec for spec in specs if spec.name in names)
