"""The values that pass between the parts: machines, requests, packages, locks and findings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal, NamedTuple, Protocol
from urllib.parse import unquote

from .errors import Cause

PLATFORMS = ("linux-64", "linux-aarch64", "win-64")

Manager = Literal["conda", "pip"]
Severity = Literal["error", "warning", "info"]
Kernels = Literal["native", "jit", "none"]
#: How a card runs some GPU code. native: as machine code. partial: machine code for some kernels, and PTX for the
#: rest. jit: as PTX only, which the driver must compile.
Support = Literal["native", "partial", "jit", "none"]
#: Where facts come from: a scan of the file itself, a row of the catalogue, or what the package declares.
Evidence = Literal["binary", "catalogue", "metadata"]
Compiles = Literal["nothing", "c++", "cuda"]


class Capability(NamedTuple):
    """A compute capability, such as 8.6."""

    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> Capability:
        """Read `8.6`. Raises ValueError for anything else."""
        major, minor = text.split(".")
        return cls(int(major), int(minor))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: Capability
    memory_mib: int | None = None
    #: The memory that was free at the moment of detection.
    free_mib: int | None = field(default=None, compare=False)

    @property
    def label(self) -> str:
        """The card as a message names it."""
        return f"the {self.name} (compute {self.capability})"


@dataclass(frozen=True)
class Driver:
    #: The version as NVIDIA spells it. None where only the CUDA version is known (Jetson, CONDA_OVERRIDE_CUDA).
    version: str | None
    #: The newest CUDA that the driver reports, as `major.minor`.
    cuda: str


@dataclass(frozen=True)
class Machine:
    platform: str
    #: None only where there are no cards either.
    driver: Driver | None
    #: The cards that a plan must serve: those that CUDA_VISIBLE_DEVICES leaves.
    gpus: tuple[Gpu, ...]
    glibc: str | None = None
    avx: bool = True
    #: Linux under WSL2, where the driver version is Windows' own.
    wsl: bool = False
    #: The driver and cards were read from the computer we run on, so a self-test can use them.
    local: bool = False
    #: What was assumed or hidden, one line each, for the user.
    notes: tuple[str, ...] = ()
    #: What the user calls it: the name of its file, or of its cluster node.
    label: str = field(default="", compare=False)
    #: The start of a command line that runs a program on it, such as srun's. Empty where it is out of reach.
    launcher: tuple[str, ...] = field(default=(), compare=False)

    @property
    def windows(self) -> bool:
        return self.platform.startswith("win-")


@dataclass(frozen=True)
class Source:
    """Where a package comes from, and how it is built, if that is not simply the index's best file."""

    #: An absolute path, or an address with no credentials. It is empty for the index's source distribution.
    location: str = ""
    editable: bool = False
    #: The build backend's settings, each as KEY=VALUE.
    settings: tuple[str, ...] = ()
    #: The address as the user wrote it, credentials and all. No lock holds it.
    written: str = field(default="", compare=False, repr=False)

    @property
    def is_local(self) -> bool:
        return PurePath(self.location).is_absolute()

    @property
    def is_repository(self) -> bool:
        return self.location.startswith("git+")

    def __str__(self) -> str:
        return f"-e {self.location}" if self.editable else self.location


@dataclass(frozen=True)
class RequestEntry:
    """One package that is asked for."""

    #: A conda match spec, or a PEP 508 requirement. It holds no password.
    text: str
    manager: Manager
    #: With `required`, a package that has GPU builds must get one.
    gpu: Literal["required", "any"] = "required"
    #: Prefer versions of this wheel, and of its dependencies, that were released near the framework's date.
    dated: bool = False
    #: If this is a framework, take its wheel where conda has a build of the same version.
    prefer_wheel: bool = False
    #: With a source, the name in `text` is only a guess until the source has been read.
    source: Source | None = None


@dataclass(frozen=True)
class Request:
    """What was asked for. Each command edits a request and solves it, and the lock stores it."""

    entries: tuple[RequestEntry, ...] = ()
    cpu: bool = False
    #: Add CUDA's compiler.
    nvcc: bool = False
    #: Add the default framework if nothing else uses the GPU.
    default_framework: bool = True
    #: The frameworks to fit to the cards although no entry names them.
    frameworks: tuple[str, ...] = ()
    #: The frameworks to leave as CPU builds if they come in as dependencies.
    unfitted: tuple[str, ...] = ()
    #: PEP 508 requirements that limit a package only if it is needed.
    constraints: tuple[str, ...] = ()
    #: The packages that pip installs from source afterwards. The solve takes them as present.
    from_source: tuple[str, ...] = ()

    @property
    def specs(self) -> tuple[str, ...]:
        return tuple(entry.text for entry in self.entries if entry.manager == "conda")

    @property
    def pip(self) -> tuple[str, ...]:
        return tuple(entry.text for entry in self.entries if entry.manager == "pip")


class GpuCode(Protocol):
    """The GPU code of a build or of one library file."""

    @property
    def filename(self) -> str | None:
        """The library's file name. None where this stands for a whole build."""

    @property
    def newest(self) -> Capability:
        """The newest architecture that it was compiled for."""

    def support(self, card: Capability) -> Support: ...

    def driver_cuda(self, card: Capability) -> str | None:
        """Return the CUDA version that the driver must have to compile its PTX. None if the card needs no PTX."""


class Libraries(NamedTuple):
    """A version, or a range of versions, of CUDA and of cuDNN. None stands for a library that plays no part."""

    cuda: str | None = None
    cudnn: str | None = None


class KnownFailure(NamedTuple):
    """Cards on which a package has code and still fails."""

    #: A range of compute capabilities, and the range of CUDA on which it happens.
    cards: str
    cuda: str
    what: str
    #: Only some functions fail, so a program that uses none of them works.
    limited: bool


class BuiltFor(NamedTuple):
    """The framework that a package runs on."""

    framework: str
    #: The range of the framework's versions that it works with.
    versions: str
    #: Its binaries link to the framework's.
    links: bool


@dataclass(frozen=True)
class GpuFacts:
    """What one package file needs in order to use a GPU, and what it gives to others."""

    #: The package as a message names it, such as `TensorFlow 2.10.1`.
    title: str
    evidence: Evidence
    #: Each of these must serve every card.
    code: tuple[GpuCode, ...] = ()
    #: It is the CPU build of a package that also has GPU builds.
    cpu_build: bool = False
    #: The ranges of versions that it can load.
    needs: Libraries = field(default_factory=Libraries)
    #: The versions that it holds.
    provides: Libraries = field(default_factory=Libraries)
    #: It holds its CUDA and cuDNN, or names the exact wheels of them.
    own_runtime: bool = False
    #: It has machine code for all that it needs, so a driver that cannot compile its PTX does no harm.
    ptx_is_optional: bool = False
    needs_ptxas: bool = False
    needs_libdevice: bool = False
    #: It is built with NCCL's headers at hand, so it may link to NCCL.
    needs_nccl: bool = False
    #: It compiles its kernels with NVRTC as the program runs.
    compiles_at_run_time: bool = False
    needs_avx: bool = False
    #: The oldest glibc that it runs on, where its metadata does not say.
    glibc: str | None = None
    failures: tuple[KnownFailure, ...] = ()
    #: The CUDA whose runtime is linked into it. The driver must run that, whatever the environment holds.
    static_cuda: str | None = None
    built_for: BuiltFor | None = None
    #: Why it cannot work on any GPU, as the rest of a sentence that starts with its title.
    defect: str | None = None
    #: The names under which a wheel is imported.
    modules: tuple[str, ...] = ()
    #: A wheel's libraries that use CUDA, by their paths from site-packages.
    binaries: tuple[str, ...] = ()
    #: One of its modules was built for NumPy 1, and fails to import beside NumPy 2.
    needs_numpy_1: bool = False


@dataclass(frozen=True)
class Recipe:
    """What is known of a package's build before any of its code runs."""

    source: Source = Source()
    #: The commit of a repository.
    commit: str | None = None
    compiles: Compiles = "nothing"
    #: The framework that its build imports.
    framework: str | None = None
    #: The C++ standard that its build insists on, such as 17.
    cxx_standard: int | None = None
    #: The conda packages that its build needs besides the compilers, such as `libcublas-dev`.
    tools: tuple[str, ...] = ()
    #: The environment variables that its build reads.
    switches: tuple[str, ...] = ()
    #: Its requirements, with their markers and extras.
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    #: False where only a build can tell all that it requires.
    complete: bool = True
    #: The sha256 of the built wheel that lies beside the lock, in a folder of downloads.
    carried: str | None = None


@dataclass(frozen=True)
class Package:
    """One file to install, from either manager. Its address holds no password, but may hold a token."""

    name: str
    version: str
    manager: Manager
    url: str
    sha256: str | None = None
    md5: str | None = None
    build: str | None = None
    size: int | None = None
    #: Name to version range, in the manager's own syntax.
    dependencies: Mapping[str, str] = field(default_factory=dict)
    #: None for a package that is not known to have any part in using the GPU.
    facts: GpuFacts | None = field(default=None, compare=False)
    #: With a recipe, the address and the sha256 are those of a source, which is built into a wheel.
    recipe: Recipe | None = None

    @property
    def is_direct_source(self) -> bool:
        """Whether it is built from a folder, a repository or an archive that no index lists."""
        return bool(self.recipe and self.recipe.source.location)

    @property
    def depends(self) -> list[str]:
        """A conda package's dependencies as conda spells them."""
        return [f"{name} {limit}".strip() for name, limit in self.dependencies.items()]

    @property
    def filename(self) -> str:
        return unquote(self.url.partition("?")[0].rpartition("/")[2])


@dataclass(frozen=True)
class Stack:
    """A framework with the CUDA runtime under it."""

    name: str
    version: str
    manager: Manager
    cuda: str | None
    cudnn: str | None
    kernels: Kernels


@dataclass(frozen=True)
class Deferred:
    """A requirement that the environment's pip installs after the locked packages."""

    #: The name is empty where only building it would tell.
    name: str
    #: A requirement, an address with no credentials, or an absolute path.
    source: str
    #: The extras of an address or a path, as in `[dev,test]`.
    extras: str = ""
    editable: bool = False
    #: The address as its file has it, credentials and all. No lock holds it.
    written: str = field(default="", compare=False, repr=False)
    #: The lock holds what it depends on, so pip installs nothing else with it.
    locked: bool = False

    @property
    def is_local(self) -> bool:
        return PurePath(self.source).is_absolute()

    def __str__(self) -> str:
        option = "-e " if self.editable else ""
        return f"{option}{self.source}{self.extras}"


@dataclass(frozen=True)
class Variable:
    """An environment variable that activation sets."""

    name: str
    #: None where a lock has only the name, because the value may be a secret.
    value: str | None = field(repr=False)

    @staticmethod
    def is_plain(value: str) -> bool:
        """Say whether a value is safe to activate. conda puts it between quotes in a script, and escapes nothing."""
        return not re.search(r"""['"`\u2018-\u201e\x00-\x1f]|\$\(""", value)


@dataclass(frozen=True)
class Origin:
    """A command line that names project files, and what they said."""

    #: The paths are absolute.
    files: tuple[str, ...]
    templates: tuple[str, ...]
    specs: tuple[str, ...]
    pip: tuple[str, ...]
    nvcc: bool = False
    digest: str = ""
    #: The names that --extra and --group gave.
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


class Serves(NamedTuple):
    """The hardware that a lock works on."""

    #: The oldest driver for the lock's own machines. None for a lock with no CUDA.
    driver: str | None
    #: The cards that it serves under the newest driver.
    compute_capabilities: tuple[str, ...]


@dataclass(frozen=True)
class Lock:
    """Everything that an install needs."""

    platform: str
    channels: tuple[str, ...]
    packages: tuple[Package, ...]
    stacks: tuple[Stack, ...]
    machines: tuple[Machine, ...]
    request: Request = Request()
    #: The project files that the request was made from. `request` is then what they came to on this platform.
    origin: Origin | None = None
    deferred: tuple[Deferred, ...] = ()
    variables: tuple[Variable, ...] = ()
    #: The wheels that a project takes from an index or an address of its own. No other source may stand in for those.
    tied: tuple[str, ...] = ()
    #: A project's requirements that replace those of its wheels.
    overrides: tuple[str, ...] = ()
    #: A project's limits on what pip brings along with the deferred requirements.
    constraints: tuple[str, ...] = ()
    #: The conda packages that compile the sources. They are not installed in the environment.
    toolchain: tuple[Package, ...] = ()
    #: A summary for the file's readers. It is worked out just before the lock is written.
    serves: Serves | None = field(default=None, compare=False)

    def managed_by(self, manager: Manager) -> tuple[Package, ...]:
        return tuple(package for package in self.packages if package.manager == manager)

    @property
    def sources(self) -> tuple[Package, ...]:
        """The packages that are built from source."""
        return tuple(package for package in self.packages if package.recipe)

    @property
    def python(self) -> str:
        return next(package.version for package in self.managed_by("conda") if package.name == "python")


@dataclass(frozen=True)
class Finding:
    cause: Cause
    severity: Severity
    message: str
    fix: str
