"""Finish a plan that has sources: take the projects' own wheels where they fit, and say what will be built."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..builder import limits, msvc, toolchain, variables, wheel_pages
from ..catalogue.frameworks import applies, frameworks
from ..catalogue.packages import project_name
from ..catalogue.ranges import series
from ..catalogue.source_packages import UNKNOWN_VERSION
from ..errors import Refusal
from ..explain.conflicts import joined
from ..explain.reasons import Reason
from ..facts.locks import conflict
from ..model import GpuFacts, Lock, Package, Source
from ..wheels import Target, WheelIndex
from .planning import Plan

_OWN_WHEEL = "the project's own wheel for this stack"


@dataclass(frozen=True)
class VendorWheels:
    """The wheels on projects' own pages."""

    index: WheelIndex
    facts_of: Callable[[Package], GpuFacts | None]
    #: The locks that the command starts from. If one has such a wheel, that project's pages may be asked again.
    earlier: Sequence[Lock]
    allowed: bool

    def in_place_of_sources(self, plan: Plan) -> Plan:
        """Replace each source by its project's own wheel for this stack, unless reading that showed it not to fit."""
        for package in plan.lock.sources:
            page = wheel_pages.page_of(package, plan.lock)
            if page and package.recipe and package.recipe.source == Source() and not _has_other_abi(plan.lock):
                plan = self._with_wheel(plan, package, page)
        return plan

    def _with_wheel(self, plan: Plan, package: Package, page: str) -> Plan:
        lock = plan.lock
        taken = [(other, each) for other in self.earlier for each in other.packages if _is_wheel_of(each, package)]
        if not (self.allowed or taken):
            line = f"{package.name}'s own site may have a wheel, which spares compiling it: add --vendor-index."
            return replace(plan, advice=(*plan.advice, line))
        wheel = next((each for other, each in taken if _stack_of(other) == _stack_of(lock)), None)
        try:
            target = Target(lock.platform, lock.python, lock.machines[0].glibc)
            wheel = wheel or wheel_pages.wheel_on(page, package, target, self.index.settings)
        except Refusal as refusal:
            reason = refusal.message.rpartition(": ")[2]
            return plan.with_warnings(f"{package.name} is compiled, since {page} cannot be read: {reason}")
        if wheel is None:
            return plan
        wheel = replace(wheel, facts=self.facts_of(wheel))
        lock = replace(lock, packages=tuple(wheel if each is package else each for each in lock.packages))
        if wheel.facts and (wheel.facts.cpu_build or any(conflict([lock], machine) for machine in lock.machines)):
            return plan
        return _with_reasons(replace(plan, lock=lock), [Reason(wheel.name, wheel.version, _OWN_WHEEL)])


def _is_wheel_of(wheel: Package, source: Package) -> bool:
    is_wheel = wheel.manager == "pip" and not wheel.recipe
    return is_wheel and (wheel.name, wheel.version.partition("+")[0]) == (source.name, source.version)


def _stack_of(lock: Lock) -> object:
    return lock.platform, series(lock.python), [(stack.name, stack.version, stack.cuda) for stack in lock.stacks]


def explained(plan: Plan, held_back: Mapping[str, Package], from_conda: Collection[str]) -> Plan:
    """Say what is built and why. `held_back` has, by framework, the source that keeps it from a newer release."""
    lock = plan.lock
    reasons = list(_reasons(lock, from_conda))
    for reason in plan.reasons:
        if reason.name in held_back:
            reasons.append(replace(reason, why=f"the newest that {held_back[reason.name].name} compiles against"))
    return _with_reasons(plan, reasons).with_warnings(*_warnings(lock))


def _reasons(lock: Lock, from_conda: Collection[str]) -> Iterator[Reason]:
    for package in lock.sources:
        version = "?" if package.version == UNKNOWN_VERSION else package.version
        yield Reason(package.name, version, _how_it_is_built(package, lock))
    in_conda = {package.name: package for package in lock.managed_by("conda")}
    for package in in_conda.values():
        if project_name(package.name, "conda") in from_conda:
            yield Reason(package.name, package.version, "conda's GPU build, which spares compiling it")
    for name, compiler, shown in ((toolchain.NVCC, "nvcc", "nvcc"), ("gcc", "cc", "gcc")):
        users = [each.name for each in limits.compiling_as_they_run(lock, compiler)]
        if users and name in in_conda:
            yield Reason(shown, in_conda[name].version, f"for {joined(users)}, to compile at run time")


def _how_it_is_built(package: Package, lock: Lock) -> str:
    assert package.recipe
    if package.recipe.carried:
        return "built already, and beside the lock"
    origin = f"from {package.recipe.source.location or 'source'}"
    if package.recipe.source.editable:
        origin += ", editable"
    if not toolchain.uses_nvcc(package, lock):
        return f"{'compiled' if toolchain.compiles(package) else 'built'} {origin}"
    nvcc = next((f"nvcc {series(each.version)}" for each in lock.toolchain if each.name == toolchain.NVCC), None)
    targets = variables.switches(package, lock)["TORCH_CUDA_ARCH_LIST"].replace(";", ", ")
    return f"compiled for compute {targets} with {nvcc or 'the nvcc of this computer'}, {origin}"


def _warnings(lock: Lock) -> Iterator[str]:
    unfetched = [each.name for each in lock.sources if not each.sha256]
    if unfetched:
        yield f"A dry run does not fetch {joined(unfetched)}. Its version, requirements and code may change the plan."
    unknown = [each.name for each in lock.sources if each.sha256 and each.recipe and not each.recipe.complete]
    if unknown:
        yield f"Only a build can tell what {joined(unknown)} requires. That is added to the plan once it is built."
    compiling = [*filter(toolchain.compiles, lock.sources), *limits.compiling_as_they_run(lock, "nvcc")]
    if compiling and lock.platform.startswith("win-"):
        names = joined([each.name for each in compiling])
        yield f"Compiling {names} needs Microsoft's C++ Build Tools. {msvc.HOW_TO_GET}"


def _with_reasons(plan: Plan, reasons: list[Reason]) -> Plan:
    """Replace the reasons of the same names, and add the others."""
    return replace(plan, reasons=tuple({each.name: each for each in (*plan.reasons, *reasons)}.values()))


def _has_other_abi(lock: Lock) -> bool:
    """Say whether the framework is a conda build that wheels made for its own wheel cannot link to."""
    return any(
        stack.manager == "conda" and applies(frameworks()[stack.name].conda_abi_differs, stack.version)
        for stack in lock.stacks
    )
