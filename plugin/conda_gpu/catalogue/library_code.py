"""The GPU code in one library file, fatbin by fatbin, and whether a card can run that file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..model import Capability
from .code import Support

#: As good as all of a library's fatbins: a few always come from code that was linked in.
_MOST = 0.85
#: Enough machine code in one of NVIDIA's libraries: cuSPARSE 12.9 leaves a quarter to PTX on a card that it supports.
_HALF = 0.5
#: Fewer fatbins than this do not show what a large library was built for.
_FEW = 4
#: A smaller share than this is a leftover, and no sign that a card is served.
_STRAY = 0.05

_NVIDIAS = re.compile(r"cu(dnn|blas|fft|rand|solver|sparse|tensor)")
_EXEMPT = re.compile(
    # Faster paths for newer cards, which their callers check for.
    r"cusparseLt|nvinfer.*|cudnn_engines_(runtime_compiled|tensor_ir)|cudnn_ext|.*flash_?att.*|.*mosaic_gpu.*"
    # MAGMA, a second choice to cuSOLVER that is built for cards of its own.
    r"|torch_cuda_linalg|magma"
    # Only for work across several cards.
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
        """Whether machine code for this target runs on the card."""
        own = self.capability
        return own == card if self.suffix == "a" else own.major == card.major and own.minor <= card.minor

    def compiles_for(self, card: Capability) -> bool:
        """Whether the driver can compile PTX of this target for the card."""
        return self.runs_on(card) if self.suffix else self.capability <= card


class Targets(NamedTuple):
    """What one fatbin holds. As text: `70,75,90a+90@8.5`, which is machine code, PTX, and the PTX's version."""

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
        sass, ptx = (",".join(map(str, archs)) for archs in (self.sass, self.ptx))
        return sass + (f"+{ptx}" if ptx else "") + ("@{}.{}".format(*self.ptx_isa) if self.ptx_isa else "")

    @property
    def generations(self) -> int:
        """How many major versions of compute capability it has code of either kind for."""
        return len({arch.capability.major for arch in self.sass + self.ptx})

    def native(self, card: Capability) -> bool:
        return any(arch.runs_on(card) for arch in self.sass)

    def compiles(self, card: Capability) -> bool:
        return any(arch.compiles_for(card) for arch in self.ptx)


#: How many fatbins hold each set of targets.
Fatbins = tuple[tuple[Targets, int], ...]


def _archs(text: str) -> tuple[Arch, ...]:
    return tuple(Arch.parse(arch) for arch in text.split(",") if arch)


@dataclass(frozen=True)
class LibraryCode:
    #: The file's path: inside its archive or folder, or as it was given.
    name: str
    #: The commonest first.
    fatbins: Fatbins
    #: The file names of the CUDA libraries that it spells out in full.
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
        """`cudnn_ops` for libcudnn_ops.so.9, cudnn_ops64_9.dll and a wheel's own libcudnn_ops-f80c68d1.so.9."""
        return re.sub(r"^lib|(64_\d+|_\d+)*(-[0-9a-f]{8})*\..*", "", self.filename)


def support(library: LibraryCode, card: Capability) -> Support:
    """How the card runs the library. One without GPU code runs on any card."""
    return _judge(library, card)[0]


def needed_ptx(library: LibraryCode, card: Capability) -> str | None:
    """The PTX version that the driver must accept. None where the card needs no PTX, or has none to use."""
    verdict, fatbins = _judge(library, card)
    if verdict not in ("partial", "jit"):
        return None
    versions = [each.ptx_isa for each, _ in fatbins if each.ptx_isa and each.compiles(card) and not each.native(card)]
    return "{}.{}".format(*max(versions)) if versions else None


def exempt(library: LibraryCode) -> bool:
    """Whether a framework works on cards that this library has no code for."""
    return bool(_EXEMPT.fullmatch(library.stem))


def _judge(library: LibraryCode, card: Capability) -> tuple[Support, Fatbins]:
    """The verdict, and the fatbins that it rests on."""
    everything = library.fatbins
    # Asked first, so that a few wide fatbins linked in from elsewhere cannot condemn a library built for few cards.
    if _count(everything, lambda each: each.native(card)) >= _MOST * _count(everything):
        return "native", everything
    if not (general := _general(everything)):
        return _judge_singles(everything, card), everything
    native = _count(general, lambda each: each.native(card))
    served = _count(general, lambda each: each.native(card) or each.compiles(card))
    # NVIDIA's libraries pick, among several kernels for a job, one that the card can run. A framework has only one.
    must_serve, must_be_native = (_STRAY, _HALF) if _NVIDIAS.match(library.stem) else (_MOST, _MOST)
    if served < must_serve * _count(general):
        return "none", general
    return "native" if native >= must_be_native * served else "partial" if native else "jit", general


def _general(fatbins: Fatbins) -> Fatbins:
    """The fatbins that were compiled for all of the library's cards. Empty if none spans three generations.

    The narrower ones hold kernels tuned for particular cards, which the library picks only on those. They can be
    nearly all: cuBLASLt 12.9 has 80 general fatbins among 3484.
    """
    enough = min(_FEW, _count(fatbins) / 10)
    widest = next(
        width
        for width in sorted({each.generations for each, _ in fatbins}, reverse=True)
        if sum(count for each, count in fatbins if each.generations >= width) >= enough
    )
    # A library's own kernels may span one generation fewer than NVIDIA's code that is linked into it.
    return tuple(pair for pair in fatbins if pair[0].generations >= widest - 1) if widest > 2 else ()


def _judge_singles(fatbins: Fatbins, card: Capability) -> Support:
    """For a library built for few cards, or one that gives each architecture its own fatbins, like cuFFT."""
    compiled = [count for each, count in fatbins if each.sass]
    if compiled and _count(fatbins, lambda each: each.native(card)) >= _STRAY * max(compiled):
        return "native"
    largest = max(count for _, count in fatbins)
    return "jit" if _count(fatbins, lambda each: each.compiles(card)) >= _STRAY * largest else "none"


def _count(fatbins: Fatbins, test: Callable[[Targets], bool] = lambda each: True) -> int:
    return sum(count for each, count in fatbins if test(each))
