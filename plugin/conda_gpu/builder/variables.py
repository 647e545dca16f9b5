"""Work out the environment variables of a build: its compilers, its architectures and its number of jobs."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..catalogue.code import Code
from ..catalogue.source_packages import SourcePackage, source_package
from ..conda_api.compilers import Compilers
from ..model import Capability, Lock, Package
from .toolchain import cards_of, compiles, sees_nvcc

#: Any build's result may depend on these.
_FLAGS = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS"),
    *("CUDAHOSTCXX", "CUDAFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
)
#: These do not change the result, even where a build reads them.
_IRRELEVANT = re.compile(r"MAX_JOBS|NVCC_THREADS|(CUDA|ROCM)_(HOME|PATH|ROOT)|CONDA_.*|\w*PATH|HOME|USER|PWD|TMPDIR")
_DEFAULT_ROW = SourcePackage(evidence="")


def switches(package: Package, lock: Lock) -> dict[str, str]:
    """Return the variables that decide what a build gives. The user's own values win."""
    assert package.recipe
    ours = _for_cuda(package, lock) if sees_nvcc(package, lock) else {}
    # flash-attn and the many projects that copied its setup.py first try to download a wheel, unless this is set.
    ours |= {name: "TRUE" for name in package.recipe.switches if name.endswith("_FORCE_BUILD")}
    names = {*ours, *package.recipe.switches, *(_FLAGS if compiles(package) else ())}
    users = users_variables(lock)
    chosen = ours | {name: users[name] for name in names if users.get(name) and not _IRRELEVANT.fullmatch(name)}
    for name in ("CMAKE_ARGS", "NVCC_APPEND_FLAGS"):
        if name in ours and users.get(name):
            chosen[name] = f"{ours[name]} {users[name]}"  # Of two values for one option, the last counts.
    return chosen


def users_variables(lock: Lock) -> dict[str, str]:
    """Return the project's variables and the shell's, except what the active conda environment's compilers set."""
    active = os.environ.get("CONDA_PREFIX")
    shell = {k: v for k, v in os.environ.items() if not (active and k in _FLAGS and _is_condas(v, active))}
    return {variable.name: variable.value for variable in lock.variables if variable.value is not None} | shell


def for_build(package: Package, lock: Lock, inherited: Mapping[str, str], compilers: Compilers) -> dict[str, str]:
    """Return all of a build's variables. `inherited` are those of the activated environment that it runs in."""
    users = users_variables(lock)
    unwanted = {"PYTHONPATH", "PYTHONHOME", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDACXX"}
    if compilers.host:
        unwanted |= set(_FLAGS)
    variables = {name: value for name, value in (users | dict(inherited)).items() if name not in unwanted}
    variables |= {name: str(path) for name, path in (compilers.host | compilers.cuda).items()}
    if compilers.cuda:
        variables |= dict.fromkeys(("CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT"), variables["CUDA_HOME"])
    for name, folders in compilers.paths.items():
        variables[name] = os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))
    row = source_package(package.name, package.version) or _DEFAULT_ROW
    jobs = users.get("MAX_JOBS") or str(job_count(row.gib_per_job, _free_gib(), _cores()))
    variables = {"CMAKE_BUILD_PARALLEL_LEVEL": jobs} | variables | switches(package, lock)
    variables |= {name: users[name] for name in ("NVCC_THREADS",) if users.get(name)}
    return variables | {"MAX_JOBS": jobs, "PYTHONNOUSERSITE": "1", "PYTHONUNBUFFERED": "1"}


def architectures(package: Package, cards: Sequence[Capability]) -> list[Capability]:
    """Return what to build for. A package with a fixed list gets the entry whose code each card runs."""
    row = source_package(package.name, package.version)
    if not (row and row.architectures):
        return list(cards)
    offered = Code.parse(row.architectures).sass
    served = (
        max((each for each in offered if each.major == card.major and each <= card), default=card) for card in cards
    )
    return sorted(set(served))


def job_count(gib_per_job: int, free_gib: float | None, cores: int) -> int:
    """Return how many compilers may run at once. Where the free memory is unknown, that is at most 4."""
    by_memory = 4 if free_gib is None else int(free_gib // gib_per_job)
    return max(1, min(cores, by_memory))


def _for_cuda(package: Package, lock: Lock) -> dict[str, str]:
    # There is no PTX, which only a driver as new as nvcc could compile.
    cards = architectures(package, cards_of(lock.machines))
    numbers = [f"{card.major}{card.minor}" for card in cards]
    lists = {"numbers": ";".join(numbers), "cmake": ";".join(f"{number}-real" for number in numbers)}
    row = source_package(package.name, package.version) or _DEFAULT_ROW
    usual = {"TORCH_CUDA_ARCH_LIST": ";".join(map(str, cards)), "CUDAARCHS": lists["cmake"], "FORCE_CUDA": "1"}
    # Much older code counts on <cstdint> without including it. Up to gcc 12, other standard headers brought it in.
    usual["NVCC_APPEND_FLAGS"] = "--pre-include cstdint"
    return usual | {name: value.format(**lists) for name, value in row.variables.items()}


def _is_condas(value: str, prefix: str) -> bool:
    return prefix in value or "-conda-linux-gnu-" in value


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _free_gib() -> float | None:
    """Return the memory that is free, within the limits of this container or cluster job."""
    amounts = []
    with suppress(OSError, ValueError, IndexError):
        amounts.append(int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10)
        group = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
        limits = (folder / "memory.max" for folder in (group, *group.parents))
        texts = [path.read_text().strip() for path in limits if path.is_file()]
        amounts += [int(text) for text in texts if text.isdigit()]
    return min(amounts) / 2**30 if amounts else None
