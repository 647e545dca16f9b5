"""The stack in a list of packages, and the machines that it serves."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ..errors import Cause
from ..model import Capability, Driver, Gpu, Lock, Machine, Package, Stack
from . import cuda, rules
from .drivers import cuda_for_driver, minimum_driver, numbers
from .frameworks import Build, Framework, frameworks
from .ranges import ANY, contains, intersect, lowest_version, order, overlap, series
from .rules import Misfit
from .variants import inferred_wheel

#: Every capability of a card that is not a Jetson module.
_CAPABILITIES = [
    Capability(*divmod(n, 10)) for n in (20, 21, 30, 35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121)
]


def builds_in(lock: Lock) -> list[Build]:
    """One for each framework that the lock holds a known release of."""
    return [build for framework in frameworks().values() if (build := _build(framework, lock))]


def with_stacks(lock: Lock) -> Lock:
    """For a lock that does not say what its stack is. A CPU build beside a GPU stack is no part of it."""
    builds = builds_in(lock)
    toolkit, cudnn = runtime_in(lock, builds)
    for_gpu = [build for build in builds if build.code] if toolkit else []
    stacks = [
        Stack(b.framework.name, b.version, b.manager, toolkit, cudnn, rules.kernels(b, lock.machines)) for b in for_gpu
    ]
    on_cpu = (Stack(build.framework.name, build.version, build.manager, None, None, "none") for build in builds)
    return replace(lock, stacks=tuple(stacks or on_cpu))


def misfit(lock: Lock, machine: Machine) -> Misfit | None:
    """What keeps a lock's stack from using a machine's cards."""
    return rules.first(_misfits(lock, builds_in(lock), machine))


def served(lock: Lock) -> dict[str, object]:
    """The oldest driver for the lock's own machines, and the capabilities that it serves under the newest."""
    if not (lock.machines and cuda.runtime_of(lock)[0]):
        return {"driver": None, "compute_capabilities": []}
    builds, windows = builds_in(lock), lock.platform.startswith("win-")

    def fits(version: str, gpus: tuple[Gpu, ...]) -> bool:
        machine = Machine(lock.platform, Driver(version, cuda_for_driver(version, windows=windows)), gpus)
        return not any(_misfits(lock, builds, machine))

    floors = {minimum_driver(each, windows=windows, full=full) for each in cuda.toolkits() for full in (False, True)}
    drivers = sorted(floors, key=numbers)
    own = tuple(gpu for machine in lock.machines for gpu in machine.gpus)
    return {
        "driver": next((version for version in drivers if fits(version, own)), None),
        "compute_capabilities": [str(each) for each in _CAPABILITIES if fits(drivers[-1], (Gpu("", each),))],
    }


def _misfits(lock: Lock, builds: list[Build], machine: Machine) -> Iterator[Misfit]:
    toolkit, cudnn = cuda.runtime_of(lock)
    builds = [build for build in builds if build.framework.name in {stack.name for stack in lock.stacks}]
    if not toolkit:
        lacking = next((f"{build} has no CUDA beside it" for build in builds if build.code), None)
        held = f"{' and '.join(map(str, builds))}, for the CPU only" if builds else "no framework and no CUDA"
        yield Misfit(Cause.MISSING_LIBRARY, lacking) if lacking else Misfit(Cause.CPU_BUILD, f"it holds {held}")
        return
    yield from rules.runtime_misfits(toolkit, cudnn, machine)
    for build in (build for build in builds if build.code):
        # A wheel that names its own runtime, and a release beyond the catalogue, know better than the catalogue.
        if build.verified and not build.brings_runtime:
            if not overlap(build.cuda, f"{toolkit}.*"):
                yield Misfit(Cause.WRONG_LIBRARY, f"{build} needs CUDA {build.cuda}, and has {toolkit}")
            elif build.cudnn and not (cudnn and contains(build.cudnn, cudnn)):
                yield Misfit(Cause.WRONG_LIBRARY, f"{build} needs cuDNN {build.cudnn}, and has {cudnn or 'none'}")
        yield from filter(None, [rules.misfit(build, toolkit, cudnn, [machine])])
    for package in lock.managed_by("conda") if machine.glibc else ():
        if not contains(needed := _range(package, "__glibc") or ANY, machine.glibc):
            yield Misfit(Cause.SYSTEM_TOO_OLD, f"{package.name} needs glibc {needed}, and there is {machine.glibc}")


def _build(framework: Framework, lock: Lock) -> Build | None:
    # pip's copy is the one on top. Of several wheels, a GPU one counts, since they share their files.
    wheels = [_wheel(framework, lock, p) for p in lock.managed_by("pip") if p.name in framework.all_names]
    if found := sorted(filter(None, wheels), key=lambda build: build.code is None):
        return found[0]
    held = {package.name: package for package in lock.managed_by("conda")}
    core = held.get(framework.data["conda_core"]) or held.get(framework.data["conda_package"])
    if not (core and (release := framework.release(core.version))):
        return None
    string = core.build or ""
    stated = re.search(r"cuda(\d\d?)\.?(\d)(?!\d)", string)
    # An explicit list has no dependencies, and leaves the build string and the toolkit beside it to go by.
    guess = f">={stated[1]}.{stated[2]},{stated[1]}.*" if stated else None
    if not core.dependencies and (framework.data.get("gpu_only") or "gpu" in string):
        guess = next((f"{series(held[name].version)}.*" for name in cuda.CUDA_PACKAGES if name in held), guess)
    toolkit = _range(core, *cuda.CUDA_PACKAGES) or guess
    return framework.conda_build(release, core.version, string, toolkit, _range(core, *cuda.CUDNN_PACKAGES))


def _wheel(framework: Framework, lock: Lock, package: Package) -> Build | None:
    version, _, local = package.version.partition("+")
    if not (release := framework.release(version)):
        return None
    cpu, names = framework.cpu_build(release, version, "pip"), {each.name for each in lock.managed_by("pip")}
    for build in framework.wheels(release, version, lock.platform):
        another_name = not build.selects and package.name not in (cpu.distribution, *framework.data["cpu_names"])
        whole = all(requirement.partition("==")[0] in names for requirement in build.requires)
        if (package.name == build.distribution or another_name) and (build.local or "") == local and whole:
            return build
    return inferred_wheel(framework, release, version, lock.platform, local) or cpu


def runtime_in(lock: Lock, builds: list[Build]) -> tuple[str | None, str | None]:
    versions: dict[str | None, str] = {package.name: package.version for package in lock.packages}
    # cuda-version alone is no runtime.
    carriers = [
        "cudatoolkit",
        "pytorch-cuda",
        *(family.wheel_anchor for family in cuda.families()),
        "cuda-cudart",
        "cuda-nvrtc",
    ]
    toolkit = next((series(versions[name]) for name in carriers if name in versions), None)
    networks = [*cuda.CUDNN_PACKAGES, *(family.wheel_cudnn for family in cuda.families())]
    cudnn = next((versions[name] for name in networks if name in versions), None)
    for build in (build for build in builds if build.code and (build.brings_runtime or build.bundled)):
        toolkit = toolkit or min(cuda.toolkits(build.cuda), key=order, default=lowest_version(build.cuda))
        cudnn = cudnn or lowest_version(build.cudnn or ANY)
    return toolkit, cudnn


def _range(package: Package, *names: str) -> str | None:
    ranges = [package.dependencies[name].partition(" ")[0] or ANY for name in names if name in package.dependencies]
    return intersect(*ranges) if ranges else None
