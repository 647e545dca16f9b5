"""Bring an environment's lock up to date after a plain conda command. This uses no network."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from conda.base.context import context
from conda.models.match_spec import MatchSpec

from .. import lockfile
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import series
from ..conda_api import settings
from ..conda_api.installed import Distribution, Installed, read_installed
from ..conda_api.records import as_record
from ..environment import revisions
from ..environment.changing.target import TargetPrefix
from ..environment.graph import Graph
from ..environment.guard import record, veto
from ..environment.snapshot import conda_packages
from ..errors import Cause, Refusal
from ..explain.conflicts import clause
from ..facts import locks as facts
from ..facts.packages import is_runtime
from ..model import Lock, Package
from . import lockfiles, standing


def follow(prefix: Path, typed: Sequence[MatchSpec]) -> None:
    """Take conda's changes into the lock. Refuse, and leave the lock alone, if they would spoil it.

    `typed` has the specs of `conda install`. conda's history lacks them if they were all installed already.
    """
    with TargetPrefix(prefix).claimed():
        try:
            guard = record.read(prefix)
        except Refusal:
            return  # The solve has warned of a damaged record, and of a damaged or edited lock.
        earlier, _ = lockfiles.of_environment(prefix)
        if earlier is None or (guard and not record.lock_is_intact(prefix, guard)):
            return
        installed = read_installed(prefix)
        if installed.recent is not None or typed:
            installed = replace(installed, recent={**(installed.recent or {}), **{spec.name: spec for spec in typed}})
        lock = _as_conda_left_it(earlier, installed)
        if _contents(lock) == _contents(earlier):
            return
        _check_stack(lock, earlier, installed, guard)
        text = lockfile.dumps([facts.with_serves(lock)])
        lockfile.loads(text, "What conda installed")  # This refuses a set that lacks a dependency or a hash.
        unrecorded = None if revisions.paths(prefix) else earlier
        lockfiles.write({prefix / lockfile.LOCK_PATH: text})
        if guard:
            record.accept_lock(prefix, guard)
        revisions.write(revisions.new_files(prefix, lock, unrecorded))


def _as_conda_left_it(earlier: Lock, installed: Installed) -> Lock:
    """Return the lock with conda's packages as they are now. What pip has done since is left for later."""
    if "python" not in installed.records:
        raise Refusal(Cause.BAD_INPUT, "The environment has no Python any more.")
    wheels = _remaining_wheels(earlier, installed)
    as_locked = {
        each.name: Distribution(each.version, frozenset(each.dependencies), each.is_direct_source) for each in wheels
    }
    as_locked |= {each.name: Distribution("0", frozenset(), direct=True) for each in earlier.deferred if each.name}
    without_pips_work = replace(installed, wheels=as_locked, hollow=frozenset())
    request = standing.examine(without_pips_work, earlier, available=lambda names: set()).request
    lock = replace(
        earlier,
        channels=_channels(earlier, installed),
        packages=(*conda_packages(installed, earlier), *wheels),
        request=request,
        origin=None,
    )
    if _files(filter(_is_of_stack, lock.packages)) != _files(filter(_is_of_stack, earlier.packages)):
        lock = facts.with_stacks(lock)
    return facts.with_facts(lock)


def _remaining_wheels(earlier: Lock, installed: Installed) -> list[Package]:
    """Return the locked wheels, except those that conda has overwritten or that went with the old Python."""
    graph = Graph(installed, earlier)
    new_python = series(installed.records["python"].version) != series(earlier.python)
    wheels = []
    for wheel in earlier.managed_by("pip"):
        from_conda = any(node.manager == "conda" for node in graph.providers(wheel.name))
        if wheel.name in installed.wheels or not (new_python or from_conda):
            wheels.append(wheel)
    return wheels


def _channels(earlier: Lock, installed: Installed) -> tuple[str, ...]:
    """Return the lock's channels, and after them those of this command that a package came from."""
    used = {settings.channel_name(each.channel.canonical_name) for each in installed.records.values()}
    further = [name for name in map(settings.channel_name, context.channels) if name in used]
    known = set(map(settings.channel_name, earlier.channels))
    return (*earlier.channels, *(name for name in dict.fromkeys(further) if name not in known))


def _check_stack(lock: Lock, earlier: Lock, installed: Installed, guard: record.Record | None) -> None:
    """Refuse a state that got past the guard or lost the GPU. The earlier lock is what a repair starts from."""
    if guard:
        locked = {(package.name, package.version, package.build) for package in earlier.managed_by("conda")}
        arrived = [each for each in installed.records.values() if (each.name, each.version, each.build) not in locked]
        gone = [as_record(each) for each in earlier.managed_by("conda") if each.name not in installed.records]
        if veto.check_solution(guard.holds, gone, arrived):
            raise Refusal(Cause.GUARDED, "This command changed the GPU stack.")
    for machine in lock.machines:
        conflict = facts.conflict([lock], machine)
        if conflict and not facts.conflict([earlier], machine):
            raise Refusal(conflict.cause, f"The environment cannot use the GPU now: {clause(conflict)}.")


def _is_of_stack(package: Package) -> bool:
    return bool(framework_of(package.name)) or is_runtime(package)


def _files(packages: Iterable[Package]) -> set[object]:
    return {(package.manager, package.name, package.version, package.build) for package in packages}


def _contents(lock: Lock) -> object:
    return _files(lock.packages), sorted(lock.request.specs), sorted(lock.request.pip)
