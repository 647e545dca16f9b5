"""The one judge of whether packages, on a CUDA and a cuDNN, can use the cards of some machines.

It is pure: facts, a runtime and machines go in, and conflicts come out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .catalogue import cuda as catalogue
from .catalogue.drivers import driver_runs, minimum_driver
from .catalogue.frameworks import Build, applies
from .catalogue.ranges import ANY, contains, order, overlap, series
from .conflicts import (
    Conflict,
    Defective,
    KnownToFail,
    NoAvx,
    NoCode,
    NoGpuBuild,
    NoSuchCudnn,
    OldDriver,
    OldGlibc,
    UnknownToCompiler,
    WrongFramework,
    WrongRuntime,
    most_serious,
    nearest_miss,
)
from .errors import Cause
from .model import Gpu, GpuCode, GpuFacts, Kernels, KnownFailure, Libraries, Machine


def conflicts(packages: Sequence[GpuFacts], runtime: Libraries, machines: Sequence[Machine]) -> Iterator[Conflict]:
    """Yield everything that keeps these packages from using some card.

    `runtime` has the versions of CUDA and cuDNN that they will load. With no CUDA in it, only their own code is judged.
    """
    cuda = series(runtime.cuda) if runtime.cuda else None
    for facts in packages:
        if facts.defect:
            yield Conflict(Cause.NO_GPU_BUILD, Defective(facts.title, facts.defect))
    for machine in machines:
        for facts in packages:
            yield from _code_conflicts(facts, cuda, machine)
            yield from system_conflicts(facts, machine)
            yield from _static_runtime_conflicts(facts, machine)
            if cuda and any(facts.needs):
                yield from _version_conflicts(facts, cuda, runtime.cudnn)
                yield from _runtime_conflicts(cuda, runtime.cudnn if facts.needs.cudnn else None, machine, facts)
        if cuda:
            yield from _runtime_conflicts(cuda, runtime.cudnn, machine, None)


def conflict(packages: Sequence[GpuFacts], runtime: Libraries, machines: Sequence[Machine]) -> Conflict | None:
    """Return the conflict to report, or None if the packages fit every card of every machine."""
    return most_serious(conflicts(packages, runtime, machines))


def conflict_on_any_runtime(facts: GpuFacts, machines: Sequence[Machine]) -> Conflict | None:
    """Return what stops a package whichever CUDA and cuDNN it gets, or None if some pair fits."""
    if facts.cpu_build:
        return Conflict(Cause.NO_GPU_BUILD, NoGpuBuild(facts.title, machines[0].platform))
    found = []
    for cuda in catalogue.toolkits(facts.needs.cuda or ANY):
        for cudnn in catalogue.cudnn_samples(facts.needs.cudnn, cuda):
            stop = conflict([facts], Libraries(cuda, cudnn), machines)
            if not stop:
                return None
            found.append(stop)
    if not found:
        return Conflict(Cause.CONFLICT, NoSuchCudnn(facts.needs.cudnn or ANY, facts.needs.cuda or ANY))
    return nearest_miss(found)


def wheel_conflict(facts: GpuFacts, builds: Sequence[Build], machines: Sequence[Machine]) -> Conflict | None:
    """Return what stops a GPU wheel beside these builds, whichever runtime it gets. One for the CPU runs anywhere."""
    return conflict_on_any_runtime(replace(facts, cpu_build=False), machines) or framework_conflict(facts, builds)


def framework_conflict(facts: GpuFacts, builds: Sequence[Build]) -> Conflict | None:
    """Return why a package does not work with these builds of the frameworks, or None if it does."""
    wanted = facts.built_for
    for build in builds:
        if wanted is None or build.framework.name != wanted.framework:
            continue
        if not contains(wanted.versions, build.version):
            return Conflict(Cause.CONFLICT, WrongFramework(facts.title, build, wanted.versions))
        if wanted.links and build.manager == "conda" and applies(build.framework.conda_abi_differs, build.version):
            return Conflict(Cause.CONFLICT, WrongFramework(facts.title, build, None))
    return None


def system_conflicts(facts: GpuFacts, machine: Machine) -> Iterator[Conflict]:
    """Yield what stops a package even on the CPU."""
    if facts.needs_avx and not machine.avx:
        yield Conflict(Cause.CPU_TOO_OLD, NoAvx(facts.title))
    elif facts.glibc and machine.glibc and order(machine.glibc) < order(facts.glibc):
        yield Conflict(Cause.SYSTEM_TOO_OLD, OldGlibc(facts.title, facts.glibc, machine.glibc))


def kernels(facts: GpuFacts, machines: Sequence[Machine]) -> Kernels:
    """Say how the worst-served card runs a package. Machine code for only some kernels counts as `native`."""
    cards = [gpu.capability for machine in machines for gpu in machine.gpus]
    support = {code.support(card) for code in facts.code for card in cards}
    if not facts.code or "none" in support:
        return "none"
    return "jit" if "jit" in support else "native"


def cause_of_no_code(code: GpuCode, gpu: Gpu) -> Cause:
    return Cause.CARD_TOO_NEW if gpu.capability > code.newest else Cause.CARD_TOO_OLD


def _code_conflicts(facts: GpuFacts, cuda: str | None, machine: Machine) -> Iterator[Conflict]:
    """Judge a package's own GPU code."""
    for gpu in machine.gpus:
        lacking = [code for code in facts.code if code.support(gpu.capability) == "none"]
        failure = _known_failure(facts, cuda, gpu)
        if lacking:
            for code in lacking:
                yield Conflict(cause_of_no_code(code, gpu), NoCode(_subject(facts, code), gpu))
        elif failure:
            yield Conflict(Cause.CARD_TOO_NEW, KnownToFail(facts.title, gpu, failure.what, failure.limited))
        elif not facts.ptx_is_optional:
            yield from _ptx_conflicts(facts, gpu, machine)


def _static_runtime_conflicts(facts: GpuFacts, machine: Machine) -> Iterator[Conflict]:
    cuda = facts.static_cuda
    if cuda and machine.driver and not driver_runs(machine, cuda, full=False):
        needed = _minimum_driver(machine, cuda, full=False)
        yield Conflict(Cause.DRIVER_TOO_OLD, OldDriver(f"CUDA {cuda}", needed, machine.driver, facts.title))


def _ptx_conflicts(facts: GpuFacts, gpu: Gpu, machine: Machine) -> Iterator[Conflict]:
    for code in facts.code:
        cuda = code.driver_cuda(gpu.capability)
        if cuda and machine.driver and not driver_runs(machine, cuda, full=True):
            needed = _minimum_driver(machine, cuda, full=True)
            detail = OldDriver(_subject(facts, code), needed, machine.driver, compiles_for=gpu)
            yield Conflict(Cause.DRIVER_TOO_OLD, detail)


def _subject(facts: GpuFacts, code: GpuCode) -> str:
    if code.filename in (None, "", facts.title):
        return facts.title
    return f"{code.filename} in {facts.title}"


def _known_failure(facts: GpuFacts, cuda: str | None, gpu: Gpu) -> KnownFailure | None:
    for failure in facts.failures:
        on_this_cuda = contains(failure.cuda, cuda) if cuda else failure.cuda == ANY
        if on_this_cuda and contains(failure.cards, str(gpu.capability)):
            return failure
    return None


def _version_conflicts(facts: GpuFacts, cuda: str, cudnn: str | None) -> Iterator[Conflict]:
    """Check that a package can load the CUDA and the cuDNN that are there."""
    # The package managers enforce what a package declares, and its own word overrules a range that we inferred.
    if facts.own_runtime or facts.evidence == "metadata":
        return
    needs = facts.needs
    if needs.cuda and not overlap(needs.cuda, f"{cuda}.*"):
        yield Conflict(Cause.WRONG_LIBRARY, WrongRuntime(facts.title, "CUDA", needs.cuda, cuda))
    elif needs.cudnn and not (cudnn and contains(needs.cudnn, cudnn)):
        yield Conflict(Cause.WRONG_LIBRARY, WrongRuntime(facts.title, "cuDNN", needs.cudnn, cudnn))


def _runtime_conflicts(cuda: str, cudnn: str | None, machine: Machine, user: GpuFacts | None) -> Iterator[Conflict]:
    """Judge a CUDA and a cuDNN, by themselves or as `user` uses them."""
    if cudnn and catalogue.cudnn_code(cudnn, cuda) is None:
        yield Conflict(Cause.CONFLICT, NoSuchCudnn(cudnn, cuda))
        return
    for gpu in machine.gpus:
        if found := _card_conflict(cuda, cudnn, gpu, user):
            yield found
    # What is compiled as the program runs may reach the driver as PTX of the toolkit's own version.
    full = bool(user and user.compiles_at_run_time)
    if machine.driver and not driver_runs(machine, cuda, full=full):
        needed = _minimum_driver(machine, cuda, full=full)
        detail = OldDriver(f"CUDA {cuda}", needed, machine.driver, user.title if user else None)
        yield Conflict(Cause.DRIVER_TOO_OLD, detail)


def _card_conflict(cuda: str, cudnn: str | None, gpu: Gpu, user: GpuFacts | None) -> Conflict | None:
    card = gpu.capability
    title = user.title if user else None
    toolkit = catalogue.toolkit_code(cuda)
    if toolkit.support(card) != "native":
        return Conflict(cause_of_no_code(toolkit, gpu), NoCode(f"CUDA {cuda}", gpu, title))
    if what := catalogue.toolkit_failure(cuda, card):
        return Conflict(Cause.CARD_TOO_NEW, KnownToFail(f"CUDA {cuda}", gpu, what, user=title))
    network = catalogue.cudnn_code(cudnn, cuda) if cudnn else None
    if cudnn and network and network.support(card) != "native":
        return Conflict(cause_of_no_code(network, gpu), NoCode(f"cuDNN {series(cudnn)}", gpu, title))
    compiler = _compiler_version(user, cuda) if user else None
    if user and compiler and order(compiler) < order(catalogue.first_ptxas(card)):
        return Conflict(Cause.CARD_TOO_NEW, UnknownToCompiler(user.title, compiler, gpu))
    return None


def _compiler_version(facts: GpuFacts, cuda: str) -> str | None:
    """Return the CUDA version of the compiler that a package runs, if it runs one."""
    if facts.compiles_at_run_time:
        return cuda
    if facts.needs_ptxas:
        return catalogue.family(cuda).ptxas_version or cuda
    return None


def _minimum_driver(machine: Machine, cuda: str, *, full: bool) -> str:
    return minimum_driver(cuda, windows=machine.windows or machine.wsl, full=full)
