"""Find what a plain conda solve is about to install that cannot use the GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from conda.models.records import PackageRecord

from .. import fit
from ..catalogue import cuda
from ..catalogue.frameworks import Build, frameworks
from ..catalogue.ranges import series
from ..explain.conflicts import clause
from ..facts import survey
from ..facts.builds import conda_build
from ..model import Libraries, Machine


def problems(machine: Machine, link: Sequence[PackageRecord]) -> Iterator[tuple[str, str]]:
    """Yield each problem as a clause, with the spec of the framework to ask conda-gpu for."""
    arriving = {record.name: record for record in link}
    toolkit = next((series(arriving[name].version) for name in cuda.CUDA_PACKAGES if name in arriving), None)
    cudnn = next((arriving[name].version for name in cuda.CUDNN_PACKAGES if name in arriving), None)
    runtime = Libraries(toolkit, cudnn)
    for framework in frameworks().values():
        core = arriving.get(framework.conda_core) or arriving.get(framework.conda_package)
        build = conda_build(framework, core) if core else None
        if build and machine.gpus and (problem := _problem_of(build, runtime, machine)):
            yield problem, framework.name
    # cuda-version alone is no runtime: it comes along with many CPU builds.
    if toolkit and set(arriving) & {"cudatoolkit", "cuda-cudart", *cuda.CUDNN_PACKAGES}:
        if not machine.gpus:
            yield f"CUDA {toolkit} is being installed, and this machine has no NVIDIA card in sight", ""
        elif conflict := fit.conflict([], runtime, [machine]):
            yield clause(conflict), ""


def _problem_of(build: Build, runtime: Libraries, machine: Machine) -> str | None:
    if build.facts.cpu_build:
        if survey.newest(build.framework, machine).conflict:
            return None  # No GPU build would run here either.
        return f"this is a CPU build of {build}, and will not use {machine.gpus[0].label}"
    if runtime.cuda and (runtime.cudnn or not build.cudnn):
        conflict = fit.conflict([build.facts], runtime, [machine])
    else:
        conflict = fit.conflict_on_any_runtime(build.facts, [machine])
    return clause(conflict) if conflict else None
