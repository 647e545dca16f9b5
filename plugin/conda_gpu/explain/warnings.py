"""What to warn of in a plan that can be installed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .. import fit
from ..catalogue import packages
from ..catalogue.cuda import runtime_of
from ..catalogue.drivers import is_jetson
from ..catalogue.frameworks import Build, framework_of, rows_for
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.ranges import contains
from ..conflicts import NoCode
from ..errors import Cause
from ..model import Lock, Machine, Package
from ..solver.implied import unfitted_frameworks
from ..solver.problem import Outcome, Problem, Solution
from ..solver.pythons import Drawback, FeatureLost, Pythons
from .conflicts import sentence


def of_solution(outcome: Outcome, solution: Solution) -> Iterator[str]:
    problem = outcome.problem
    yield from _of_machines(problem.machines)
    if solution.runtime:
        for build in solution.builds:
            yield from _of_build(problem, solution, build)
        yield from _of_other_packages(problem, solution)
        yield from of_kernel_compilers(solution.packages, problem.machines)
    for drawback in Pythons(problem).drawbacks(solution.builds, solution.python):
        yield f"This environment has Python {solution.python}, and {drawback_clause(drawback)}."
    if problem.request.source.nvcc and problem.windows:
        yield "nvcc needs Microsoft's C++ Build Tools, which conda cannot install."
    installed = packages.by_project(solution.packages)
    for item in problem.request.of("companion"):
        if item.key not in installed:
            yield f"{item.text} is not installed, since this release of the framework brings its own."
    for conflict in outcome.conflicts:
        if conflict.cause is Cause.DOWNLOAD_FAILED:
            yield f"Only conda's builds were considered. {sentence(conflict)}"


def of_lock(lock: Lock) -> Iterator[str]:
    """Say what a lock does beyond installing its files."""
    if lock.deferred:
        yield (
            "pip installs these last, and runs their build code. They and their dependencies are not locked, "
            f"so they are not reproducible: {', '.join(map(str, lock.deferred))}."
        )
    if lock.variables:
        yield f"Activating the environment sets {', '.join(variable.name for variable in lock.variables)}."
    for variable in lock.variables:
        if variable.name.upper() != "CUDA_VISIBLE_DEVICES" or variable.value is None or not runtime_of(lock)[0]:
            continue
        if not re.match(r"\d|GPU-|MIG-", variable.value):
            yield f"{variable.name}={variable.value} hides every card, so once activated it cannot use the GPU."


def of_ptx(build: Build, machines: Sequence[Machine]) -> Iterator[str]:
    """Warn of each card for which a build has no machine code."""
    for machine in machines:
        for gpu in machine.gpus:
            if build.code and build.code.support(gpu.capability) == "jit":
                yield (
                    f"{build} has no machine code for {gpu.label}, only PTX, which the driver compiles at first use. "
                    "That can take 30 minutes or more. The result is cached, so it happens once."
                )
                yield from build.framework.hints(machine, "jit")


def of_kernel_compilers(planned: Sequence[Package], machines: Sequence[Machine]) -> Iterator[str]:
    """Warn of each package that depends on a compiler, such as Triton, which does not know one of the cards.

    That is no reason to refuse, because many of them use it only for a faster path.
    """
    for compiler in planned:
        known = gpu_package(compiler.name)
        row = known.release(compiler.version, machines[0].platform) if known and known.only_if_requested else None
        if not (known and row):
            continue
        conflict = fit.conflict_on_any_runtime(known.facts(compiler.name, compiler.version, row, ()), machines)
        users = [each.name for each in planned if compiler.name in each.dependencies and not framework_of(each.name)]
        if conflict and isinstance(conflict.detail, NoCode):
            for user in users:
                yield (
                    f"{user} depends on {compiler.name}, which cannot compile for {conflict.detail.gpu.label}. "
                    "The kernels that it compiles that way will not run."
                )


def unsupported(problem: str) -> str:
    return f"Unsupported, and planned for --allow-unsupported. {problem}"


def drawback_clause(drawback: Drawback) -> str:
    if isinstance(drawback, FeatureLost):
        return f"{drawback.feature} of {drawback.build} needs Python {drawback.newest_python} or older"
    return f"{drawback.package} cannot start Python {drawback.python}, since the channels have no libpython for it"


def _of_machines(machines: Sequence[Machine]) -> Iterator[str]:
    for machine in machines:
        yield from machine.notes
        if any(is_jetson(gpu.capability) for gpu in machine.gpus):
            yield "These are builds for Arm servers. On a Jetson they are unverified, and JetPack's own may be needed."


def _of_build(problem: Problem, solution: Solution, build: Build) -> Iterator[str]:
    yield from of_ptx(build, problem.machines)
    installed = {package.name for package in solution.packages}
    cards = [str(gpu.capability) for machine in problem.machines for gpu in machine.gpus]
    for row in rows_for(build.framework.feature_needs, build.version):
        could_run = row.platform == problem.platform and any(contains(row.cards, card) for card in cards)
        if could_run and installed.isdisjoint(row.packages):
            yield f"On the GPU, {row.feature} needs {row.packages[0]}, which this build of {build} does not bring."
    if not build.verified:
        yield f"This build of {build} is not in the catalogue, so its GPU code is unverified until it is installed."


def _of_other_packages(problem: Problem, solution: Solution) -> Iterator[str]:
    for framework in sorted(unfitted_frameworks(problem, solution), key=lambda each: each.name):
        yield f"{framework.title} is only a dependency, not fitted to the card. Name {framework.name} to fit it."
    for package in solution.packages:
        facts = package.facts
        if not facts:
            continue
        known = gpu_package(package.name)
        if facts.cpu_build and known:
            warning = f"{facts.title} has no GPU code of its own, so its own work runs on the CPU."
            yield f"{warning} {known.cpu_advice}" if known.cpu_advice else warning
        elif facts.modules and fit.kernels(facts, problem.machines) == "jit":
            yield f"{facts.title} has only PTX for a card, which the driver compiles at first use. That start is slow."
