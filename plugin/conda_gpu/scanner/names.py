"""Finds the file names of CUDA libraries in a binary: those that it links to, and those that it opens by name."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .headers import Format

#: No name that the patterns match is longer.
MAX_NAME_LENGTH = 96

_STEM = (
    rb"(?:cuda|cudart|cudnn[a-z_]{0,40}?|cublas(?:Lt)?|cufftw?|curand|cusolver(?:Mg)?|cusparse(?:Lt)?|cupti|cufile"
    rb"|cutensor|nccl|nvrtc|nvJitLink|nvinfer[a-z_]{0,20}?|nvToolsExt|nvshmem[a-z_]{0,20}?)"
)
_SO = re.compile(rb"lib" + _STEM + rb"\.so(?:\.\d{1,5}){0,4}")
_DLL = re.compile(rb"(?:" + _STEM + rb"(?:64)?_[\d._]{1,12}|nvcuda)\.dll", re.IGNORECASE)
# A regular expression is many times slower than bytes.find, so it runs only on the bytes around an extension.
_SEARCHES = {"elf": (b".so", _SO), "pe": (b".dll", _DLL)}
# The most bytes that a name has from its extension on, as in `.so.12.4.127`.
_MAX_SUFFIX_LENGTH = 28


def library_names(kind: Format, data: bytes, start: int, stop: int) -> Iterator[str]:
    """Yield the names whose extension begins in `data[start:stop]`. The rest of a name may lie outside."""
    extension, pattern = _SEARCHES[kind]
    while (dot := data.find(extension, start, stop + len(extension) - 1)) >= 0:
        for match in pattern.finditer(
            data, max(dot + _MAX_SUFFIX_LENGTH - MAX_NAME_LENGTH, 0), dot + _MAX_SUFFIX_LENGTH
        ):
            if match.start() < dot < match.end():
                yield match.group().decode()
        start = dot + 1
