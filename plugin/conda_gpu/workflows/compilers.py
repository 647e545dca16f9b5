"""Decide which compilers stay in an environment, and refuse where no nvcc can be had."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from conda.models.match_spec import MatchSpec

from .. import fit
from ..builder import limits, toolchain
from ..catalogue import cuda as toolkits
from ..catalogue import source_packages
from ..catalogue.drivers import driver_runs, minimum_driver
from ..catalogue.frameworks import frameworks
from ..catalogue.packages import project_name
from ..catalogue.ranges import from_pep440, intersect, order
from ..conda_api.records import as_record
from ..errors import Alternative, Cause, Refusal
from ..model import Libraries, Lock, Machine, Package
from ..sources import CondaChannels
from ..wheels.lenient import parse_specifiers

#: The oldest CUDA that conda-forge has nvcc for.
_FIRST_WITH_NVCC = "12.0"
WITH_NVCC = "cuda-version>=12"


@dataclass
class RunTimeNeeds:
    #: The conda packages that the environment must hold.
    specs: list[str] = field(default_factory=list)
    #: The requested packages that need an nvcc which cannot be had.
    without_nvcc: list[Package] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def at_run_time(lock: Lock, channels: CondaChannels, requested: Collection[str]) -> RunTimeNeeds:
    """Return what a lock's packages need in order to compile as they run, or to load what was compiled."""
    needs = RunTimeNeeds()
    windows = lock.platform.startswith("win-")
    wanted = ["libstdcxx"] if any(map(toolchain.compiles, lock.sources)) and not windows else []
    cuda = toolkits.runtime_of(lock)[0]
    if cuda:
        _add_nvcc(needs, lock, cuda, channels, requested)
        if not windows and any(
            _needs_own_cc(each, lock, requested) for each in limits.compiling_as_they_run(lock, "cc")
        ):
            wanted.append("gcc")
    needs.specs += filter(channels.matching, wanted)
    return needs


def all_present(specs: Sequence[str], lock: Lock) -> bool:
    records = [as_record(package) for package in lock.managed_by("conda")]
    return all(any(map(MatchSpec(spec).match, records)) for spec in specs)


def check_driver(machines: Sequence[Machine], channels: CondaChannels, needed_by: str) -> None:
    """Refuse where the driver runs no CUDA that there is an nvcc for."""
    available = toolchain.nvcc_versions(channels)
    cards = toolchain.cards_of(machines)
    if not all(toolkits.toolkit_code(_FIRST_WITH_NVCC).support(card) != "none" for card in cards):
        return  # A newer driver would not help.
    for machine in machines:
        if machine.driver and available and not any(driver_runs(machine, each, full=False) for each in available):
            needed = minimum_driver(available[-1], windows=machine.windows or machine.wsl, full=False)
            message = (
                f"{needed_by} needs nvcc, and the oldest in the channels is for CUDA {available[-1]}. "
                f"That needs driver {needed}, and this machine has {machine.driver.version or 'an older one'}."
            )
            ways = [Alternative(f"Update the driver to {needed} or newer."), _old_channel("11")]
            raise Refusal(Cause.DRIVER_TOO_OLD, message, ways)


def no_nvcc(lock: Lock, package: Package, nearest: Sequence[Alternative]) -> Refusal:
    cuda = toolkits.runtime_of(lock)[0]
    assert cuda
    message = (
        f"{package.name} needs the nvcc of CUDA {cuda}, since the plan has {stack_title(lock)}. "
        "Neither the channels nor this computer have one that knows the card."
    )
    channel = _old_channel(cuda) if order(cuda) < order(_FIRST_WITH_NVCC) else Alternative("Add -c conda-forge.")
    return Refusal(Cause.MISSING_COMPILER, message, [*nearest, channel])


def stack_title(lock: Lock) -> str:
    """Name a lock's frameworks, or else its CUDA."""
    titles = [f"{frameworks()[stack.name].title} {stack.version}" for stack in lock.stacks]
    cuda = toolkits.runtime_of(lock)[0]
    return " with ".join(titles) or (f"CUDA {cuda}" if cuda else f"Python {lock.python}")


def some_cuda_fits(cuda: str, asked: str, machines: Sequence[Machine]) -> bool:
    """Say whether the machines can run some CUDA that is inside both ranges."""
    return any(not fit.conflict([], Libraries(each), machines) for each in toolkits.toolkits(intersect(cuda, asked)))


def python_range(requires_python: str) -> str:
    return from_pep440(parse_specifiers(requires_python))


def _add_nvcc(needs: RunTimeNeeds, lock: Lock, cuda: str, channels: CondaChannels, requested: Collection[str]) -> None:
    users = limits.compiling_as_they_run(lock, "nvcc")
    if not users:
        return
    cards = toolchain.cards_of(lock.machines)
    names = ", ".join(each.name for each in users)
    nvcc = toolchain.nearest_nvcc(toolchain.nvcc_versions(channels), cuda, cards)
    if nvcc:
        headers = [name for stack in lock.stacks for name in source_packages.framework_building(stack.name).headers]
        needs.specs += toolchain.cuda_specs(channels, nvcc, cuda, headers, windows=lock.platform.startswith("win-"))
    elif system := toolchain.system_nvcc(cuda, cards):
        needs.warnings.append(
            f"To run {names}, set CUDA_HOME={system.parents[1]}. The channels have no nvcc for CUDA {cuda}."
        )
    else:
        needs.without_nvcc = [each for each in users if project_name(each.name, each.manager) in requested]
        needs.warnings.append(f"{names} cannot compile GPU code, since there is no nvcc for CUDA {cuda}.")


def _needs_own_cc(package: Package, lock: Lock, requested: Collection[str]) -> bool:
    """Say whether a package gets conda's C compiler.

    One that only a framework's optional feature uses gets it only on a computer that is known to have no other.
    """
    if project_name(package.name, package.manager) in requested or not limits.only_frameworks_need(
        package, lock.packages
    ):
        return True
    return all(machine.local for machine in lock.machines) and not any(map(shutil.which, ("gcc", "clang")))


def _old_channel(cuda: str) -> Alternative:
    channel = source_packages.channel_with_old_nvcc()
    return Alternative(f"Add -c {channel}, which has nvcc from CUDA 11.3 on, or put the nvcc of CUDA {cuda} on PATH.")
