"""The GPU code in a scanned library, in the form that the fit rules take."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from ..model import Capability, Support
from .cuda import toolkit_for_ptx
from .library_code import LibraryCode, needed_ptx, support

# Listing the cards that a lock serves asks the same question for every driver.
_support = lru_cache(maxsize=4096)(support)


@dataclass(frozen=True)
class ScannedCode:
    library: LibraryCode

    @property
    def filename(self) -> str:
        return self.library.filename

    @property
    def newest(self) -> Capability:
        return max(arch.capability for targets, _ in self.library.fatbins for arch in targets.sass + targets.ptx)

    def support(self, card: Capability) -> Support:
        return _support(self.library, card)

    def driver_cuda(self, card: Capability) -> str | None:
        version = needed_ptx(self.library, card) if self.support(card) != "native" else None
        return toolkit_for_ptx(version) if version else None
