"""The GPU code in a build, as a row of the catalogue states it."""

from __future__ import annotations

from dataclasses import dataclass

from ..model import Capability, Support


@dataclass(frozen=True)
class Code:
    """The architectures that a whole build has code for."""

    #: It has machine code for every kernel on these.
    sass: tuple[Capability, ...]
    #: It has machine code for some kernels on these, and PTX for the rest.
    partial: tuple[Capability, ...] = ()
    ptx: tuple[Capability, ...] = ()
    #: The CUDA version whose driver can compile the PTX.
    ptx_cuda: str = "0"

    @classmethod
    def parse(cls, sass: str, partial: str = "", ptx: str = "", ptx_cuda: str = "0") -> Code:
        """Read lists of architectures as the data files give them, such as `70 75 80`."""
        return cls(_capabilities(sass), _capabilities(partial), _capabilities(ptx), ptx_cuda)

    @property
    def filename(self) -> None:
        return None

    @property
    def newest(self) -> Capability:
        return max(self.sass + self.partial)

    def support(self, card: Capability) -> Support:
        def runs(architectures: tuple[Capability, ...]) -> bool:
            return any(each.major == card.major and each.minor <= card.minor for each in architectures)

        if runs(self.sass):
            return "native"
        if runs(self.partial):
            return "partial"
        if any(each <= card for each in self.ptx):
            return "jit"
        return "none"

    def driver_cuda(self, card: Capability) -> str | None:
        return self.ptx_cuda if self.support(card) in ("partial", "jit") else None


def _capabilities(text: str) -> tuple[Capability, ...]:
    return tuple(Capability(*divmod(int(architecture), 10)) for architecture in text.split())
