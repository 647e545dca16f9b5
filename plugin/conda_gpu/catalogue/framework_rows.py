"""The rows of a framework's data file. docs/catalogue.md explains each key.

A range of versions is in conda's syntax. A row with no `versions` holds for every version.
"""

from __future__ import annotations

from msgspec import field

from ..model import Kernels, Manager
from .code import Code
from .cuda import Architectures, toolkit_for_ptx
from .ranges import ANY
from .tables import Row


class CodeRow(Row, frozen=True, kw_only=True):
    """The keys with which a row lists GPU code."""

    sass: Architectures
    partial: str = ""
    ptx: str = ""
    ptx_isa: str | None = None
    evidence: str

    @property
    def code(self) -> Code:
        ptx_cuda = toolkit_for_ptx(self.ptx_isa) if self.ptx_isa else "0"
        assert ptx_cuda, f"cuda.toml has no PTX version {self.ptx_isa}"
        return Code.parse(self.sass, self.partial, self.ptx, ptx_cuda)


class _VersionedRow(Row, frozen=True, kw_only=True):
    versions: str = ANY


class ReleaseRow(Row, frozen=True):
    series: str | tuple[str, ...]
    #: The oldest and the newest Python.
    python: tuple[str, str]
    cuda: str = ANY
    cudnn: str | None = None
    companions: dict[str, str] = field(default_factory=dict)


class WheelRow(CodeRow, frozen=True, kw_only=True):
    versions: str
    platforms: tuple[str, ...]
    #: The CUDA and cuDNN that the wheel accepts, where they differ from the release's.
    cuda: str | None = None
    cudnn: str | None = None
    distribution: str | None = None
    local: str | None = None
    requires: tuple[str, ...] = ()
    selects: tuple[str, ...] = ()


class CondaBuildRow(CodeRow, frozen=True, kw_only=True):
    #: A regular expression for the build string.
    build: str
    cuda: str
    versions: str = ANY
    own_runtime: bool = False


class Companion(Row, frozen=True):
    """A package whose version must follow the framework's."""

    name: str
    other_names: tuple[str, ...] = ()
    #: It is installed without being asked for.
    always: bool = False
    #: It is built against one build of the framework, so it must come from the same place.
    compiled: bool = False
    #: The platforms on which its GPU wheels may lack the label that the framework's have.
    unlabelled_on: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.other_names


class DistributionRow(_VersionedRow, frozen=True):
    gpu: str
    cpu: str
    cpu_requires: tuple[str, ...] = ()


class CapRow(_VersionedRow, frozen=True):
    requirement: str
    why: str
    manager: Manager | None = None


class PythonLimitRow(_VersionedRow, frozen=True):
    feature: str
    newest: str


class FailureRow(_VersionedRow, frozen=True):
    cards: str
    what: str
    evidence: str
    cuda: str = ANY
    manager: Manager | None = None
    limited: bool = False


class FeatureNeedsRow(_VersionedRow, frozen=True):
    feature: str
    platform: str
    cards: str
    packages: tuple[str, ...]


class SystemPackageRow(_VersionedRow, frozen=True):
    platform: str
    spec: str


class VariableRow(_VersionedRow, frozen=True):
    name: str
    value: str
    evidence: str


class HintRow(Row, frozen=True):
    """Advice for a platform, given either with a refusal's cause or with a kind of kernels."""

    platform: str
    text: str
    cards: str = ANY
    cause: str | None = None
    kernels: Kernels | None = None


class SelfTestTitles(Row, frozen=True):
    gpu: str
    cpu: str
