"""Why something cannot be used, as data. explain/conflicts.py turns each kind into words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from packaging.requirements import Requirement

from .catalogue.frameworks import Build, Framework
from .catalogue.ranges import order
from .errors import Cause
from .model import Driver, Gpu, Manager

#: How far a candidate got. It is screened by the catalogue, prepared from the indexes, solved by conda and by the wheel
#: resolver, and last its packages are judged.
Stage = Literal["screening", "preparing", "conda", "wheels", "judging"]

#: The causes that `--allow-unsupported` can overrule.
UNSUPPORTED = (Cause.CARD_TOO_OLD, Cause.CARD_TOO_NEW, Cause.DRIVER_TOO_OLD, Cause.CPU_TOO_OLD)

#: Where several causes hold, the one with the lowest number is reported.
_PRECEDENCE = {
    Cause.WRONG_PLATFORM: 0,
    Cause.CONFLICT: 1,
    Cause.UNSUPPORTED_FRAMEWORK: 1,
    Cause.NO_GPU_BUILD: 2,
    Cause.CPU_BUILD: 2,
    Cause.MISSING_LIBRARY: 2,
    Cause.WRONG_LIBRARY: 2,
    Cause.CARD_TOO_OLD: 3,
    Cause.CARD_TOO_NEW: 3,
    Cause.DRIVER_TOO_OLD: 4,
    Cause.CPU_TOO_OLD: 5,
    Cause.SYSTEM_TOO_OLD: 5,
    Cause.NOT_IN_CHANNELS: 6,
    Cause.DOWNLOAD_FAILED: 7,
}


class Detail(Struct, frozen=True):
    """The particulars of one kind of conflict. A `subject` is a name such as `TensorFlow 2.10.1` or `CUDA 11.8`."""


@dataclass(frozen=True)
class Conflict:
    cause: Cause
    detail: Detail
    #: The packages at fault other than `builds`, the likeliest first. The names are the wheel index's.
    packages: tuple[str, ...] = ()
    #: The builds of the frameworks that were being tried, and the Python.
    builds: tuple[Build, ...] = ()
    python: str | None = None
    stage: Stage = "screening"
    #: Why the build could not be had even if it fitted. None where the channels or the index have it.
    unavailable: Conflict | None = None

    @property
    def driver(self) -> str | None:
        """The oldest driver that would end the conflict, if one would."""
        return self.detail.needed if isinstance(self.detail, OldDriver) else None

    @property
    def limited(self) -> bool:
        """Whether only some functions fail."""
        return isinstance(self.detail, KnownToFail) and self.detail.limited

    @property
    def passed_screening(self) -> bool:
        """Whether the builds fitted the machines and the request's own versions."""
        return self.stage != "screening"

    @property
    def reached_a_solver(self) -> bool:
        return self.stage not in ("screening", "preparing")


class ConflictError(Exception):
    """Ends the attempt at one candidate."""

    def __init__(self, conflict: Conflict) -> None:
        super().__init__(conflict)
        self.conflict = conflict


def most_serious(conflicts: Iterable[Conflict]) -> Conflict | None:
    """Choose the one to report, of several that hold at once. Of two drivers, only the newer ends both."""
    newest_driver_first = sorted(conflicts, key=lambda conflict: order(conflict.driver or "0"), reverse=True)
    return min(newest_driver_first, key=lambda conflict: (conflict.limited, _PRECEDENCE[conflict.cause]), default=None)


def nearest_miss(conflicts: Iterable[Conflict]) -> Conflict:
    """Choose the one that came nearest to working, of several that each stop another option."""
    return min(conflicts, key=distance)


def distance(conflict: Conflict) -> tuple[object, ...]:
    """Return a key that sorts conflicts by how far from working they are."""
    # A clash between packages that are all there is nearer to working than a missing file.
    clashed = conflict.passed_screening and conflict.cause is Cause.CONFLICT
    # Nearest of all is a solve that succeeded, and brought a package that does not fit.
    return (
        conflict.stage != "judging",
        not clashed,
        -_PRECEDENCE[conflict.cause],
        not conflict.limited,
        order(conflict.driver or "0"),
    )


# Between a package and a machine. `user` names the package that loads the subject, if one does.


class NoGpuBuild(Detail, frozen=True):
    subject: str
    platform: str


class NoCode(Detail, frozen=True):
    subject: str
    gpu: Gpu
    user: str | None = None


class KnownToFail(Detail, frozen=True):
    subject: str
    gpu: Gpu
    what: str
    limited: bool = False
    user: str | None = None


class UnknownToCompiler(Detail, frozen=True):
    """The subject compiles kernels as it runs, with a CUDA that is older than the card."""

    subject: str
    cuda: str
    gpu: Gpu


class OldDriver(Detail, frozen=True):
    subject: str
    needed: str
    present: Driver
    user: str | None = None
    #: The card for which the driver would have to compile the subject's PTX.
    compiles_for: Gpu | None = None


class Defective(Detail, frozen=True):
    subject: str
    what: str


class WrongFramework(Detail, frozen=True):
    subject: str
    build: Build
    #: The versions that the subject works with. None where the version is right, and it needs the wheel of it.
    versions: str | None


class BuiltForNumpy1(Detail, frozen=True):
    subject: str


class NoAvx(Detail, frozen=True):
    subject: str


class OldGlibc(Detail, frozen=True):
    subject: str
    #: A version or a range. None where each of the subject's builds needs another.
    needed: str | None
    present: str


# Between a package and the CUDA runtime.


class NoSuchCudnn(Detail, frozen=True):
    cudnn: str
    cuda: str


class WrongRuntime(Detail, frozen=True):
    subject: str
    library: Literal["CUDA", "cuDNN"]
    needed: str
    present: str | None


class UnknownCuda(Detail, frozen=True):
    subject: str
    cuda: str


class RuntimeNotShared(Detail, frozen=True):
    subject: str


class NoCommonRuntime(Detail, frozen=True):
    frameworks: tuple[Framework, ...]


class RuntimeUnavailable(Detail, frozen=True):
    #: The versions of CUDA that would fit, oldest first.
    toolkits: tuple[str, ...]
    cudnn: str | None
    manager: Manager
    #: A channel that has one of them, and is not configured.
    channel: str | None


class NoNvcc(Detail, frozen=True):
    cuda: str


# About a whole lock, or an installed environment.


class WrongPlatform(Detail, frozen=True):
    locked: tuple[str, ...]
    platform: str


class NoRuntime(Detail, frozen=True):
    subject: str


class CpuOnly(Detail, frozen=True):
    #: The CPU builds that it holds. Empty where it holds no framework.
    subjects: tuple[str, ...]


class HoldsNoGpuCode(Detail, frozen=True):
    subject: str


# Between a build and the request.


class Contradiction(Detail, frozen=True):
    """The builds need some versions of a package, and the request asks for others."""

    name: str
    versions: str
    asked: tuple[str, ...]
    why: str | None = None


class NoSuchPython(Detail, frozen=True):
    #: The Pythons that the build has, newest first.
    pythons: tuple[str, ...]
    asked: tuple[str, ...]


class NeedsCondaRuntime(Detail, frozen=True):
    asked: tuple[str, ...]


class NoCompanion(Detail, frozen=True):
    name: str


class PipConstraint(Detail, frozen=True):
    constraint: str


class CpuBuildAsked(Detail, frozen=True):
    asked: str


class CudaWithCpu(Detail, frozen=True):
    asked: tuple[str, ...]


class EmptyRange(Detail, frozen=True):
    asked: tuple[str, ...]


class OlderThanCatalogue(Detail, frozen=True):
    framework: Framework


class WheelRuntimeAlone(Detail, frozen=True):
    """NVIDIA's wheels are asked for, with no framework to load them."""


# About what the channels and the index hold.


class UnknownPackage(Detail, frozen=True):
    """A package of the request that its manager does not have."""

    name: str
    asked: str
    manager: Manager
    platform: str
    #: The manager has other versions of it.
    name_exists: bool = False


class OnlySource(Detail, frozen=True):
    """A `--pip` requirement that has a source release, and no wheel for the platform."""

    asked: str
    platform: str


class NoBuilds(Detail, frozen=True):
    asked: tuple[str, ...]
    cpu: bool
    wheels_allowed: bool


class NotInChannels(Detail, frozen=True):
    spec: str
    platform: str


class NotOnIndex(Detail, frozen=True):
    name: str
    versions: str
    #: Set where the index may have it for other platforms or Pythons.
    platform: str | None = None


class NoCompanionBuild(Detail, frozen=True):
    name: str
    versions: str
    manager: Manager


class NotInEither(Detail, frozen=True):
    name: str
    versions: str


class OnlyAtVendor(Detail, frozen=True):
    """The build fits, and only its framework's own index has it."""


class CpuWheelOnIndex(Detail, frozen=True):
    subject: str


class NoGpuBuildInChannels(Detail, frozen=True):
    spec: str
    #: None where they have none for any CUDA.
    cuda: str | None = None


class IndexUnreadable(Detail, frozen=True):
    #: The wheel index's own message and advice.
    message: str
    advice: tuple[str, ...]


# Between packages.


class NoBuildForPython(Detail, frozen=True):
    spec: str
    #: The Pythons that it does have builds for, newest first.
    pythons: tuple[str, ...]


class RuledOut(Detail, frozen=True):
    """Every build of `spec` needs another version of `name` than the one that the plan allows."""

    spec: str
    name: str
    allowed: str
    #: The range that its newest build depends on. None where that build only constrains `name`.
    needed: str | None


class NeedsCondaBuild(Detail, frozen=True):
    """`spec` depends on conda's package `name`, which would overwrite a wheel."""

    spec: str
    name: str


class NoVersionLeft(Detail, frozen=True):
    name: str
    versions: str


class PythonTooNew(Detail, frozen=True):
    asked: tuple[str, ...]
    newest: str


class CondaUnsolvable(Detail, frozen=True):
    #: The solver's own text.
    explanation: str
    #: Set where these specs alone have no solution.
    asked: tuple[str, ...] = ()
    #: They were solved inside the limits of the builds.
    beside_builds: bool = True


class WheelsUnresolvable(Detail, frozen=True):
    #: The resolver's own text.
    explanation: str
    #: A requirement that no wheel meets, even taken alone.
    missing: Requirement | None = None
