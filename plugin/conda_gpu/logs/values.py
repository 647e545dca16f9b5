"""Converts the values in a log to their usual form: cuDNN 7102 becomes 7.1.2."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from ..catalogue.cards import identify
from ..catalogue.cuda import cudnn_version
from ..catalogue.variables import CHOICES, intended_name
from ..errors import Refusal


@lru_cache(maxsize=1024)
def decode(kind: str, written: str) -> str | None:
    """Return the usual form of a value, or None if the text turns out not to be a value of that kind."""
    return _DECODERS.get(kind, str)(written.strip().replace("\n", " "))


def _cuda(written: str) -> str:
    """Convert CUDA's own numbering, in which 11040 means 11.4."""
    if "." in written or len(written) < 4:
        return written
    return f"{int(written) // 1000}.{int(written) % 1000 // 10}"


def _packed_cuda(written: str) -> str:
    """Convert the digits in `cu118` or `cudart64_90.dll`. From CUDA 12 on, file names have only the major version."""
    return f"{written}.0" if int(written) < 70 else f"{written[:-1]}.{written[-1]}"


def _cudnn(written: str) -> str:
    return cudnn_version(int(written)) if written.isdigit() else ".".join(re.findall(r"\d+", written))


def _capability(written: str) -> str:
    digits = re.sub(r"\D", "", written)
    return f"{int(digits[:-1])}.{digits[-1]}"


def _capabilities(written: str) -> str:
    return ", ".join(dict.fromkeys(map(_capability, re.findall(r"\d\d?\.?\d", written))))


def _card(written: str) -> str | None:
    try:
        return identify(written).name
    except Refusal:
        return None


def _misspelt(written: str) -> str | None:
    # A name in lower case is some program's own option, not an environment variable.
    return written if written.isupper() and intended_name(written) else None


def _bad_order(written: str) -> str | None:
    return None if written in CHOICES["CUDA_DEVICE_ORDER"] else written


_DECODERS: dict[str, Callable[[str], str | None]] = {
    "cuda": _cuda,
    "packed_cuda": _packed_cuda,
    "cudnn": _cudnn,
    "capability": _capability,
    "capabilities": _capabilities,
    "card": _card,
    "misspelt": _misspelt,
    "bad_order": _bad_order,
    "no_devices": lambda written: written or "an empty value",
}
