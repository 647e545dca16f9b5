"""What is known beforehand of the packages that compile, when they are built or as they run."""

from __future__ import annotations

from functools import cache
from typing import Literal

from msgspec import field

from ..model import Compiles
from .cuda import Architectures
from .ranges import ANY, contains
from .tables import Row, load

#: The version of a source that has not told its own yet.
UNKNOWN_VERSION = "0"


class WheelPages(Row, frozen=True):
    """The project's own pages of wheels, one for each release of the framework and each CUDA."""

    root: str
    #: The page below the root. `{series}` stands for a release such as 2.7, and `{cuda}` for a label such as cu126.
    page: str


class SourcePackage(Row, frozen=True, eq=False, kw_only=True):
    versions: str = ANY
    #: These three overrule what the source's files suggest. `Recipe` explains them.
    framework: str | None = None
    compiles: Compiles | None = None
    cxx_standard: int | None = None
    #: The only architectures that it can be built for.
    architectures: Architectures | None = None
    #: False where it only calls CUDA's libraries.
    has_kernels: bool = True
    #: The memory that one compile job may take.
    gib_per_job: int = 3
    #: Its own switches for a CUDA build. `{numbers}` stands for `80;90`, and `{cmake}` for `80-real;90-real`.
    variables: dict[str, str] = field(default_factory=dict)
    wheel_pages: WheelPages | None = None
    #: The compiler that it starts as it runs, unless the package `precompiled_by` is there.
    run_time_compiler: Literal["nvcc", "cc"] | None = None
    precompiled_by: str | None = None
    #: The names under which such a package is imported.
    modules: tuple[str, ...] = ()
    evidence: str


class FrameworkBuilding(Row, frozen=True):
    """What an extension of a framework needs in order to compile."""

    #: The conda packages with the headers that the framework's own headers include.
    headers: tuple[str, ...] = ()
    cmake_headers: tuple[str, ...] = ()
    #: For each C++ standard, the first release that cannot do with an older one.
    first_to_need_cxx: dict[str, str] = field(default_factory=dict)


class _File(Row, frozen=True):
    """The model of data/source_packages/building.toml, whose comments explain each key."""

    channel_with_old_nvcc: str
    headers: dict[str, str]
    newest_gcc: dict[str, str]
    framework: dict[str, FrameworkBuilding]


@cache
def _data() -> _File:
    return load("source_packages/building", _File)


@cache
def _packages() -> dict[str, SourcePackage]:
    return load("source_packages/packages", dict[str, SourcePackage])


def source_package(name: str, version: str = UNKNOWN_VERSION) -> SourcePackage | None:
    """Return a project's row, if it covers this version."""
    row = _packages().get(name)
    if row and (version == UNKNOWN_VERSION or contains(row.versions, version.partition("+")[0])):
        return row
    return None


def framework_building(name: str | None) -> FrameworkBuilding:
    return _data().framework.get(name or "", FrameworkBuilding())


def header_patterns() -> dict[str, str]:
    """Return each conda package of headers, with a pattern for the text by which a source uses it."""
    return _data().headers


def newest_gcc(cuda: str) -> str | None:
    """Return the newest major version of gcc that an nvcc accepts. None where its conda package states that."""
    return next((gcc for versions, gcc in _data().newest_gcc.items() if contains(versions, cuda)), None)


def channel_with_old_nvcc() -> str:
    return _data().channel_with_old_nvcc
