"""The steps that every command shares which changes an existing environment."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from conda.base.context import context
from conda.models.match_spec import MatchSpec

from .. import lockfile
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of
from ..catalogue.packages import by_project, wheel_name
from ..catalogue.ranges import series
from ..conda_api import prefixes
from ..conda_api.installed import Installed, read_installed
from ..environment import differences, overlays, revisions
from ..environment.changes import Changes, plan_changes
from ..environment.changing.target import TargetPrefix
from ..environment.guard.pins import user_pins
from ..errors import Alternative, Cause, Refusal
from ..explain import warnings
from ..model import Lock, Machine, Package
from ..projects.inputs import Inputs
from . import edits, jupyter, lockfiles, machines
from .apply import Applied, apply, claimed
from .options import Console, Options
from .planning import Plan
from .source_planning import SourcePlanner
from .sources import check_templates, planner_for
from .standing import Standing, examine, on_index


@dataclass
class Environment:
    """An environment that is claimed and read, with a planner over its sources."""

    target: TargetPrefix
    installed: Installed
    #: The lock as its file has it.
    written: Lock | None
    standing: Standing
    #: The command line's inputs, with `cpu` set if the environment has no CUDA.
    inputs: Inputs
    machines: tuple[Machine, ...]
    planner: SourcePlanner
    options: Options
    lock_warnings: tuple[str, ...]

    @property
    def lock(self) -> Lock | None:
        return self.standing.lock

    @cached_property
    def pins(self) -> tuple[MatchSpec, ...]:
        """The user's own pins."""
        return tuple(user_pins(self.target.prefix))

    def apply(
        self,
        make_plan: Callable[[], Plan],
        *,
        named: Collection[str] = (),
        damaged: Collection[str] = (),
        unwanted: Collection[str] = (),
        located: Collection[Package] | None = None,
    ) -> Applied:
        """Change the environment to what `make_plan` gives.

        `located` is for a lock that is installed exactly. It has that lock's packages, with their nearest addresses.
        The other arguments are those of `plan_changes`.
        """
        nearer = {(package.manager, package.name): package for package in located or ()}

        def plan_and_changes() -> tuple[Plan, Changes]:
            plan = make_plan()
            lost = _lost_wheels(plan.lock, self.installed, unwanted)
            plan = replace(plan, warnings=(*self.lock_warnings, *plan.warnings, *lost))
            to_install_again = {*damaged, *self.standing.damaged}
            index = self.planner.index
            if located is None:
                lock = overlays.with_harmless(
                    plan.lock, self.installed, self.lock, index, {*named, *damaged, *unwanted}
                )
                plan = replace(plan, lock=lock)
            changes = plan_changes(plan.lock, self.installed, self.lock, index, named, to_install_again, unwanted)
            plan = plan.with_warnings(*_replaced_by_condas(self.installed, changes, self.target.prefix))
            add = tuple(nearer.get((package.manager, package.name), package) for package in changes.add)
            return plan, replace(changes, add=add, unrecorded=None if context.dry_run else self._unrecorded)

        return apply(self.target, self.planner, plan_and_changes, self.options)

    @cached_property
    def _unrecorded(self) -> Lock | None:
        """The present state, unless a revision has it. None too where it cannot be locked."""
        if self.written and not differences.between(self.written, self.installed):
            return None if revisions.paths(self.target.prefix) else self.written
        if "python" not in self.installed.records:
            return None
        index = self.planner.index
        made_for = self.lock.machines if self.lock else machines.distinct(self.machines)
        try:
            found, _ = self.standing.as_lock(made_for, index)
            hashed = [replace(each, sha256=index.sha256(each)) for each in found.managed_by("pip")]
            found = replace(found, packages=(*found.managed_by("conda"), *hashed))
            lockfile.loads(lockfile.dumps([found]), "Its lock")  # This refuses an incomplete one.
        except Refusal as refusal:
            self.options.console.warn(f"the present state gets no revision to go back to. {refusal.message}")
            return None
        return found


@contextmanager
def opened(prefix: Path, inputs: Inputs, options: Options, *, refit: bool = False) -> Iterator[Environment]:
    """Claim and read an environment. With `refit`, plan for this machine in place of the one that it was made for."""
    with claimed_existing(prefix, options.console) as target:
        lock, lock_warnings = lockfiles.of_environment(target.prefix)
        inputs, planned_for = _machines(inputs, options, lock, refit=refit)
        if not context.dry_run:
            machines.check_installable_here(planned_for)
        check_templates(inputs, planned_for)

        installed = read_installed(target.prefix)
        if options.kernel:
            inputs = jupyter.with_kernel(inputs, (*installed.records, *installed.wheels))
        with planner_for(inputs, options, [lock] if lock else [], changes_environment=True) as planner:
            if lock:
                # Some wheels may have come from an address or an index that only a project's files name.
                planner.index.remember(lock.managed_by("pip"))
                planner.read.take_from(lock)
            standing = examine(installed, lock, on_index(planner.index, installed, lock, planned_for[0].glibc))
            yield Environment(
                target, installed, lock, standing, inputs, planned_for, planner, options, tuple(lock_warnings)
            )


@contextmanager
def claimed_existing(prefix: Path, console: Console) -> Iterator[TargetPrefix]:
    with claimed(prefix, console) as target:
        if not target.occupied:
            create = Alternative(f"Make it with `conda gpu-create {prefixes.as_option(target.prefix)}`.")
            raise Refusal(Cause.BAD_INPUT, f"There is no environment at {target.prefix}.", [create])
        prefixes.check_changeable(target.prefix)
        yield target


def with_inherited(plan: Plan, earlier: Lock | None) -> Plan:
    """Add to a plan what an earlier lock has besides its packages."""
    if earlier is None:
        return plan
    lock = edits.with_inherited(plan.lock, earlier)
    outdated = set(warnings.of_lock(plan.lock))
    kept = [warning for warning in plan.warnings if warning not in outdated]
    return replace(plan, lock=lock, warnings=(*kept, *warnings.of_lock(lock)))


def with_adoption_warning(plan: Plan, environment: Environment) -> Plan:
    """Warn that an update or a removal also fits an environment that conda-gpu did not make."""
    if environment.lock or plan.lock.request.cpu:
        return plan
    return plan.with_warnings(
        "This environment has no lock yet, so it is also fitted to the GPU. --cpu leaves that out."
    )


def _machines(
    inputs: Inputs, options: Options, lock: Lock | None, *, refit: bool
) -> tuple[Inputs, tuple[Machine, ...]]:
    """Choose the machines to plan for. The inputs come back with `cpu` set if the environment has no CUDA."""
    if lock is None or refit or options.machines.are_given:
        return inputs, options.machines.read(need_gpu=not inputs.request.cpu)
    # Adding a package is no reason to move a stack, not even on a login node with another card or none.
    request = replace(inputs.request, cpu=inputs.request.cpu or not runtime_of(lock)[0])
    return replace(inputs, request=request), machines.recorded(lock)


def _lost_wheels(lock: Lock, installed: Installed, unwanted: Collection[str]) -> list[str]:
    """Warn of the user's wheels that go with the old Python, and that the plan does not bring back."""
    python = installed.records.get("python")
    if python is None or series(python.version) == series(lock.python):
        return []
    planned = {*by_project(lock.packages), *(each.name for each in lock.deferred)}
    dependencies = {name for wheel in installed.wheels.values() for name in wheel.requires}
    lost = sorted(set(installed.wheels).difference(planned, dependencies, unwanted))
    lost = [name for name in lost if not framework_of(name) and not name.startswith("nvidia-")]
    return [f"Python changes, so install these again with pip if you need them: {', '.join(lost)}."] if lost else []


def _replaced_by_condas(installed: Installed, changes: Changes, prefix: Path) -> Iterator[str]:
    """Warn of each wheel that pip put in the place of a conda package, and that the change takes out again."""
    for package in changes.added("conda"):
        name = wheel_name(package.name)
        wheel = installed.wheels.get(name)
        if package.name not in installed.hollow or not wheel or framework_of(name) or name in changes.own_builds:
            continue
        if wheel.version != package.version and name not in {each.name for each in changes.added("pip")}:
            yield (
                f"pip put {name} {wheel.version} over conda's, and conda's {package.version} comes back. "
                f"If the channels have a newer one: conda gpu-update {prefixes.as_option(prefix)} {package.name}"
            )
