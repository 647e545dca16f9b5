"""Work out what a lock needs of a container's host and of its base image."""

from __future__ import annotations

import re
from itertools import groupby

from ..catalogue import cuda
from ..catalogue.drivers import version_tuple
from ..facts import locks as facts
from ..model import Capability, Driver, Gpu, Lock, Machine

#: The glibc that conda-forge builds for unless a package says otherwise.
_OLDEST_GLIBC = "2.17"


def cuda_requirement(lock: Lock) -> str | None:
    """Return the value of NVIDIA_REQUIRE_CUDA, or None for a lock that does not use the GPU.

    NVIDIA's runtime tests it for each card. A space means "or", and a comma means "and". `cuda` is the version that the
    driver reports, and `arch` is the compute capability.
    """
    if not cuda.runtime_of(lock)[0]:
        return None
    floors = _floors(lock)
    runs = [(floor, next(cards)) for floor, cards in groupby(sorted(floors), key=floors.__getitem__)]
    clauses = []
    for position, (floor, first) in enumerate(runs):
        if floor:
            terms = [f"cuda>={floor}", f"arch>={first}"]
            if position + 1 < len(runs):
                terms.append(f"arch<{runs[position + 1][1]}")
            clauses.append(",".join(terms))
    return " ".join(clauses) or None


def needed_glibc(lock: Lock) -> str:
    """Return the oldest glibc that all of the packages run on."""
    needed = [_OLDEST_GLIBC]
    for package in lock.packages:
        needed += re.findall(r">=\s*(2\.\d+)", package.dependencies.get("__glibc", ""))
        if package.facts and package.facts.glibc:
            needed.append(package.facts.glibc)
        # A wheel with several tags runs on the oldest of them.
        minors = [int(minor) for minor in re.findall(r"manylinux_2_(\d+)_", package.filename)]
        if minors and not re.search(r"manylinux\d", package.filename):
            needed.append(f"2.{min(minors)}")
    return max(needed, key=version_tuple)


def _floors(lock: Lock) -> dict[Capability, str | None]:
    """Return for each capability the oldest CUDA that a driver may report, or None where no driver will do."""
    own = [(gpu.capability, machine.driver) for machine in lock.machines for gpu in machine.gpus]
    reported = sorted({*cuda.toolkits(), *(driver.cuda for _, driver in own if driver)}, key=version_tuple)

    def floor(capability: Capability) -> str | None:
        for version in reported:
            if not facts.conflict([lock], Machine(lock.platform, Driver(None, version), (Gpu("", capability),))):
                return version
        return None

    floors = {capability: floor(capability) for capability in {*facts.CAPABILITIES, *(each for each, _ in own)}}
    # The lock's own machines may run it even where the rules say no, as after --allow-unsupported.
    for capability, driver in own:
        if driver:
            floors[capability] = min(floors[capability] or driver.cuda, driver.cuda, key=version_tuple)
    return floors
