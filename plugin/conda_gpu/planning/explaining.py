"""The reason for each choice in a plan, and what to warn of."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..catalogue import cuda as catalogue
from ..catalogue import packages, rules
from ..catalogue.drivers import driver_runs
from ..catalogue.frameworks import Build
from ..catalogue.ranges import order, overlap, series
from ..errors import Cause
from .choosing import Outcome
from .recipe import Recipe
from .runtime import Runtime
from .search import Search, closest


@dataclass(frozen=True)
class Reason:
    name: str
    version: str
    why: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}: {self.why}"


def reasons(search: Search, recipe: Recipe, outcome: Outcome) -> Iterator[Reason]:
    build, runtime = recipe.build, recipe.runtime
    chosen = {packages.wheel_name(package.name): package for package in outcome.packages}
    yield Reason(build.framework.name, build.version, "; ".join(_why_build(search, build, outcome)))
    if runtime:
        source = "conda's packages" if runtime.manager == "conda" else "NVIDIA's wheels"
        yield Reason("CUDA", runtime.cuda, f"{source}; {_why_cuda(search, build, runtime)}")
        yield Reason("cuDNN", runtime.cudnn, _why_cudnn(search, build, runtime))
        family = catalogue.family(runtime.cuda)
        if build.needs_ptxas:
            why = "with libdevice, for the kernels that XLA compiles while training"
            yield Reason("ptxas", family.ptxas_version or runtime.cuda, why)
        for name, why in catalogue.cudnn_needs(runtime.cudnn, search.platform).items():
            yield Reason(name, chosen[name].version, why)
    if companion := chosen.get(build.framework.data["companion"]):
        yield Reason(companion.name, companion.version, f"matches {build.framework.title} {build.release.series}")
    why = (
        "as requested"
        if search.request.of("python")
        else "as installed"
        if recipe.python == search.present_python
        else "the newest that this build and the other packages have"
    )
    yield Reason("python", chosen["python"].version, why)
    for cap in build.caps:
        if package := chosen.get(cap.requirement.name):
            yield Reason(package.name, package.version, f"held {cap.requirement.specifier}: {cap.why}")


def _why_build(search: Search, build: Build, outcome: Outcome) -> Iterator[str]:
    yield "conda's build" if build.manager == "conda" else "official wheel"
    cards = "this card" if sum(len(machine.gpus) for machine in search.machines) == 1 else "every card"
    if search.request.cpu:
        yield "for the CPU, as requested"
    else:
        kernels = rules.kernels(build, search.machines)
        yield {"native": f"has code for {cards}", "jit": "runs through PTX", "none": "lacks code for a card"}[kernels]
    if search.present(*build.framework.all_names) == (build.manager, build.version):
        yield "as installed"
        return
    following = build.framework.following(build.release)
    if not (following and overlap(search.request.versions("framework"), f"{following.series}.*")):
        return
    # The next release up says best what holds this machine back. One that lacks machine code was never tried.
    tried = [each for each in outcome.rejections if each.build.release == following]
    wheel = build.framework.wheel(following, following.series, search.platform)
    misfit = closest(tried).misfit if tried else search.stop(wheel)
    if misfit is None:
        yield f"{wheel} has only PTX"
        return
    yield misfit.message.splitlines()[0].rstrip(":")
    if misfit.cause is Cause.NO_GPU_BUILD:
        yield from (hint.rstrip(".") for hint in build.framework.hints(search.machines[0], "cause", misfit.cause.value))


def _why_cuda(search: Search, build: Build, runtime: Runtime) -> str:
    def supported(cuda: str) -> bool:
        return all(driver_runs(machine, cuda, full=True) for machine in search.machines)

    allowed = catalogue.toolkits(build.cuda)
    if search.request.of("cuda"):
        return "as requested"
    if (present := search.present(*catalogue.CUDA_PACKAGES)) and series(present[1]) == runtime.cuda:
        return "as installed"
    if not supported(runtime.cuda):
        return "newer than the driver's, which runs every CUDA of its major version"
    if runtime.cuda == allowed[0]:
        return f"the {'only' if len(allowed) == 1 else 'newest'} one that this build can load"
    return "the newest on offer" if supported(allowed[0]) else "the newest on offer that the driver fully supports"


def _why_cudnn(search: Search, build: Build, runtime: Runtime) -> str:
    if search.request.of("cudnn"):
        return "as requested"
    if search.present("cudnn") == ("conda", runtime.cudnn):
        return "as installed"
    for later in catalogue.cudnn_samples(build.cudnn, runtime.cuda):
        if order(later) > order(runtime.cudnn) and rules.misfit(build, runtime.cuda, later, search.machines):
            return f"{series(later)} and later do not support this card"
    return f"the newest on offer for CUDA {runtime.cuda} that this build can load"


def warnings(search: Search, recipe: Recipe, outcome: Outcome) -> Iterator[str]:
    build, framework = recipe.build, recipe.build.framework
    for machine in search.machines:
        yield from machine.notes
        for gpu in machine.gpus if build.code and recipe.runtime else ():
            if build.code and build.code.support(gpu.capability) == "jit":
                yield (
                    f"{build} has only PTX for {rules.card(gpu)}. The driver compiles it at first use, which can take "
                    "30 minutes or more; the environment gets a CUDA cache large enough for that to happen once."
                )
                yield from framework.hints(machine, "kernels", "jit")
    if not build.verified and recipe.runtime:
        yield f"This build of {build} is not in the catalogue, so its GPU code is unverified: the self-test decides."
    for rejection in outcome.rejections:
        if rejection.misfit.cause is Cause.DOWNLOAD_FAILED:
            yield f"Only conda's builds were considered. {rejection.misfit.message}."
    if search.present_python not in (None, recipe.python):
        lost = sorted(set(search.installed.wheels) - {packages.wheel_name(p.name) for p in outcome.packages})
        direct = [name for name in lost if not any(name in w.requires for w in search.installed.wheels.values())]
        if direct := [name for name in direct if name not in framework.all_names and not name.startswith("nvidia-")]:
            yield f"Python changes, so install these again with pip if you need them: {', '.join(direct)}."
    own = next((p.dependencies for p in outcome.packages if p.name in framework.all_names), {})
    for package in outcome.packages if recipe.runtime else ():
        if package.name in packages.UNCATALOGUED and package.name not in own:
            yield f"{package.name} comes in as a dependency and was not fitted to the card: it may not use the GPU."
