"""What is known beforehand of GPU packages other than the frameworks. Each has a file in data/gpu_packages.

The rows spare downloads, and hold what no binary shows. A wheel with no row is read and judged all the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from msgspec import field

from ..model import PLATFORMS, BuiltFor, Capability, GpuFacts, Libraries
from .library_code import LibraryCode, Targets
from .ranges import ANY, contains, intersect
from .scanned_code import ScannedCode
from .tables import DATA, MajorMinor, Row, load


class ReleaseRow(Row, frozen=True, kw_only=True):
    """A range of releases whose wheels need the same."""

    versions: str
    platforms: tuple[str, ...]
    #: The ranges of CUDA and cuDNN whose library files it loads from the environment.
    cuda: str | None = None
    cudnn: str | None = None
    #: The CUDA whose runtime is linked in or bundled. The driver must be able to run it.
    static_cuda: MajorMinor | None = None
    #: A compute capability, and the CUDA that takes the place of `static_cuda` for the cards from there on.
    static_cuda_from: tuple[MajorMinor, MajorMinor] | None = None
    #: The GPU code that a card must be able to run, as in `75,80,90a+80@8.5`. Empty where none is essential.
    code: str = ""
    #: The versions of the package's framework that it works with.
    framework_versions: str = ANY
    #: The wheel works, but has no GPU code.
    cpu_only: bool = False
    #: Why it cannot work on any GPU, as the rest of a sentence that starts with its name.
    defect: str | None = None
    #: Limits that it needs on other packages and does not declare, as PEP 508 requirements.
    caps: tuple[str, ...] = ()
    #: The specs of conda packages that it needs and does not declare.
    conda_needs: tuple[str, ...] = ()
    #: Set where cuBLAS is all that it loads. This wheel has that cuBLAS, and can stand beside another CUDA.
    cublas_wheel: str | None = None
    evidence: str


class OldCards(Row, frozen=True, kw_only=True):
    """A limit of a package that has one library for each CUDA: only some of them have code for older cards."""

    #: The cards under this compute capability are meant.
    below: MajorMinor
    #: The range of CUDA whose libraries have code for them.
    cuda: str


class Variant(Row, frozen=True, kw_only=True):
    """What a bare name may stand for, as `cudf` does for `cudf-cu12`."""

    #: A project's name, perhaps with an extra.
    requirement: str
    #: The range of CUDA that the environment must have for it.
    cuda: str = ANY
    platforms: tuple[str, ...] = PLATFORMS

    @property
    def name(self) -> str:
        return self.requirement.partition("[")[0]


class GpuPackage(Row, frozen=True, eq=False, kw_only=True):
    """One data file. The file's name is the project's name on the wheel index."""

    #: The names under which it is imported.
    modules: tuple[str, ...] = ()
    #: The framework that it runs on, whether or not it declares that.
    framework: str | None = None
    #: Its binaries link to the framework's.
    links_framework: bool = False
    #: The wheels that own the same files. It stands in for them where a dependency asks for one.
    replaces: tuple[str, ...] = ()
    #: It chooses among its libraries as it runs, or works without them, so reading them does not tell what it needs.
    optional_libraries: bool = False
    #: Its rows count only where it is asked for by name. The packages that depend on it work without its GPU side.
    only_if_requested: bool = False
    #: What to tell a user who gets a release with no GPU code.
    cpu_advice: str | None = None
    old_cards: OldCards | None = None
    #: The newest CUDA comes first.
    variants: tuple[Variant, ...] = ()
    #: Newest first.
    releases: tuple[ReleaseRow, ...] = field(name="release", default=())

    def release(self, version: str, platform: str) -> ReleaseRow | None:
        public = version.partition("+")[0]
        return next(
            (row for row in self.releases if platform in row.platforms and contains(row.versions, public)), None
        )

    def facts(self, name: str, version: str, row: ReleaseRow, cards: Sequence[Capability] = ()) -> GpuFacts:
        cuda = row.cuda
        if self.old_cards and any(card < Capability.parse(self.old_cards.below) for card in cards):
            cuda = intersect(cuda or ANY, self.old_cards.cuda)
        static_cuda = row.static_cuda
        if row.static_cuda_from and any(card >= Capability.parse(row.static_cuda_from[0]) for card in cards):
            static_cuda = row.static_cuda_from[1]
        code = (ScannedCode(LibraryCode.of("", {Targets.parse(row.code): 1})),) if row.code else ()
        return GpuFacts(
            title=f"{name} {version}",
            evidence="catalogue",
            code=code,
            cpu_build=row.cpu_only,
            needs=Libraries(cuda, row.cudnn),
            static_cuda=static_cuda,
            built_for=BuiltFor(self.framework, row.framework_versions, self.links_framework)
            if self.framework
            else None,
            defect=row.defect,
            modules=self.modules,
        )


@cache
def names() -> frozenset[str]:
    return frozenset(path.stem for path in (DATA / "gpu_packages").glob("*.toml"))


@cache
def gpu_package(name: str) -> GpuPackage | None:
    """Return the rows of a project, by its normalized name on the wheel index."""
    return load(f"gpu_packages/{name}", GpuPackage) if name in names() else None


def variant_names(name: str) -> list[str]:
    """Return the projects that may be installed for a bare name."""
    known = gpu_package(name)
    return [variant.name for variant in known.variants] if known else []


def bare_name(name: str) -> str:
    """Return the name that a project is a variant of, or else its own name."""
    stem = name.rpartition("-")[0]
    return stem if name in variant_names(stem) else name
