"""Choose the compilers for a lock's sources, and for its packages that compile as they run."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from conda.models.match_spec import MatchSpec

from ..catalogue import cuda as toolkits
from ..catalogue import source_packages
from ..catalogue.ranges import order, series
from ..conda_api.dependencies import ruled_out_by
from ..conda_api.records import as_record, to_package
from ..conda_api.solver import Unsolvable
from ..errors import Alternative, Cause, Refusal
from ..model import Capability, Lock, Machine, Package
from ..sources import CondaChannels

NVCC = "cuda-nvcc"


def cards_of(machines: Iterable[Machine]) -> list[Capability]:
    return sorted({gpu.capability for machine in machines for gpu in machine.gpus})


def uses_nvcc(package: Package, lock: Lock) -> bool:
    """Say whether a source is built with CUDA. In an environment with no CUDA, it is built for the CPU."""
    return bool(package.recipe and package.recipe.compiles == "cuda" and toolkits.runtime_of(lock)[0])


def sees_nvcc(package: Package, lock: Lock) -> bool:
    """Say whether a build is given nvcc and the cards. Under --nvcc, that is so whatever its files suggest."""
    return uses_nvcc(package, lock) or lock.request.nvcc


def needs_system_nvcc(package: Package, lock: Lock) -> bool:
    return uses_nvcc(package, lock) and all(each.name != NVCC for each in lock.toolchain)


def compiles(package: Package) -> bool:
    return bool(package.recipe and package.recipe.compiles != "nothing")


def nvcc_versions(channels: CondaChannels) -> list[str]:
    """Return the CUDA versions that the channels have nvcc for, newest first."""
    return sorted({series(record.version) for record in channels.matching(NVCC)}, key=order, reverse=True)


def nearest_nvcc(available: Iterable[str], cuda: str, cards: Sequence[Capability]) -> str | None:
    """Choose the nvcc for a runtime. It must be of the same major version, and know the cards.

    An older one comes before a newer one, whose code may call functions that the runtime lacks.
    """
    usable = [
        each
        for each in available
        if each.partition(".")[0] == cuda.partition(".")[0]
        and all(order(each) >= order(toolkits.first_ptxas(card)) for card in cards)
    ]
    older = [each for each in usable if order(each) <= order(series(cuda))]
    return max(older, key=order) if older else min(usable, key=order, default=None)


def system_nvcc(cuda: str, cards: Sequence[Capability]) -> Path | None:
    """Find an nvcc on this computer that suits a runtime."""
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [*(str(Path(home, "bin")) for home in homes if home), *os.get_exec_path()]
    folders += [str(folder / "bin") for folder in sorted(Path("/usr/local").glob("cuda*"))]
    found: dict[str, Path] = {}
    for program in dict.fromkeys(filter(None, (shutil.which("nvcc", path=folder) for folder in folders))):
        with suppress(OSError, subprocess.TimeoutExpired):
            said = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
            if release := re.search(rb"release (\d+\.\d+)", said.stdout):
                found.setdefault(release[1].decode(), Path(program).resolve())
    return found.get(nearest_nvcc(found, cuda, cards) or "")


def cuda_specs(
    channels: CondaChannels, nvcc: str | None, cuda: str, libraries: Iterable[str], *, windows: bool
) -> list[str]:
    """Return the specs of nvcc, a host compiler and some libraries' headers. `nvcc` is None for the system's."""
    specs = []
    if not windows:
        gcc = source_packages.newest_gcc(nvcc or cuda)
        specs.append(f"gxx <={gcc}.99" if gcc else "gxx")
    if nvcc is None:  # The system's nvcc may also go with the system's gcc.
        return list(filter(channels.matching, specs))
    specs.append(f"{NVCC} {nvcc}.*")
    if toolkits.family(nvcc).compiler:
        # A source may name a library that it does not use, so one that the channels lack is no reason to refuse.
        limits = {"cuda-version": f"{nvcc}.*"}
        fitting = (name for name in libraries for each in channels.matching(name) if not ruled_out_by(each, limits))
        return [*specs, *dict.fromkeys(fitting)]
    # The packages of an older toolkit do not depend on each other, so each needs its version.
    of_toolkit = [f"{name} {nvcc}.*" for name in ("cuda-cudart-dev", "cuda-cccl", "cuda-libraries-dev")]
    return [*specs, *filter(channels.matching, of_toolkit)]


def solve(lock: Lock, channels: CondaChannels, nvcc: str | None, earlier: Sequence[Package]) -> tuple[Package, ...]:
    """Return the conda packages that compile a lock's sources. The `earlier` ones are kept if they still serve."""
    specs = list(map(MatchSpec, _specs(lock, channels, nvcc)))
    records = list(map(as_record, earlier))
    if specs and all(any(map(spec.match, records)) for spec in specs):
        return tuple(earlier)
    try:
        return tuple(map(to_package, channels.solve(specs, [], [], explain=True))) if specs else ()
    except Unsolvable as error:
        names = ", ".join(package.name for package in lock.sources if compiles(package))
        message = f"The channels lack the compilers for {names}.\n{error}"
        raise Refusal(Cause.MISSING_COMPILER, message, [Alternative("Add -c conda-forge.")]) from None


def _specs(lock: Lock, channels: CondaChannels, nvcc: str | None) -> list[str]:
    windows = lock.platform.startswith("win-")
    recipes = [package.recipe for package in lock.sources if package.recipe and compiles(package)]
    if not recipes:
        return []
    tools = {name for recipe in recipes for name in recipe.tools}
    # Channels other than conda-forge may lack these, and the system's then serve.
    specs = list(filter(channels.matching, ["ninja", *(tools & {"cmake"}), *([] if windows else ["make"])]))
    cuda = toolkits.runtime_of(lock)[0]
    if cuda and any(uses_nvcc(package, lock) for package in lock.sources):
        headers = {name for recipe in recipes for name in source_packages.framework_building(recipe.framework).headers}
        specs += cuda_specs(channels, nvcc, cuda, sorted(headers | tools - {"cmake"}), windows=windows)
    elif not windows and channels.matching("gxx"):
        specs.append("gxx")
    if any(spec.startswith("gxx") for spec in specs):
        specs += filter(channels.matching, _system_headers(lock))
    return specs


def _system_headers(lock: Lock) -> list[str]:
    """Return the specs of the system's headers. Code compiled against a newer glibc would not load."""
    glibc = min((machine.glibc for machine in lock.machines if machine.glibc), key=order, default=None)
    specs = [f"sysroot_{lock.platform} <={glibc}"] if glibc else []
    if order(lock.python) < order("3.9"):
        specs.append("libxcrypt")  # These Pythons' headers include crypt.h, which conda's glibc no longer has.
    return specs
