"""The popular GPU packages for which the self-test has a job, under all of their names."""

from __future__ import annotations

import re
from functools import cache

from .tables import Row, load

#: The ending that tells one build of a project from another, as in onnxruntime-gpu, cudf-cu12 and mmcv-lite.
_BUILD_ENDING = re.compile(r"-(gpu|cpu|cu\d+|cuda\d+x?|full|lite|windows)(-cu\d+)?$")


class TestedPackage(Row, frozen=True, kw_only=True):
    """One row of data/self_test/packages.toml, whose comments explain each key."""

    module: str
    framework: str | None = None
    gpu_wheel: str | None = None
    source: bool = False
    conda: str | None = None
    conda_only: bool = False


class _File(Row, frozen=True):
    package: dict[str, TestedPackage]


@cache
def tested_packages() -> dict[str, TestedPackage]:
    return load("self_test/packages", _File).package


def tested_package(name: str) -> TestedPackage | None:
    """Return the row for a normalized name on the wheel index."""
    return tested_packages().get(without_build(name))


def without_build(name: str) -> str:
    """Return a project's name without the ending that names a build."""
    return _BUILD_ENDING.sub("", name)
