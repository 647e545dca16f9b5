"""The GPU code inside a library, and which cards can run it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import Cause
from ..model import Capability
from .tables import table

#: native: machine code for every kernel. partial: machine code for some kernels, PTX for the rest. jit: PTX only.
Support = Literal["native", "partial", "jit", "none"]


@dataclass(frozen=True)
class Code:
    sass: tuple[Capability, ...]
    partial: tuple[Capability, ...] = ()
    ptx: tuple[Capability, ...] = ()
    #: The CUDA version whose driver can compile the PTX.
    ptx_cuda: str = "0"

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Code:
        def capabilities(key: str) -> tuple[Capability, ...]:
            return tuple(Capability(*divmod(int(arch), 10)) for arch in row.get(key, "").split())

        ptx_cuda = table("cuda")["ptx_isa"][row["ptx_isa"]] if "ptx_isa" in row else "0"
        return cls(capabilities("sass"), capabilities("partial"), capabilities("ptx"), ptx_cuda)

    def support(self, card: Capability) -> Support:
        def runs(archs: tuple[Capability, ...]) -> bool:
            return any(arch.major == card.major and arch.minor <= card.minor for arch in archs)

        if runs(self.sass):
            return "native"
        if runs(self.partial):
            return "partial"
        return "jit" if any(arch <= card for arch in self.ptx) else "none"

    def side(self, card: Capability) -> Cause:
        """Why a card that has no code here has none."""
        newest = max(self.sass + self.partial)
        return Cause.CARD_TOO_NEW if card > newest else Cause.CARD_TOO_OLD
