"""The GPU code in a build, as a row of the catalogue states it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, convert

from ..errors import Cause
from ..model import Capability
from ..model import Support as Support
from .tables import table


class CodeRow(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys with which a data file lists GPU code. Each list is text such as `70 75 80`."""

    sass: str
    partial: str = ""
    ptx: str = ""
    ptx_isa: str | None = None
    evidence: str = ""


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
    def of(cls, row: CodeRow) -> Code:
        ptx_cuda = table("cuda")["ptx_isa"][row.ptx_isa] if row.ptx_isa else "0"
        return cls(_capabilities(row.sass), _capabilities(row.partial), _capabilities(row.ptx), ptx_cuda)

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Code:
        return cls.of(convert({key: row[key] for key in CodeRow.__struct_fields__ if key in row}, CodeRow))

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

    def side(self, card: Capability) -> Cause:
        return Cause.CARD_TOO_NEW if card > self.newest else Cause.CARD_TOO_OLD


def _capabilities(text: str) -> tuple[Capability, ...]:
    return tuple(Capability(*divmod(int(architecture), 10)) for architecture in text.split())
