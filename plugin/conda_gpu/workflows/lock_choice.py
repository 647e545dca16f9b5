"""Check which lockfile can run on this machine, and make a plan of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from .. import fit
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import frameworks
from ..catalogue.ranges import order, series
from ..conflicts import UNSUPPORTED, Conflict, distance, most_serious
from ..errors import Alternative, Cause, Refusal
from ..explain import warnings
from ..explain.conflicts import clause, driver_advice
from ..explain.reasons import Reason
from ..facts import locks as facts
from ..facts.builds import builds_in
from ..model import Lock, Machine
from ..projects.inputs import Inputs
from ..solver.request import entries_of, parse
from .lockfiles import relock_command
from .machines import distinct
from .planning import Plan, Planner


def choose(planner: Planner, files: Mapping[str, Sequence[Lock]], machines: Sequence[Machine]) -> tuple[str, Plan]:
    """Return the name and the plan of the file that fits. Of several that do, take the one with the newest stack."""
    machines = distinct(machines)
    conflicts = {name: _conflict(locks, machines) for name, locks in files.items()}
    for_platform = {name: _for_platform(locks, machines[0].platform) for name, locks in files.items()}

    def misfit(name: str) -> tuple[object, ...]:
        conflict = conflicts[name]
        return (True, distance(conflict)) if conflict else (False,)

    newest_first = sorted(files, key=lambda n: [order(each.version) for each in for_platform[n].stacks], reverse=True)
    name = min(newest_first, key=misfit)
    lock, conflict = for_platform[name], conflicts[name]
    found = [*(note for machine in machines for note in machine.notes), *warnings.of_lock(lock)]
    if conflict:
        message = f"{name} cannot use this machine's GPU: {clause(conflict)}."
        if not (planner.allow_unsupported and conflict.cause in (*UNSUPPORTED, Cause.WRONG_LIBRARY)):
            raise Refusal(conflict.cause, message, _alternatives(planner, name, lock, machines, conflict))
        found.append(warnings.unsupported(message))
    found += _warnings(name, lock, machines)
    lock = _for_machines(lock, machines)
    return name, Plan(lock, tuple(_reasons(name, lock)), tuple(dict.fromkeys(found)))


def _conflict(locks: Sequence[Lock], machines: Sequence[Machine]) -> Conflict | None:
    return most_serious(filter(None, (facts.conflict(locks, machine) for machine in machines)))


def _for_platform(locks: Sequence[Lock], platform: str) -> Lock:
    return next((lock for lock in locks if lock.platform == platform), locks[0])


def _is_for_gpu(lock: Lock, machines: Sequence[Machine]) -> bool:
    return bool(runtime_of(lock)[0] and machines[0].gpus)


def _for_machines(lock: Lock, machines: tuple[Machine, ...]) -> Lock:
    """Return the lock as it holds for other machines than those that it was made for."""
    stacks = list(lock.stacks)
    if _is_for_gpu(lock, machines):
        builds = builds_in(lock.packages, lock.platform)
        kernels = {build.framework.name: fit.kernels(build.facts, machines) for build in builds}
        stacks = [replace(stack, kernels=kernels.get(stack.name, stack.kernels)) for stack in stacks]
    return replace(lock, stacks=tuple(stacks), machines=machines)


def _warnings(name: str, lock: Lock, machines: Sequence[Machine]) -> Iterator[str]:
    unhashed = [package for package in lock.packages if not (package.sha256 or package.md5)]
    if unhashed:
        yield f"{name} has no hash for {len(unhashed)} of its packages, so those cannot be checked."
    if not lock.stacks:
        yield f"{name} holds no known framework, so nothing in it can be tested on the GPU."
    if _is_for_gpu(lock, machines):
        for build in builds_in(lock.packages, lock.platform):
            if build.code:
                yield from warnings.of_ptx(build, machines)
            else:
                yield f"{build} in {name} is a CPU build."


def _reasons(name: str, lock: Lock) -> Iterator[Reason]:
    for stack in lock.stacks:
        yield Reason(stack.name, stack.version, f"as locked in {name}")
    for title, version in zip(("CUDA", "cuDNN"), runtime_of(lock), strict=True):
        if version:
            yield Reason(title, version, "as locked")
    yield Reason("python", lock.python, "as locked")


def _alternatives(
    planner: Planner, name: str, lock: Lock, machines: Sequence[Machine], conflict: Conflict
) -> list[Alternative]:
    found = []
    try:
        specs, pip = _nearest_request(planner, lock, machines)
    except Refusal:
        pass
    else:
        if specs or pip:
            changed_pip = None if pip == lock.request.pip else pip
            command = relock_command(name, lock, specs, pip)
            found.append(Alternative(f"Lock again for this machine: {command}", specs, changed_pip))
    found += map(Alternative, driver_advice(conflict, machines))
    if conflict.cause in (Cause.CPU_BUILD, Cause.MISSING_LIBRARY):
        found.append(Alternative("Add --cpu to install it all the same."))
    return found or [Alternative("`conda gpu-info` shows what this machine can run.")]


def _nearest_request(
    planner: Planner, lock: Lock, machines: Sequence[Machine]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the specs and wheel requirements nearest to a lock's own that solve here. Raise Refusal if none do."""
    recorded = parse(lock.request)
    as_wheels = {item.framework for item in recorded.of("framework") if item.requirement}
    releases = [f"{s.name}={series(s.version)}" for s in lock.stacks if frameworks()[s.name] not in as_wheels]
    specs = (*releases, *(item.text for item in recorded.items if item.spec and item.role != "framework"))
    # The stored entries know their sources, and some wheels may be on no index.
    planner.index.remember([package for package in lock.managed_by("pip") if package.name in lock.tied])
    entries = (*entries_of(specs), *(entry for entry in lock.request.entries if entry.manager == "pip"))
    try:
        planner.plan(Inputs(replace(lock.request, entries=entries, cpu=False)), machines)
    except Refusal as refusal:
        for alternative in refusal.alternatives:
            if alternative.is_request:
                return alternative.applied_to(specs, lock.request.pip)
        raise
    return specs, lock.request.pip
