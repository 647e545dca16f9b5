"""The facts of a package that is no framework, from what is known before it is downloaded."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ..catalogue import cuda, packages
from ..catalogue.gpu_packages import ReleaseRow, gpu_package
from ..catalogue.library_code import exempt
from ..catalogue.measured import measurement
from ..catalogue.ranges import ANY, series
from ..catalogue.scanned_code import ScannedCode
from ..conda_api.dependencies import CondaPackage, needs
from ..model import Capability, GpuFacts, Libraries, Package

_PLATFORM_TAGS = {"win": "win-64", "aarch64": "linux-aarch64"}


def uses_cuda(package: CondaPackage) -> bool:
    """Say whether a conda package is a GPU build."""
    # A CPU build may depend on cuda-version too, so that it is left alone beside GPU builds.
    return needs(package, *cuda.CUDA_PACKAGES, "__cuda") is not None and "cpu" not in (package.build or "")


def declared_needs(package: CondaPackage) -> Libraries:
    """Return the ranges of CUDA and cuDNN that a conda GPU build depends on."""
    return Libraries(needs(package, *cuda.CUDA_PACKAGES) or ANY, needs(package, *cuda.CUDNN_PACKAGES))


def facts_of(package: Package) -> GpuFacts | None:
    """Return what a package's metadata says, with the GPU code of that very file if the catalogue has measured it."""
    if package.manager == "pip" and (of_row := row_facts(package)):
        return of_row
    facts = GpuFacts(f"{package.name} {package.version}", "metadata", provides=provided_by(package))
    of_runtime = is_runtime(package)
    if package.manager == "conda" and uses_cuda(package) and not of_runtime:
        facts = replace(facts, needs=declared_needs(package))
    measured = measurement(package.filename)
    # A mirror or a vendor's index may serve another build under the same file name.
    if measured and measured.sha256 == package.sha256:
        code = tuple(ScannedCode(each) for each in measured.libraries if each.fatbins and not exempt(each))
        return replace(facts, evidence="binary", code=code, ptx_is_optional=of_runtime)
    if any(facts.needs) or any(facts.provides):
        return facts
    return None


def row_facts(wheel: Package, cards: Sequence[Capability] = (), *, requested: bool = False) -> GpuFacts | None:
    """Return what the catalogue's rows say of a wheel. One with a label such as +cu126 is another build."""
    known, row = gpu_package(wheel.name), _row(wheel)
    if known is None or row is None or (known.only_if_requested and not requested):
        return None
    return known.facts(wheel.name, wheel.version, row, cards)


def _row(wheel: Package) -> ReleaseRow | None:
    known = gpu_package(wheel.name)
    if known is None or wheel.manager != "pip" or "+" in wheel.version:
        return None
    tag = wheel.filename.rpartition("-")[2]
    platform = next((platform for word, platform in _PLATFORM_TAGS.items() if word in tag), "linux-64")
    return known.release(wheel.version, platform)


def with_cublas_supplied(held: Sequence[Package]) -> tuple[Package, ...]:
    """Mark each wheel that loads only cuBLAS, where that cuBLAS is there as a wheel. The rest of CUDA may differ."""
    names = {package.name for package in held}

    def marked(package: Package) -> Package:
        row = _row(package)
        if package.facts and row and row.cublas_wheel:
            return replace(package, facts=replace(package.facts, own_runtime=row.cublas_wheel in names))
        return package

    return tuple(map(marked, held))


def with_row(package: Package, read: GpuFacts | None) -> GpuFacts | None:
    """Add to what a wheel's binaries show what only its row can know."""
    row, known = row_facts(package), gpu_package(package.name)
    if row is None or known is None:
        if read is None and is_gpu_project(package):
            return GpuFacts(f"{package.name} {package.version}", "binary", cpu_build=True)
        return read
    if known.optional_libraries or (read is None and not row.code):
        return row
    if read is None:
        return replace(row, evidence="binary", code=(), cpu_build=True, needs=Libraries(), static_cuda=None)
    needs = Libraries(read.needs.cuda or row.needs.cuda, read.needs.cudnn or row.needs.cudnn)
    return replace(
        read,
        needs=needs,
        built_for=row.built_for or read.built_for,
        defect=row.defect,
        modules=row.modules or read.modules,
    )


def with_metadata(package: Package, read: GpuFacts | None) -> GpuFacts | None:
    """Add the GPU code in a conda package to what it declares. conda's solver has already met the rest."""
    declared = facts_of(package)
    if read is None or not read.code:
        return declared
    if declared:
        return replace(declared, evidence="binary", code=read.code)
    return GpuFacts(read.title, "binary", read.code, needs=read.needs, static_cuda=read.static_cuda)


def is_gpu_project(package: Package) -> bool:
    known = gpu_package(package.name)
    return known is not None and not known.only_if_requested and any(row.code for row in known.releases)


def is_nvidias(package: Package) -> bool:
    """Say whether a package is a part of NVIDIA's toolkit, which the catalogue's rows for CUDA describe."""
    return is_runtime(package) or bool(re.match(packages.TOOLKIT_NAMES[package.manager], package.name))


def provided_by(package: Package) -> Libraries:
    """Return the version of CUDA or of cuDNN that a package stands for."""
    if package.name in cuda_carriers():
        return Libraries(cuda=series(package.version))
    if package.name in cudnn_carriers():
        return Libraries(cudnn=package.version)
    return Libraries()


def cuda_carriers() -> list[str]:
    """Return the packages whose version is that of the CUDA runtime, the most telling first."""
    # cuda-version is left out, since it holds no library.
    wheels = [family.wheel_anchor for family in cuda.families() if family.wheel_anchor]
    return ["cudatoolkit", "pytorch-cuda", *wheels, "cuda-cudart", "cuda-nvrtc"]


def cudnn_carriers() -> list[str]:
    return [*cuda.CUDNN_PACKAGES, *(family.wheel_cudnn for family in cuda.families() if family.wheel_cudnn)]


def is_runtime(package: Package) -> bool:
    """Say whether a package is one of NVIDIA's libraries that make up a CUDA runtime."""
    for family in cuda.families():
        if package.manager == "pip":
            names = (family.wheel_anchor, family.wheel_cudnn, family.wheel_nccl, *family.wheels)
        else:
            names = (*cuda.CUDA_PACKAGES, *cuda.CUDNN_PACKAGES, family.nccl, *family.packages)
        if package.name in names:
            return True
    return False
