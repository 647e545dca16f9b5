"""The rows of a framework's data file. docs/catalogue.md explains each key.

A range of versions is in conda's syntax. A row with no `versions` holds for every version.
"""

from __future__ import annotations

from msgspec import Struct

from ..model import Kernels, Manager
from .code import CodeRow
from .ranges import ANY


class _Row(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    versions: str = ANY


class ReleaseRow(Struct, frozen=True, forbid_unknown_fields=True):
    series: str | tuple[str, ...]
    #: The oldest and the newest Python.
    python: tuple[str, str]
    cuda: str = ANY
    cudnn: str | None = None
    companions: dict[str, str] = {}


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


class Companion(Struct, frozen=True, forbid_unknown_fields=True):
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


class DistributionRow(_Row, frozen=True):
    gpu: str
    cpu: str
    cpu_requires: tuple[str, ...] = ()


class CapRow(_Row, frozen=True):
    requirement: str
    why: str
    manager: Manager | None = None


class PythonLimitRow(_Row, frozen=True):
    feature: str
    newest: str


class FailureRow(_Row, frozen=True):
    cards: str
    what: str
    evidence: str
    cuda: str = ANY
    manager: Manager | None = None
    limited: bool = False


class FeatureNeedsRow(_Row, frozen=True):
    feature: str
    platform: str
    cards: str
    packages: tuple[str, ...]


class SystemPackageRow(_Row, frozen=True):
    platform: str
    spec: str


class VariableRow(_Row, frozen=True):
    name: str
    value: str
    evidence: str


class HintRow(Struct, frozen=True, forbid_unknown_fields=True):
    """Advice for a platform, given either with a refusal's cause or with a kind of kernels."""

    platform: str
    text: str
    cards: str = ANY
    cause: str | None = None
    kernels: Kernels | None = None


class SelfTestTitles(Struct, frozen=True, forbid_unknown_fields=True):
    gpu: str
    cpu: str
