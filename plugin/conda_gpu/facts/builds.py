"""Recognise which build of a framework some packages are."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..catalogue import cuda
from ..catalogue.frameworks import Build, Framework, frameworks
from ..catalogue.ranges import series
from ..catalogue.variants import inferred_wheel
from ..conda_api.dependencies import CondaPackage, needs
from ..model import Package


def builds_in(packages: Sequence[Package], platform: str) -> list[Build]:
    """Return one build for each framework that the packages hold a known release of."""
    return [found[1] for each in frameworks().values() if (found := find_build(each, packages, platform))]


def find_build(framework: Framework, packages: Sequence[Package], platform: str) -> tuple[Package, Build] | None:
    """Return the build of a framework among some packages, with the package that stands for it."""
    # pip's copy lies on top of conda's. Of several wheels, a GPU one counts, since they share their files.
    wheels = {package.name: package for package in packages if package.manager == "pip"}
    found = []
    for package in wheels.values():
        if package.name in framework.all_names and (build := _wheel_build(framework, package, wheels, platform)):
            found.append((package, build))
    if found:
        return min(found, key=lambda pair: pair[1].code is None)

    from_conda = {package.name: package for package in packages if package.manager == "conda"}
    core = from_conda.get(framework.conda_core) or from_conda.get(framework.conda_package)
    if core is None:
        return None
    toolkit = next((series(from_conda[name].version) for name in cuda.CUDA_PACKAGES if name in from_conda), None)
    build = conda_build(framework, core, toolkit)
    return (core, build) if build else None


def conda_build(framework: Framework, core: CondaPackage, toolkit_beside: str | None = None) -> Build | None:
    """Describe the conda package that holds a framework's binaries. Return None for a release that is not known.

    `toolkit_beside` is the CUDA version of the same environment. It counts only where no dependencies are stated.
    """
    release = framework.release(core.version)
    if release is None:
        return None
    toolkit = needs(core, *cuda.CUDA_PACKAGES) or _undeclared_cuda(framework, core, toolkit_beside)
    return framework.conda_build(release, core.version, core.build or "", toolkit, needs(core, *cuda.CUDNN_PACKAGES))


def _undeclared_cuda(framework: Framework, core: CondaPackage, toolkit_beside: str | None) -> str | None:
    """Infer a build's range of CUDA. An explicit list has only the build string and the toolkit to go by."""
    string = core.build or ""
    if toolkit_beside and not core.depends and (framework.gpu_only or "gpu" in string):
        return f"{toolkit_beside}.*"
    stated = re.search(r"cuda(\d\d?)\.?(\d)(?!\d)", string)
    return f">={stated[1]}.{stated[2]},{stated[1]}.*" if stated else None


def _wheel_build(framework: Framework, package: Package, wheels: Mapping[str, Package], platform: str) -> Build | None:
    version, _, label = package.version.partition("+")
    release = framework.release(version)
    if release is None:
        return None
    cpu = framework.cpu_build(release, version, "pip")
    has_cpu_name = package.name in (cpu.distribution, *framework.cpu_names)
    for build in framework.wheels(release, version, platform):
        named = package.name == build.distribution or not (build.selects or has_cpu_name)
        complete = all(requirement.partition("==")[0] in wheels for requirement in build.requires)
        if named and complete and (build.local or "") == label:
            return build
    return inferred_wheel(framework, release, version, platform, label) or cpu
