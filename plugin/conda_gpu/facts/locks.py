"""The facts of a whole lock: its stack, its GPU packages, and the machines that it serves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from .. import fit
from ..catalogue import cuda
from ..catalogue.drivers import cuda_for_driver, minimum_driver, version_tuple
from ..catalogue.frameworks import Build, framework_of, frameworks
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.packages import conda_names, inner_names
from ..catalogue.ranges import ANY, contains, lowest_version, order
from ..conda_api.dependencies import needs
from ..conflicts import Conflict, CpuOnly, NoRuntime, OldGlibc, WrongPlatform, most_serious
from ..errors import Cause
from ..model import Capability, Driver, Gpu, GpuFacts, Libraries, Lock, Machine, Manager, Package, Serves, Stack
from .builds import builds_in, find_build
from .packages import cuda_carriers, cudnn_carriers, facts_of, provided_by, row_facts, with_cublas_supplied

#: Every capability of a card that is not a Jetson module.
CAPABILITIES = [
    Capability(*divmod(n, 10)) for n in (20, 21, 30, 35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121)
]


def with_stacks(lock: Lock) -> Lock:
    """Work out the stacks of a lock that does not state them. A CPU build beside a GPU stack is left out."""
    builds = builds_in(lock.packages, lock.platform)
    runtime = runtime_in(lock.packages, builds)
    on_gpu = [build for build in builds if build.code and runtime.cuda]
    if on_gpu:
        stacks = [stack_of(build, runtime, lock.machines) for build in on_gpu]
    else:
        stacks = [stack_of(build, Libraries(), lock.machines) for build in builds]
    return replace(lock, stacks=tuple(stacks))


def stack_of(build: Build, runtime: Libraries, machines: Sequence[Machine]) -> Stack:
    kernels = fit.kernels(build.facts, machines) if runtime.cuda else "none"
    return Stack(build.framework.name, build.version, build.manager, runtime.cuda, runtime.cudnn, kernels)


def with_facts(lock: Lock) -> Lock:
    """Give each package the best facts at hand.

    Today's catalogue may know of failures that were found after the lock was made, so it comes first. The lock's own
    facts count where they were read from the file, or where today's catalogue does not know it.
    """
    of_frameworks = {}
    for stack in lock.stacks:
        if found := find_build(frameworks()[stack.name], lock.packages, lock.platform):
            package, build = found
            of_frameworks[package.manager, package.name] = build.facts

    def best(package: Package) -> GpuFacts | None:
        stored = package.facts
        current = of_frameworks.get((package.manager, package.name)) or facts_of_other(package)
        if stored and stored.evidence == "binary" and not framework_of(package.name):
            return stored
        if stored and stored.evidence == "catalogue" and (current is None or current.evidence == "metadata"):
            return stored
        return current

    return replace(lock, packages=with_cublas_supplied([replace(each, facts=best(each)) for each in lock.packages]))


def facts_of_other(package: Package) -> GpuFacts | None:
    """Return a package's facts, unless it is part of a framework. One package has the facts of a whole framework."""
    return None if framework_of(package.name) else facts_of(package)


def gpu_packages(lock: Lock) -> list[Package]:
    """Return the conda packages that use CUDA, and were asked for by name or hold the code of one that was.

    The frameworks are left out.
    """
    names = {MatchSpec(spec).name.lower() for spec in lock.request.specs}
    # conda's build may stand in for a wheel that would have to be compiled.
    names |= {name for text in lock.request.pip for name in conda_names(Requirement(text).name)}
    names |= {inner for name in names if not framework_of(name) for inner in inner_names(name)}
    return [
        package
        for package in lock.managed_by("conda")
        if package.name in names
        and not framework_of(package.name)
        and package.facts
        and (package.facts.needs.cuda or package.facts.code)
    ]


def under_frameworks(lock: Lock, manager: Manager) -> set[str]:
    """Return the frameworks' own packages, with their companions and all below them. The catalogue describes those."""
    by_name = {package.name: package for package in lock.managed_by(manager)}
    waiting = [name for name in by_name if framework_of(name)]
    waiting += [companion.name for stack in lock.stacks for companion in frameworks()[stack.name].companions]
    reached = set()
    while waiting:
        name = waiting.pop()
        if name in by_name and name not in reached:
            reached.add(name)
            waiting += by_name[name].dependencies
    return reached


def gpu_wheels(lock: Lock) -> list[Package]:
    """Return the wheels, other than a framework's own, that use the GPU or extend a framework."""
    return [package for package in lock.managed_by("pip") if package.facts and package.facts.modules]


def runtime_in(packages: Sequence[Package], builds: Sequence[Build]) -> Libraries:
    """Return the versions of CUDA and cuDNN that some packages hold, those inside a framework included."""
    provided = {package.name: provided_by(package) for package in packages}
    toolkit = next((provided[name].cuda for name in cuda_carriers() if name in provided), None)
    cudnn = next((provided[name].cudnn for name in cudnn_carriers() if name in provided), None)
    for build in builds:
        if build.code and (build.brings_runtime or build.bundled):
            toolkit = toolkit or min(cuda.toolkits(build.cuda), key=order, default=lowest_version(build.cuda))
            cudnn = cudnn or lowest_version(build.cudnn or ANY)
    return Libraries(toolkit, cudnn)


def conflict(locks: Sequence[Lock], machine: Machine) -> Conflict | None:
    """Return what keeps a file's locks from serving a machine. A machine with no cards takes any lock."""
    lock = next((each for each in locks if each.platform == machine.platform), None)
    if lock is None:
        platforms = tuple(each.platform for each in locks)
        return Conflict(Cause.WRONG_PLATFORM, WrongPlatform(platforms, machine.platform))
    return most_serious(_conflicts(lock, machine)) if machine.gpus else None


def with_serves(lock: Lock) -> Lock:
    """Add the summary of the hardware that a lock serves."""
    if not (lock.machines and cuda.runtime_of(lock)[0]):
        return replace(lock, serves=Serves(None, ()))
    windows = lock.platform.startswith("win-")

    def fits(version: str, gpus: tuple[Gpu, ...]) -> bool:
        machine = Machine(lock.platform, Driver(version, cuda_for_driver(version, windows=windows)), gpus)
        return not any(_conflicts(lock, machine))

    floors = {minimum_driver(each, windows=windows, full=full) for each in cuda.toolkits() for full in (False, True)}
    drivers = sorted(floors, key=version_tuple)
    own_cards = tuple(gpu for machine in lock.machines for gpu in machine.gpus)
    driver = next((version for version in drivers if fits(version, own_cards)), None)
    capabilities = tuple(str(each) for each in CAPABILITIES if fits(drivers[-1], (Gpu("", each),)))
    return replace(lock, serves=Serves(driver, capabilities))


def _conflicts(lock: Lock, machine: Machine) -> Iterator[Conflict]:
    runtime = Libraries(*cuda.runtime_of(lock))
    if not runtime.cuda:
        yield _without_runtime(lock)
        return
    yield from fit.conflicts([each.facts for each in lock.packages if each.facts], runtime, [machine])
    yield from _wheel_conflicts(lock, runtime, machine)
    if machine.glibc:
        for package in lock.managed_by("conda"):
            needed = needs(package, "__glibc")
            if needed and not contains(needed, machine.glibc):
                yield Conflict(Cause.SYSTEM_TOO_OLD, OldGlibc(package.name, needed, machine.glibc))


def _wheel_conflicts(lock: Lock, runtime: Libraries, machine: Machine) -> Iterator[Conflict]:
    """Yield the GPU wheels that cannot link to their framework, or whose library for this CUDA lacks a card."""
    for package in gpu_wheels(lock):
        assert package.facts
        known = gpu_package(package.name)
        if known and known.old_cards and (facts := row_facts(package, [gpu.capability for gpu in machine.gpus])):
            yield from fit.conflicts([facts], runtime, [machine])
        if package.facts.evidence == "binary" and package.facts.built_for:
            found = fit.framework_conflict(package.facts, builds_in(lock.packages, lock.platform))
            if found:
                yield found


def _without_runtime(lock: Lock) -> Conflict:
    of_frameworks = [package.facts for package in lock.packages if package.facts and framework_of(package.name)]
    for facts in of_frameworks:
        if not facts.cpu_build:
            return Conflict(Cause.MISSING_LIBRARY, NoRuntime(facts.title))
    return Conflict(Cause.CPU_BUILD, CpuOnly(tuple(facts.title for facts in of_frameworks)))
