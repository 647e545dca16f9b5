"""CUDA toolkits and cuDNN: their GPU code, their packages and their library files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..model import Capability, Lock
from .code import Code
from .ranges import ANY, contains, from_pep440, intersect, lowest_version, overlap, series
from .tables import MajorMinor, Row, load

#: The conda packages whose version is the CUDA version.
CUDA_PACKAGES = ("cudatoolkit", "cuda-version", "pytorch-cuda")
#: The conda packages whose version is the cuDNN version.
CUDNN_PACKAGES = ("cudnn", "libcudnn")

#: Compute capabilities times ten, separated by spaces: "75 80 90".
Architectures = Annotated[str, msgspec.Meta(pattern=r"^\d+( \d+)*$")]


class Family(Row, frozen=True, eq=False):
    """The packages that make up the runtime, for a range of CUDA versions."""

    #: The range of CUDA versions.
    cuda: str
    #: The conda package whose version selects the CUDA version.
    anchor: str
    #: The conda packages of the runtime's libraries, if the anchor does not contain them.
    packages: tuple[str, ...] = ()
    #: The conda package that contains ptxas.
    ptxas: str | None = None
    #: The conda package that contains the runtime's headers.
    headers: str | None = None
    #: The conda package of NCCL, the library for work across several cards. It exists only for Linux.
    nccl: str | None = None
    wheel_nccl: str | None = None
    wheel_nvrtc: str | None = None
    #: The wheel whose version selects the CUDA version.
    wheel_anchor: str | None = None
    wheel_cudnn: str | None = None
    #: The wheels of the runtime's other libraries.
    wheels: tuple[str, ...] = ()
    wheel_ptxas: str | None = None
    #: The version of ptxas to install, if it is not the runtime's version.
    ptxas_version: str | None = None
    #: The conda package that contains nvcc.
    compiler: str | None = None
    #: The conda packages with the headers that extensions include.
    compiler_needs: tuple[str, ...] = ()
    #: The conda packages of the C++ compiler for Linux. conda cannot supply the one for Windows.
    host_compiler: tuple[str, ...] = ()


@dataclass(frozen=True)
class Library:
    """One library file of the runtime."""

    name: str
    #: The self-test passes without an optional library.
    optional: bool = False
    #: The name of a function in the library that returns 0 if the library and its dependencies are complete.
    check: str | None = None


class _CodeRow(Row, frozen=True):
    """The machine code that NVIDIA's libraries hold, for a range of CUDA versions."""

    cuda: str
    sass: Architectures
    evidence: str

    @property
    def code(self) -> Code:
        return Code.parse(self.sass)


class _CudnnRow(_CodeRow, frozen=True):
    #: The range of cuDNN versions.
    versions: str


class _FailureRow(Row, frozen=True):
    cuda: str
    #: The range of compute capabilities that fail.
    cards: str
    what: str
    evidence: str


class _CudnnNeedRow(Row, frozen=True):
    versions: str
    platform: str
    package: str
    why: str


class _ChannelRow(Row, frozen=True):
    name: str
    cuda: str


class _LibraryRow(Row, frozen=True):
    name: str
    cuda: str = ANY
    #: The range of cuDNN versions that have this library. None for a library of the toolkit.
    cudnn: str | None = None
    optional: bool = False
    check: str | None = None

    def belongs_to(self, cuda: str, cudnn: str | None) -> bool:
        if not contains(self.cuda, cuda):
            return False
        return self.cudnn is None or bool(cudnn and contains(self.cudnn, cudnn))


class _CudaFile(Row, frozen=True):
    """The model of data/cuda.toml, whose comments explain each key."""

    toolkits: tuple[MajorMinor, ...]
    ptx_isa: dict[MajorMinor, MajorMinor]
    first_ptxas: dict[MajorMinor, MajorMinor]
    toolkit: tuple[_CodeRow, ...]
    failure: tuple[_FailureRow, ...]
    cudnn: tuple[_CudnnRow, ...]
    cudnn_needs: tuple[_CudnnNeedRow, ...]
    family: list[Family]
    channel: tuple[_ChannelRow, ...]
    library: tuple[_LibraryRow, ...]


@cache
def _data() -> _CudaFile:
    return load("cuda", _CudaFile)


def toolkits(versions: str = ANY) -> list[str]:
    """Return the known CUDA versions inside a range, as `major.minor`, newest first."""
    return [cuda for cuda in reversed(_data().toolkits) if overlap(versions, f"{cuda}.*")]


def toolkit_for_ptx(version: str) -> str | None:
    """Return the oldest CUDA version whose driver compiles this version of PTX, or None for an unknown one."""
    return _data().ptx_isa.get(version)


def families() -> list[Family]:
    return _data().family


@cache
def family(cuda: str) -> Family:
    return next(each for each in families() if contains(each.cuda, cuda))


@cache
def toolkit_code(cuda: str) -> Code:
    """Return the GPU code in the libraries of this CUDA version."""
    return next(row.code for row in _data().toolkit if contains(row.cuda, cuda))


@cache
def cudnn_code(cudnn: str, cuda: str) -> Code | None:
    """Return the GPU code in a cuDNN build, or None if NVIDIA never built this cuDNN for this CUDA."""
    return next((row.code for row in _cudnn_rows(cuda) if contains(row.versions, cudnn)), None)


def cudnn_samples(versions: str | None, cuda: str) -> Iterator[str | None]:
    """Yield one cuDNN version from each catalogue row that overlaps a range. If the range is None, yield None."""
    if versions is None:
        yield None
        return
    for row in _cudnn_rows(cuda):
        sample = lowest_version(row.versions, versions)
        if sample:
            yield sample


def cudnn_ranges(cuda: str, cards: Sequence[Capability]) -> list[str]:
    """Return the ranges of cuDNN, built for this CUDA, that have machine code for all of these cards."""
    return [row.versions for row in _cudnn_rows(cuda) if all(row.code.support(card) == "native" for card in cards)]


def _cudnn_rows(cuda: str) -> list[_CudnnRow]:
    return [row for row in _data().cudnn if contains(row.cuda, cuda)]


def cudnn_needs(cudnn: str | None, platform: str) -> dict[str, str]:
    """Return the conda packages that this cuDNN loads, each mapped to the reason."""
    if not cudnn:
        return {}
    rows = _data().cudnn_needs
    return {row.package: row.why for row in rows if row.platform == platform and contains(row.versions, cudnn)}


def cudnn_version(number: int) -> str:
    """Convert cuDNN's own version number, such as 7102, to "7.1.2". From cuDNN 9 on, the minor has two digits."""
    major, rest = divmod(number, 10_000 if number >= 10_000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def toolkit_failure(cuda: str, card: Capability) -> str | None:
    """Return what is known to fail with this CUDA on this card although the card has code to run, or None."""
    for row in _data().failure:
        if contains(row.cuda, cuda) and contains(row.cards, str(card)):
            return row.what
    return None


def first_ptxas(card: Capability) -> str:
    """Return the oldest CUDA version whose ptxas can compile for a card.

    A card older than the table gets "0". Any other card that the table lacks gets the version after the newest known.
    """
    known = _data().first_ptxas
    if str(card) in known:
        return known[str(card)]
    if card < min(map(Capability.parse, known)):
        return "0"
    major, minor = toolkits()[0].split(".")
    return f"{major}.{int(minor) + 1}"


def channels_with(cuda: str) -> list[str]:
    """Return the well-known channels that have this CUDA version."""
    return [row.name for row in _data().channel if contains(row.cuda, cuda)]


def libraries(cuda: str, cudnn: str | None) -> list[Library]:
    """Return the library files of a runtime, in an order in which they can be loaded."""
    return [Library(row.name, row.optional, row.check) for row in _data().library if row.belongs_to(cuda, cudnn)]


def declared_runtime(requirements: Iterable[Requirement]) -> tuple[str, str] | None:
    """Return the CUDA and cuDNN ranges that a wheel's requirements name, or None unless they name both."""
    ranges: dict[str | None, str] = {canonicalize_name(each.name): from_pep440(each.specifier) for each in requirements}
    for each in families():
        # NVIDIA's cuda-toolkit metapackage has the toolkit's version, and pins the runtime's wheel.
        toolkit = ranges.get("cuda-toolkit", ranges.get(each.wheel_anchor))
        if toolkit and each.wheel_cudnn in ranges:
            if toolkit.startswith("=="):
                toolkit = f"{series(toolkit.removeprefix('=='))}.*"
            return intersect(each.cuda, toolkit), ranges[each.wheel_cudnn]
    return None


def runtime_of(lock: Lock) -> tuple[str | None, str | None]:
    """Return the CUDA version and the cuDNN version of a lock."""
    if lock.stacks:
        return lock.stacks[0].cuda, next((stack.cudnn for stack in lock.stacks if stack.cudnn), None)
    versions = {package.name: package.version for package in lock.managed_by("conda")}
    toolkit = next((series(versions[name]) for name in CUDA_PACKAGES if name in versions), None)
    cudnn = next((versions[name] for name in CUDNN_PACKAGES if name in versions), None)
    return toolkit, cudnn
