"""gpu-install --revision: list an environment's earlier locks, and go back to one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from conda.base.context import context
from conda.models.match_spec import MatchSpec

from ..builder.expected import before_building
from ..catalogue.cuda import runtime_of
from ..conda_api import prefixes
from ..conda_api.installed import read_installed
from ..conda_api.records import as_record
from ..conflicts import UNSUPPORTED, most_serious
from ..environment import differences, locating, revisions
from ..environment.differences import Difference
from ..environment.revisions import Revision
from ..errors import Alternative, Cause, Refusal
from ..explain import warnings
from ..explain.conflicts import clause, driver_advice
from ..explain.reasons import Reason
from ..facts import locks as facts
from ..model import Lock, Request
from ..projects.inputs import Inputs
from . import lockfiles
from .apply import Applied
from .existing import Environment, opened
from .lock_writing import Moved
from .machines import distinct
from .options import Options
from .planning import Plan


@dataclass(frozen=True)
class Listing:
    #: Each revision, with what it changed.
    revisions: Sequence[tuple[Revision, Sequence[Moved]]]
    #: What has changed since the last one.
    since: Sequence[Difference]


def listing(prefix: Path) -> Listing:
    found = []
    before: Mapping[str, str] = {}
    for revision in revisions.read_all(prefix):
        after = revision.summary.packages if revision.summary else before
        found.append((revision, moves_between(before, after)))
        before = after
    lock, _ = lockfiles.of_environment(prefix)
    return Listing(found, differences.between(lock, read_installed(prefix)) if lock else [])


def moves_between(before: Mapping[str, str], after: Mapping[str, str]) -> list[Moved]:
    """Compare two sets of versions, in the form that `revisions.versions` gives."""
    changed = [key for key in {*before, *after} if before.get(key) != after.get(key)]
    moves = [Moved(key.partition(":")[2], before.get(key), after.get(key)) for key in sorted(changed)]
    return sorted(moves, key=lambda each: each.name)


def go_back(prefix: Path, number: int, options: Options) -> Applied:
    """Install an earlier lock in place. Nothing is solved."""
    # The lock says whether it uses the GPU, so the machine need not have one.
    with opened(prefix, Inputs(Request(cpu=True)), options) as environment:
        path = _path(environment.target.prefix, number)
        plan = _plan(before_building(lockfiles.read(path)[0]), number, environment)
        lock, index = plan.lock, environment.planner.index
        _check_pins(lock, environment.pins, number)
        index.remember(lock.managed_by("pip"))
        unwanted = environment.installed.wheels.keys() - differences.with_sources(lock, environment.installed)
        located = lock.packages if context.dry_run else locating.locate_files(lock, path.parent, index)
        return environment.apply(lambda: plan, unwanted=unwanted, located=located)


def _path(prefix: Path, number: int) -> Path:
    paths = revisions.paths(prefix)
    if number not in paths:
        known = f"Its revisions are {min(paths)} to {max(paths)}." if paths else "It has none yet."
        show = Alternative(f"`conda gpu-install {prefixes.as_option(prefix)} --list-revisions` lists them.")
        raise Refusal(Cause.BAD_INPUT, f"{prefix} has no revision {number}. {known}", [show] if paths else [])
    return paths[number]


def _plan(lock: Lock, number: int, environment: Environment) -> Plan:
    """Make a plan of a revision. Refuse one that cannot use the GPU that the environment is for today."""
    machines = distinct(environment.machines)
    found = [*(note for machine in machines for note in machine.notes), *warnings.of_lock(lock)]
    conflict = most_serious(filter(None, (facts.conflict([lock], machine) for machine in machines)))
    if conflict:
        message = f"Revision {number} cannot use this machine's GPU: {clause(conflict)}."
        may_be_forced = conflict.cause in (*UNSUPPORTED, Cause.WRONG_LIBRARY)
        if not runtime_of(lock)[0]:
            found.append(message)
        elif may_be_forced and environment.options.allow_unsupported:
            found.append(warnings.unsupported(message))
        else:
            forced = ["Add --allow-unsupported to go back all the same."] if may_be_forced else []
            raise Refusal(conflict.cause, message, map(Alternative, [*driver_advice(conflict, machines), *forced]))
    if any(machine.gpus for machine in machines):
        lock = replace(lock, machines=machines)
    return Plan(lock, tuple(_reasons(lock, f"as in revision {number}")), tuple(dict.fromkeys(found)))


def _reasons(lock: Lock, why: str) -> Iterator[Reason]:
    for stack in lock.stacks:
        yield Reason(stack.name, stack.version, why)
    for title, version in zip(("CUDA", "cuDNN", "python"), (*runtime_of(lock), lock.python), strict=True):
        if version:
            yield Reason(title, version, why)


def _check_pins(lock: Lock, pins: Sequence[MatchSpec], number: int) -> None:
    packages = {package.name: package for package in lock.managed_by("conda")}
    for pin in pins:
        package = packages.get(pin.name)
        if package and not pin.match(as_record(package)):
            message = f"Revision {number} has {package.name} {package.version}, and you pinned {pin}."
            raise Refusal(Cause.CONFLICT, message, [Alternative("Take that line out of conda-meta/pinned.")])
