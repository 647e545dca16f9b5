"""Describes the GPU code in one library file, and judges whether a card can run it.

The compiler stores each source file's GPU code in a fatbin. A fatbin holds machine code (SASS) or PTX for several
architectures. docs/catalogue.md explains the thresholds below.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..model import Capability, Support

#: This share of a library's fatbins counts as all of them, because a few always come from code that was linked in.
_NEARLY_ALL = 0.85
#: One of NVIDIA's libraries counts as native with machine code in this share of its fatbins.
#: cuSPARSE 12.9 has only PTX in a quarter of them for a card that it supports.
_NVIDIA_NATIVE_SHARE = 0.5
#: It takes this many fatbins to show which cards a large library was built for.
_MIN_FATBINS = 4
#: A smaller share of the fatbins than this is a leftover, and does not show that a card is supported.
_MIN_SHARE = 0.05

_NVIDIA_LIBRARY = re.compile(r"cu(dnn|blas|fft|rand|solver|sparse|tensor)")
#: The libraries that a framework can do without on a card that they have no code for.
_EXEMPT = re.compile(
    # Faster paths for newer cards, which their callers check for.
    r"cusparseLt|nvinfer.*|cudnn_engines_(runtime_compiled|tensor_ir)|cudnn_ext|.*flash_?att.*|.*mosaic_gpu.*"
    # MAGMA, which is a fallback for cuSOLVER and is built for its own list of cards.
    r"|torch_cuda_linalg|magma"
    # Libraries that are only for work across several cards.
    r"|nccl|.*nvshmem.*|cusolverMg"
    # Profilers, and libraries that hold nothing but a profiler's kernels or an empty fatbin.
    r"|cupti|nvperf_.*|checkpoint|pcsamplingutil|torch_cpu|cufftw|nvblas"
)


class Arch(NamedTuple):
    """A compiler's target, such as 86, 90a or 100f."""

    number: int
    suffix: str = ""

    @classmethod
    def parse(cls, text: str) -> Arch:
        digits = text.rstrip("af")
        return cls(int(digits), text[len(digits) :])

    def __str__(self) -> str:
        return f"{self.number}{self.suffix}"

    @property
    def capability(self) -> Capability:
        return Capability(*divmod(self.number, 10))

    def runs_on(self, card: Capability) -> bool:
        """Return whether machine code for this target runs on the card."""
        own = self.capability
        if self.suffix == "a":
            return own == card
        return own.major == card.major and own.minor <= card.minor

    def compiles_for(self, card: Capability) -> bool:
        """Return whether the driver can compile PTX of this target for the card."""
        return self.runs_on(card) if self.suffix else self.capability <= card


class Targets(NamedTuple):
    """The architectures that one fatbin has code for.

    The text form is `70,75,90a+90@8.5`: the machine code, then the PTX, then the version of the PTX.
    """

    sass: tuple[Arch, ...]
    ptx: tuple[Arch, ...] = ()
    ptx_isa: tuple[int, int] | None = None

    @classmethod
    def parse(cls, text: str) -> Targets:
        sass, _, rest = text.partition("+")
        ptx, _, isa = rest.partition("@")
        major, _, minor = isa.partition(".")
        return cls(_archs(sass), _archs(ptx), (int(major), int(minor)) if isa else None)

    def __str__(self) -> str:
        text = ",".join(map(str, self.sass))
        if self.ptx:
            text += "+" + ",".join(map(str, self.ptx))
        if self.ptx_isa:
            text += "@{}.{}".format(*self.ptx_isa)
        return text

    @property
    def generations(self) -> int:
        """Count the major versions of compute capability that the fatbin has machine code or PTX for."""
        return len({arch.capability.major for arch in self.sass + self.ptx})

    def native(self, card: Capability) -> bool:
        return any(arch.runs_on(card) for arch in self.sass)

    def compiles(self, card: Capability) -> bool:
        return any(arch.compiles_for(card) for arch in self.ptx)


#: Each set of targets, with the number of fatbins that hold it.
Fatbins = tuple[tuple[Targets, int], ...]


def _archs(text: str) -> tuple[Arch, ...]:
    return tuple(Arch.parse(arch) for arch in text.split(",") if arch)


@dataclass(frozen=True)
class LibraryCode:
    #: The file's path inside its archive or folder. A file that was scanned alone keeps the path that it was given by.
    name: str
    #: The commonest set of targets comes first.
    fatbins: Fatbins
    #: The file names of the CUDA libraries that appear as strings in the file.
    needs: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, fatbins: Mapping[Targets, int], needs: Iterable[str] = ()) -> LibraryCode:
        counts = sorted(fatbins.items(), key=lambda pair: (-pair[1], str(pair[0])))
        return cls(name, tuple(counts), tuple(sorted(needs)))

    @property
    def filename(self) -> str:
        return re.split(r"[/\\]", self.name)[-1]

    @property
    def stem(self) -> str:
        """Return the bare name: `cudnn_ops` for libcudnn_ops.so.9, cudnn_ops64_9.dll or libcudnn_ops-f80c68d1.so.9."""
        return re.sub(r"^lib|(64_\d+|_\d+)*(-[0-9a-f]{8})*\..*", "", self.filename)


def support(library: LibraryCode, card: Capability) -> Support:
    """Return how the card runs the library. A library without GPU code runs on any card."""
    return _judge(library, card)[0]


def needed_ptx(library: LibraryCode, card: Capability) -> str | None:
    """Return the PTX version that the driver must accept, or None if the card needs no PTX or has none to use."""
    verdict, fatbins = _judge(library, card)
    if verdict not in ("partial", "jit"):
        return None
    versions = [each.ptx_isa for each, _ in fatbins if each.ptx_isa and each.compiles(card) and not each.native(card)]
    return "{}.{}".format(*max(versions)) if versions else None


def exempt(library: LibraryCode) -> bool:
    """Return whether a framework still works on cards that this library has no code for."""
    return bool(_EXEMPT.fullmatch(library.stem))


def _judge(library: LibraryCode, card: Capability) -> tuple[Support, Fatbins]:
    """Return how the card runs the library, and the fatbins that this verdict is based on."""
    everything = library.fatbins
    # This comes first, so that a few wide fatbins linked in from elsewhere cannot fail a library built for few cards.
    if _count(everything, lambda each: each.native(card)) >= _NEARLY_ALL * _count(everything):
        return "native", everything
    general = _general_fatbins(everything)
    if not general:
        return _judge_narrow(everything, card), everything
    native = _count(general, lambda each: each.native(card))
    runnable = _count(general, lambda each: each.native(card) or each.compiles(card))
    if _NVIDIA_LIBRARY.match(library.stem):
        # NVIDIA's libraries have several kernels for a job, and pick one that the card can run.
        min_runnable = _MIN_SHARE
        min_native = _NVIDIA_NATIVE_SHARE
    else:
        # A framework has only one kernel for a job.
        min_runnable = min_native = _NEARLY_ALL
    if runnable < min_runnable * _count(general):
        return "none", general
    if native >= min_native * runnable:
        return "native", general
    return ("partial" if native else "jit"), general


def _general_fatbins(fatbins: Fatbins) -> Fatbins:
    """Return the fatbins that were compiled for all of the library's cards, or none if none spans three generations.

    The narrower fatbins hold kernels tuned for particular cards, and the library uses them only on those cards.
    They can be nearly all of it: only 80 of cuBLASLt 12.9's 3484 fatbins are general.
    """
    enough = min(_MIN_FATBINS, _count(fatbins) / 10)
    widest = next(
        width
        for width in sorted({each.generations for each, _ in fatbins}, reverse=True)
        if sum(count for each, count in fatbins if each.generations >= width) >= enough
    )
    if widest < 3:
        return ()
    # A library's own kernels may span one generation fewer than NVIDIA's code that is linked into it.
    return tuple((each, count) for each, count in fatbins if each.generations >= widest - 1)


def _judge_narrow(fatbins: Fatbins, card: Capability) -> Support:
    """Judge a library that is built for few cards, or that gives each architecture its own fatbins, as cuFFT does."""
    with_machine_code = [count for each, count in fatbins if each.sass]
    if with_machine_code and _count(fatbins, lambda each: each.native(card)) >= _MIN_SHARE * max(with_machine_code):
        return "native"
    largest = max(count for _, count in fatbins)
    return "jit" if _count(fatbins, lambda each: each.compiles(card)) >= _MIN_SHARE * largest else "none"


def _count(fatbins: Fatbins, test: Callable[[Targets], bool] = lambda each: True) -> int:
    return sum(count for each, count in fatbins if test(each))
