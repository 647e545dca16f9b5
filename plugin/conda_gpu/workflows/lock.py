"""gpu-lock: write or check the locks of a request, or lock an environment as it stands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..catalogue import packages
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of
from ..conda_api.installed import read_installed
from ..environment.differences import in_words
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
from .existing import with_inherited
from .groups import Group, plan_groups, with_wheels_read
from .lock_writing import Destination, Written, write
from .machines import distinct
from .options import Options
from .planning import Baseline, Plan
from .sources import check_templates, planner_for
from .standing import examine, on_index


@dataclass(frozen=True)
class LockRequest:
    inputs: Inputs
    machines: tuple[Machine, ...]
    #: The locks whose own request this is, in place of a command line's. What they have besides packages is kept.
    stored: tuple[Lock, ...] = ()


def complete(inputs: Inputs, options: Options, destination: Destination) -> LockRequest:
    """Take the specs and the machines that the command line leaves out from the lock that is there."""
    locks = destination.earlier_locks
    recorded = tuple(machine for lock in locks for machine in lock.machines)
    stored: Sequence[Lock] = ()
    if recorded and not (inputs.request.entries or inputs.project):
        inputs = _recorded_inputs(locks[0], inputs.request)
        stored = () if locks[0].origin else locks
    cpu = inputs.request.cpu
    if options.machines.are_given or not recorded or cpu != (not recorded[0].gpus):
        recorded = options.machines.read(need_gpu=not cpu)
    return LockRequest(inputs, recorded, tuple(stored))


def from_other_lock(path: Path, inputs: Inputs, options: Options) -> LockRequest:
    """Lay the command line's specs over the whole request of a lock, for the command line's machines."""
    if inputs.project:
        raise Refusal(Cause.BAD_INPUT, "--from takes the request from a lock. Give no -f or --template with it.")
    locks = lockfiles.read(path)
    if not locks[0].machines:
        specs = Alternative("Give its packages as specs instead.")
        raise Refusal(
            Cause.BAD_INPUT, f"{path} was written by another tool, and does not say what was asked for.", [specs]
        )
    machines = options.machines.read(need_gpu=not inputs.request.cpu)
    lock = _of_platform(locks, machines[0].platform)
    request = edits.for_install(edits.with_stack(lock), inputs.request)
    for warning in lockfiles.staleness_warnings(path, lock):
        options.console.warn(warning)
    return LockRequest(Inputs(request), machines, (lock,))


def lock_request(
    request: LockRequest, options: Options, destination: Destination, update: Sequence[str] | None
) -> Written:
    """Solve and write. `update` names the packages whose versions may move. An empty list stands for all."""
    stored = request.stored
    locks = stored or destination.earlier_locks
    for path, (first, *_) in destination.earlier.items():
        for warning in lockfiles.staleness_warnings(path, first):
            options.console.warn(warning)
    check_templates(request.inputs, request.machines)
    with planner_for(request.inputs, options, locks, changes_environment=bool(stored)) as planner:
        for lock in stored:
            # Some wheels may have come from an address or an index that only a project's files name.
            planner.index.remember([package for package in lock.managed_by("pip") if package.name in lock.tied])
        free = _known_names(update or (), locks)

        def baseline_for(group: Group) -> Baseline | None:
            own = [lock for lock in locks if lock.platform == group[0].platform]
            if not own or (update is not None and not free):
                return None
            serving_most = max(own, key=lambda lock: sum(not facts.conflict([lock], machine) for machine in group))
            return baselines.of_lock(serving_most, free)

        groups = with_wheels_read(planner, lambda: plan_groups(planner, request.inputs, request.machines, baseline_for))
        if stored:
            groups = [
                [with_inherited(plan, _of_platform(stored, plan.lock.platform)) for plan in each] for each in groups
            ]
        return write(groups, destination, planner.index, replace_other_requests=True)


def lock_environment(prefix: Path, options: Options, destination: Destination, *, cpu: bool) -> Written:
    earlier, warnings = lockfiles.of_environment(prefix)
    if earlier and not (options.machines.are_given or cpu):
        machines = earlier.machines
    else:
        machines = options.machines.read(need_gpu=not cpu)
    with indexes.open_index(options.index_url, options.vendor_index, destination.earlier_locks, Routes()) as index:
        installed = read_installed(prefix)
        found = examine(installed, earlier, on_index(index, installed, earlier, machines[0].glibc))
        lock, left_out = found.as_lock(distinct(machines), index)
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


def _of_platform(locks: Sequence[Lock], platform: str) -> Lock:
    return next((lock for lock in locks if lock.platform == platform), locks[0])


def _outdated(request: LockRequest, destination: Destination) -> Iterator[str]:
    if not destination.earlier:
        yield f"there is no {destination.path}"
        return
    asked = _origin(request.inputs.origin, request.inputs.request)
    for path, (lock, *_) in destination.earlier.items():
        if changed := lockfiles.changed_since(path, lock):
            yield f"in its environment, {in_words(changed)}"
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
