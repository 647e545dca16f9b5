"""For environments that conda-gpu did not make: what a plain solve is about to install that cannot use the GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from conda.models.records import PackageRecord

from ..catalogue import cuda, rules, survey
from ..catalogue.frameworks import Framework, frameworks
from ..catalogue.ranges import series
from ..conda_api.dependencies import describe
from ..model import Machine


def problems(machine: Machine, link: Sequence[PackageRecord]) -> Iterator[tuple[str, str]]:
    """Each as a clause, with the spec of the framework to ask conda-gpu for."""
    arriving = {record.name: record for record in link}
    toolkit = next((series(arriving[name].version) for name in cuda.CUDA_PACKAGES if name in arriving), None)
    cudnn = next((arriving[name].version for name in cuda.CUDNN_PACKAGES if name in arriving), None)
    for framework in frameworks().values():
        core = arriving.get(framework.data["conda_core"]) or arriving.get(framework.data["conda_package"])
        if core and (problem := _of_framework(machine, framework, core, toolkit, cudnn)):
            yield problem, framework.name
    # cuda-version alone is no runtime: it comes along with many CPU builds.
    if toolkit and set(arriving) & {"cudatoolkit", "cuda-cudart", *cuda.CUDNN_PACKAGES}:
        if not machine.gpus:
            yield f"CUDA {toolkit} is being installed, and this machine has no NVIDIA card in sight", ""
        elif misfit := rules.first(rules.runtime_misfits(toolkit, cudnn, machine)):
            yield misfit.message, ""


def _of_framework(
    machine: Machine, framework: Framework, core: PackageRecord, toolkit: str | None, cudnn: str | None
) -> str | None:
    release = framework.release(core.version)
    if not (machine.gpus and release):
        return None
    if not (build := describe(framework, release, core)).code:
        if survey.newest(framework, machine).stop:
            return None
        return (
            f"this is a CPU build of {framework.title} {core.version}, and will not use {rules.card(machine.gpus[0])}"
        )
    whole = toolkit and (cudnn or not build.cudnn)
    misfit = rules.misfit(build, toolkit, cudnn, [machine]) if toolkit and whole else rules.best_case(build, [machine])
    return misfit.message if misfit else None
