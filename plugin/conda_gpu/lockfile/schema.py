"""The form of conda-gpu's own record inside a lock. It is JSON, in `metadata.custom_metadata.conda_gpu`.

Each format only added keys, so these models read all of them:

1. The specs, the frameworks and the machines.
2. Deferred requirements and variables.
3. Variables whose values are withheld.
4. The rest of the request, and each package's GPU facts.
5. Sources with their recipes and their toolchain, and a project's extras and groups.

A lock that needs no key of format 5 is written as format 4, so that older releases can still read it.
"""

from __future__ import annotations

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from ..model import Compiles, Evidence, Stack

FORMAT = 5
FORMAT_WITHOUT_SOURCES = 4

#: One line of text, with no control characters.
Line = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z", max_length=2000)]
Version = Annotated[str, Meta(pattern=r"\A\d[\w.+]*\Z", max_length=100)]
Name = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_][A-Za-z0-9_.-]*\Z", max_length=200)]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
ComputeCapability = Annotated[str, Meta(pattern=r"\A\d{1,2}\.\d\Z")]


class _Model(Struct, frozen=True, omit_defaults=True):
    pass


class BuildCodeRecord(_Model, frozen=True, tag="build", tag_field="of"):
    sass: Annotated[tuple[ComputeCapability, ...], Meta(min_length=1)]
    partial: tuple[ComputeCapability, ...] = ()
    ptx: tuple[ComputeCapability, ...] = ()
    ptx_cuda: Version = "0"


class LibraryCodeRecord(_Model, frozen=True, tag="library", tag_field="of"):
    name: Line
    #: How many fatbins hold each set of targets, such as `70,75+75@8.5`.
    fatbins: Annotated[dict[str, Annotated[int, Meta(gt=0)]], Meta(min_length=1)]


class FailureRecord(_Model, frozen=True):
    cards: Line
    cuda: Line
    what: Line
    limited: bool = False


class BuiltForRecord(_Model, frozen=True):
    framework: Line
    versions: Line
    links: bool


class FactsRecord(_Model, frozen=True):
    title: Line
    evidence: Evidence
    code: tuple[BuildCodeRecord | LibraryCodeRecord, ...] = ()
    cpu_build: bool = False
    needs_cuda: Line | None = None
    needs_cudnn: Line | None = None
    provides_cuda: Version | None = None
    provides_cudnn: Version | None = None
    own_runtime: bool = False
    ptx_is_optional: bool = False
    needs_ptxas: bool = False
    needs_libdevice: bool = False
    needs_nccl: bool = False
    compiles_at_run_time: bool = False
    needs_avx: bool = False
    glibc: Version | None = None
    failures: tuple[FailureRecord, ...] = ()
    static_cuda: Annotated[str, Meta(pattern=r"\A\d{1,2}\.\d{1,2}\Z")] | None = None
    built_for: BuiltForRecord | None = None
    defect: Line | None = None
    modules: tuple[Annotated[str, Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_.]*\Z")], ...] = ()
    binaries: tuple[Line, ...] = ()
    needs_numpy_1: bool = False


class SourceRecord(_Model, frozen=True):
    #: A local source has a path from the lock's folder. One on the index has neither a path nor an address.
    path: Line | None = None
    address: Line = ""
    editable: bool = False
    settings: tuple[Line, ...] = ()


class BuildRecord(_Model, frozen=True):
    """A package that is built from source. `Recipe` explains the keys."""

    source: SourceRecord
    #: A source that no index has is not in the list of packages, so these three are given for it here.
    version: Line | None = None
    sha256: Sha256 | None = None
    dependencies: dict[Name, Line] = field(default_factory=dict)
    commit: Annotated[str, Meta(pattern=r"\A[0-9a-f]{40,64}\Z")] | None = None
    compiles: Compiles = "nothing"
    framework: Name | None = None
    cxx_standard: int | None = None
    tools: tuple[Name, ...] = ()
    switches: tuple[Name, ...] = ()
    requires: tuple[Line, ...] = ()
    requires_python: Line | None = None
    complete: bool = True
    carried: Sha256 | None = None


class ToolRecord(_Model, frozen=True):
    """A conda package of the toolchain."""

    url: Line
    sha256: Sha256 | None = None
    md5: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")] | None = None


class RequestRecord(_Model, frozen=True):
    """What a request holds beyond its specs, its wheel requirements and `nvcc`."""

    cpu: bool = False
    default_framework: bool = True
    frameworks: tuple[Line, ...] = ()
    unfitted: tuple[Line, ...] = ()
    constraints: tuple[Line, ...] = ()
    from_source: tuple[Line, ...] = ()
    # Each of these lists entries by their position in the specs followed by the wheel requirements.
    any_build: tuple[int, ...] = ()
    dated: tuple[int, ...] = ()
    prefer_wheel: tuple[int, ...] = ()
    sources: dict[str, SourceRecord] = field(default_factory=dict)


class DeferredRecord(_Model, frozen=True, kw_only=True):
    name: Line
    #: A local requirement has a path from the lock's folder. Any other has a source.
    path: Line | None = None
    source: Line | None = None
    extras: Line
    editable: bool
    reproducible: bool
    locked: bool = False


class ServesRecord(_Model, frozen=True):
    driver: Line | None
    compute_capabilities: tuple[Line, ...]


class PlatformRecord(_Model, frozen=True):
    frameworks: tuple[Stack, ...]
    #: Each is a machine file's document.
    machines: tuple[Any, ...]
    serves: ServesRecord | None
    #: The number of packages. A list that was cut short between two packages is still good YAML.
    count: int
    #: These are given only where they differ from the record's own. A project's may differ by platform.
    specs: tuple[str, ...] | None = None
    pip: tuple[str, ...] | None = None
    nvcc: bool = False
    request: RequestRecord | None = None
    #: The keys are `MANAGER:NAME`.
    facts: dict[str, FactsRecord] = field(default_factory=dict)
    deferred: tuple[DeferredRecord, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    withheld_variables: tuple[str, ...] = ()
    tied: tuple[Line, ...] = ()
    overrides: tuple[Line, ...] = ()
    constraints: tuple[Line, ...] = ()
    builds: dict[Name, BuildRecord] = field(default_factory=dict)
    toolchain: tuple[ToolRecord, ...] = ()


class ProjectRecord(_Model, frozen=True):
    #: The paths are from the lock's folder.
    files: tuple[str, ...]
    templates: tuple[str, ...]
    specs: tuple[str, ...]
    pip: tuple[str, ...]
    nvcc: bool
    digest: str
    extras: tuple[Line, ...] = ()
    groups: tuple[Line, ...] = ()


class Record(_Model, frozen=True, kw_only=True):
    format: int
    specs: tuple[str, ...]
    pip: tuple[str, ...]
    project: ProjectRecord | None = None
    platforms: dict[str, PlatformRecord]
