"""The GPU facts that a source is expected to have once it is built. The built wheel's own then take their place."""

from __future__ import annotations

from dataclasses import replace

from ..catalogue.code import Code
from ..catalogue.ranges import ANY
from ..catalogue.source_packages import UNKNOWN_VERSION, source_package
from ..model import BuiltFor, GpuFacts, Libraries, Lock, Package
from .toolchain import uses_nvcc


def title(package: Package) -> str:
    return package.name if package.version == UNKNOWN_VERSION else f"{package.name} {package.version}"


def facts_of(package: Package, cuda: str = ANY) -> GpuFacts | None:
    """Return a source's expected facts, or None if it compiles no CUDA code. It can be built on the range `cuda`."""
    recipe = package.recipe
    if recipe is None or recipe.compiles != "cuda":
        return None
    facts = GpuFacts(
        title(package),
        "metadata",
        needs=Libraries(ANY if recipe.framework else cuda),
        needs_nccl="nccl" in recipe.tools,
        # It is built against whichever build of the framework is there.
        built_for=BuiltFor(recipe.framework, ANY, links=False) if recipe.framework else None,
        modules=(package.name.replace("-", "_"),) if package.name[0].isalpha() else (),
    )
    row = source_package(package.name, package.version)
    if row and row.architectures:
        return replace(facts, evidence="catalogue", code=(Code.parse(row.architectures),))
    return facts


def before_building(lock: Lock) -> Lock:
    """Give each source its expected facts, unless its wheel comes with the lock. It is built for the cards at hand."""

    def expected(package: Package) -> Package:
        if package.recipe is None or package.recipe.carried:
            return package
        return replace(package, facts=facts_of(package) if uses_nvcc(package, lock) else None)

    return replace(lock, packages=tuple(map(expected, lock.packages)))
