"""gpu-lock: write or check the locks of a request, or lock an environment as it stands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..catalogue import packages
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of
from ..conda_api.installed import read_installed
from ..environment.snapshot import snapshot
from ..errors import Alternative, Cause, Refusal
from ..explain import machines as naming
from ..explain.conflicts import clause
from ..explain.reasons import Reason
from ..facts import locks as facts
from ..model import Lock, Machine, Origin, Request
from ..projects import indexes
from ..projects.inputs import Inputs, read_inputs
from ..wheels.routing import Routes
from . import baselines, edits, lockfiles
from .groups import Group, plan_groups, with_wheels_read
from .lock_writing import Destination, Written, write
from .machines import distinct
from .options import Options
from .planning import Baseline, Plan
from .sources import check_templates, planner_for


@dataclass(frozen=True)
class LockRequest:
    inputs: Inputs
    machines: tuple[Machine, ...]


def complete(inputs: Inputs, options: Options, destination: Destination) -> LockRequest:
    """Take the specs and the machines that the command line leaves out from the lock that is there."""
    locks = destination.earlier_locks
    recorded = tuple(machine for lock in locks for machine in lock.machines)
    if recorded and not (inputs.request.entries or inputs.project):
        inputs = _recorded_inputs(locks[0], inputs.request)
    cpu = inputs.request.cpu
    if options.machines.are_given or not recorded or cpu != (not recorded[0].gpus):
        recorded = options.machines.read(need_gpu=not cpu)
    return LockRequest(inputs, recorded)


def lock_request(
    request: LockRequest, options: Options, destination: Destination, update: Sequence[str] | None
) -> Written:
    """Solve and write. `update` names the packages whose versions may move. An empty list stands for all."""
    locks = destination.earlier_locks
    check_templates(request.inputs, request.machines)
    with planner_for(request.inputs, options, locks) as planner:
        free = _known_names(update or (), locks)

        def baseline_for(group: Group) -> Baseline | None:
            own = [lock for lock in locks if lock.platform == group[0].platform]
            if not own or (update is not None and not free):
                return None
            serving_most = max(own, key=lambda lock: sum(not facts.conflict([lock], machine) for machine in group))
            return baselines.of_lock(serving_most, free)

        groups = with_wheels_read(planner, lambda: plan_groups(planner, request.inputs, request.machines, baseline_for))
        return write(groups, destination, planner.index, replace_other_requests=True)


def lock_environment(prefix: Path, options: Options, destination: Destination, *, cpu: bool) -> Written:
    earlier, warnings = lockfiles.of_environment(prefix)
    if earlier and not (options.machines.are_given or cpu):
        machines = earlier.machines
    else:
        machines = options.machines.read(need_gpu=not cpu)
    with indexes.open_index(options.index_url, options.vendor_index, destination.earlier_locks, Routes()) as index:
        lock, left_out = snapshot(read_installed(prefix), earlier, distinct(machines), index)
        if left_out:
            warnings.append(f"Left out, since the wheel index does not have them: {', '.join(left_out)}.")
        for machine in lock.machines:
            if conflict := facts.conflict([lock], machine):
                warnings.append(f"This environment cannot use the GPU of {naming.name(machine)}: {clause(conflict)}.")
        versions = [*((stack.name, stack.version) for stack in lock.stacks), ("python", lock.python)]
        reasons = tuple(Reason(name, version, "as installed") for name, version in versions)
        return write([[Plan(lock, reasons, tuple(warnings))]], destination, index, replace_other_requests=False)


def check(request: LockRequest, destination: Destination) -> None:
    """Refuse unless the locks were made for this request and serve every machine. This uses no network."""
    problems = list(_outdated(request, destination))
    if problems:
        again = Alternative("Run the same command without --check.")
        raise Refusal(Cause.LOCK_OUTDATED, f"The lock is out of date: {'; '.join(problems)}.", [again])


def _outdated(request: LockRequest, destination: Destination) -> Iterator[str]:
    if not destination.earlier:
        yield f"there is no {destination.path}"
        return
    asked = _origin(request.inputs.origin, request.inputs.request)
    for path, (lock, *_) in destination.earlier.items():
        made = _origin(lock.origin, lock.request)
        files = [*made.templates, *(Path(file).name for file in made.files)]
        if _command_line(made) != _command_line(asked):
            words = [*files, *made.specs, *made.pip, *(["--nvcc"] if made.nvcc else [])]
            yield f"{path} was made for {' '.join(words) or 'the default request'}"
        elif made.digest != asked.digest:
            yield f"the files no longer say what {' and '.join(files)} did when {path} was made"
    for machine in distinct(request.machines):
        conflicts = [facts.conflict(locks, machine) for locks in destination.earlier.values()]
        if all(conflicts):
            yield f"no lock serves {naming.name(machine)}: {'; '.join(clause(each) for each in conflicts if each)}"


def _origin(origin: Origin | None, request: Request) -> Origin:
    return origin or Origin((), (), request.specs, request.pip, request.nvcc)


def _command_line(origin: Origin) -> object:
    return sorted(origin.specs), sorted(origin.pip), origin.nvcc, bool(origin.digest)


def _recorded_inputs(lock: Lock, typed: Request) -> Inputs:
    """Return what a lock was made from, with the options that were typed. Its project's files are read again."""
    cpu = typed.cpu or not runtime_of(lock)[0]
    origin = _origin(lock.origin, lock.request)
    inputs = read_inputs(replace(origin, nvcc=origin.nvcc or typed.nvcc), cpu=cpu)
    return inputs if lock.origin else Inputs(edits.for_relock(lock, cpu=cpu, nvcc=typed.nvcc))


def _known_names(update: Sequence[str], locks: Sequence[Lock]) -> list[str]:
    """Check the names of --update against the locks."""
    names = [name.lower() for name in update]
    locked = packages.by_project(package for lock in locks for package in lock.packages)
    for name in names:
        if not (name in locked or packages.wheel_name(name) in locked or framework_of(name) or "cud" in name):
            raise Refusal(Cause.BAD_INPUT, f"--update takes names of locked packages, and the lock has no {name}.")
    return names
