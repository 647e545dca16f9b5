"""CUDA toolkits and cuDNN: their GPU code, their packages and their library files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..model import Capability, Lock
from .code import Code
from .ranges import ANY, contains, from_pep440, intersect, lowest_version, overlap, series
from .tables import table

#: The conda packages whose version is the CUDA version, and those whose version is cuDNN's.
CUDA_PACKAGES = ("cudatoolkit", "cuda-version", "pytorch-cuda")
CUDNN_PACKAGES = ("cudnn", "libcudnn")


@dataclass(frozen=True, eq=False)
class Family:
    """The packages that make up the runtime of a range of CUDA versions."""

    cuda: str
    anchor: str
    packages: Sequence[str] = ()
    ptxas: str | None = None
    headers: str | None = None
    #: For work across several cards, which only Linux has.
    nccl: str | None = None
    wheel_nccl: str | None = None
    wheel_nvrtc: str | None = None
    wheel_anchor: str | None = None
    wheel_cudnn: str | None = None
    wheels: Sequence[str] = ()
    wheel_ptxas: str | None = None
    #: The version of ptxas, where it does not follow the runtime's.
    ptxas_version: str | None = None
    #: nvcc, the headers that extensions include, and the C++ compiler for Linux. Windows' is not conda's to supply.
    compiler: str | None = None
    compiler_needs: Sequence[str] = ()
    host_compiler: Sequence[str] = ()


@dataclass(frozen=True)
class Library:
    name: str
    optional: bool = False
    check: str | None = None


def toolkits(versions: str = ANY) -> list[str]:
    """The known CUDA versions inside a range, as `major.minor`, newest first."""
    return [cuda for cuda in reversed(table("cuda")["toolkits"]) if overlap(versions, f"{cuda}.*")]


@cache
def families() -> list[Family]:
    return [Family(**row) for row in table("cuda")["family"]]


@cache
def family(cuda: str) -> Family:
    return next(each for each in families() if contains(each.cuda, cuda))


@cache
def toolkit_code(cuda: str) -> Code:
    return Code.from_row(next(row for row in table("cuda")["toolkit"] if contains(row["cuda"], cuda)))


@cache
def cudnn_code(cudnn: str, cuda: str) -> Code | None:
    """None where NVIDIA never made that pair."""
    rows = (row for row in table("cuda")["cudnn"] if contains(row["versions"], cudnn) and contains(row["cuda"], cuda))
    return next(map(Code.from_row, rows), None)


def cudnn_samples(versions: str | None, cuda: str) -> Iterator[str | None]:
    """One version for each distinct kind of cuDNN inside a range. With no range, just None."""
    if versions is None:
        yield None
        return
    for row in table("cuda")["cudnn"]:
        if contains(row["cuda"], cuda) and (sample := lowest_version(row["versions"], versions)):
            yield sample


def cudnn_ranges(cuda: str, cards: Sequence[Capability]) -> list[str]:
    """The ranges of cuDNN for a CUDA that serve all of these cards."""
    rows = (row for row in table("cuda")["cudnn"] if contains(row["cuda"], cuda))
    return [row["versions"] for row in rows if all(Code.from_row(row).support(card) == "native" for card in cards)]


def cudnn_needs(cudnn: str | None, platform: str) -> dict[str, str]:
    """The conda packages that a cuDNN loads, each with the reason."""
    rows = table("cuda")["cudnn_needs"] if cudnn else ()
    return {r["package"]: r["why"] for r in rows if r["platform"] == platform and contains(r["versions"], cudnn or "0")}


def cudnn_version(number: int) -> str:
    """From cuDNN's own form, such as 7102. Version 9 gave the minor version a second digit."""
    major, rest = divmod(number, 10_000 if number >= 10_000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def toolkit_failure(cuda: str, card: Capability) -> str | None:
    rows = table("cuda")["failure"]
    return next((r["what"] for r in rows if contains(r["cuda"], cuda) and contains(r["cards"], str(card))), None)


def first_ptxas(card: Capability) -> str:
    """Give the oldest CUDA whose compilers can know a card. A card that none here knows needs a later one."""
    firsts = table("cuda")["first_ptxas"]
    if str(card) in firsts:
        return str(firsts[str(card)])
    if card < min(map(Capability.parse, firsts)):
        return "0"
    major, minor = toolkits()[0].split(".")
    return f"{major}.{int(minor) + 1}"


def channels_with(cuda: str) -> list[str]:
    return [row["name"] for row in table("cuda")["channel"] if contains(row["cuda"], cuda)]


def libraries(cuda: str, cudnn: str | None) -> list[Library]:
    """The library files of a runtime, in an order that they can be loaded in."""
    return [
        Library(row["name"], row.get("optional", False), row.get("check"))
        for row in table("cuda")["library"]
        if contains(row.get("cuda", ANY), cuda) and ("cudnn" not in row or (cudnn and contains(row["cudnn"], cudnn)))
    ]


def declared_runtime(requirements: Iterable[Requirement]) -> tuple[str, str] | None:
    """The CUDA and cuDNN ranges that a wheel's requirements name, if they name both."""
    ranges: dict[str | None, str] = {canonicalize_name(each.name): from_pep440(each.specifier) for each in requirements}
    for each in families():
        # NVIDIA's metapackage has the toolkit's version, and pins the runtime's wheel.
        toolkit = ranges.get("cuda-toolkit", ranges.get(each.wheel_anchor))
        if toolkit and each.wheel_cudnn in ranges:
            exact = f"{series(toolkit[2:])}.*" if toolkit.startswith("==") else toolkit
            return intersect(each.cuda, exact), ranges[each.wheel_cudnn]
    return None


def runtime_of(lock: Lock) -> tuple[str | None, str | None]:
    """The CUDA and cuDNN versions of an environment."""
    if lock.stacks:
        return lock.stacks[0].cuda, next((stack.cudnn for stack in lock.stacks if stack.cudnn), None)
    versions = {package.name: package.version for package in lock.managed_by("conda")}
    toolkit = next((series(versions[name]) for name in CUDA_PACKAGES if name in versions), None)
    return toolkit, next((versions[name] for name in CUDNN_PACKAGES if name in versions), None)
