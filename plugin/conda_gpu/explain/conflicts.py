"""The words for each kind of conflict."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import singledispatch

from .. import conflicts as c
from ..catalogue.cuda import CUDA_PACKAGES, toolkits
from ..catalogue.drivers import can_update
from ..catalogue.ranges import ANY, pythons_in
from ..conflicts import Conflict
from ..errors import Cause
from ..model import Machine


def clause(conflict: Conflict) -> str:
    """Say what the conflict is, with no capital and no full stop, so that it can stand inside a sentence.

    A solver's own explanation follows on further lines.
    """
    return _words(conflict.detail, conflict)


def sentence(conflict: Conflict) -> str:
    # A package's name keeps its case.
    text = re.sub(r"^(the|on|with|no|it|every)\b", lambda word: word[0].capitalize(), clause(conflict))
    return text if "\n" in text else f"{text}."


def advice(conflict: Conflict) -> list[str]:
    """Return what the user can do about this kind of conflict, whatever else the request holds."""
    match conflict.detail:
        case c.OnlyAtVendor():
            return [f"Add --vendor-index to take it from {conflict.builds[0].framework.title}'s own index."]
        case c.RuntimeUnavailable(channel=str(channel)):
            return [f"Add -c {channel}, which has that CUDA."]
        case c.NoNvcc():
            return ["Drop --nvcc. A package that must be compiled gets its nvcc without that option."]
        case c.IndexUnreadable(advice=notes):
            return list(notes)
        case c.OnlySource(asked=asked):
            return [f'To try building it all the same, ask for --pip "{asked} --no-binary :all:".']
        case c.CpuBuildAsked():
            return ["Add --cpu if that is what you want."]
    return []


def why_not_newer(release: str, obstacle: Conflict) -> str | None:
    """Say in a few words what stops a newer release. Return None for a kind of conflict that has no short form."""
    match obstacle.detail:
        case c.OldDriver(needed=needed):
            return f"{release} needs driver {needed}"
        case c.NoCode(gpu=gpu) | c.UnknownToCompiler(gpu=gpu):
            return f"{release} has no code for the {gpu.name}"
        case c.KnownToFail(gpu=gpu):
            return f"{release} is known to fail on the {gpu.name}"
        case c.NoGpuBuild(platform=platform):
            return f"the last with a GPU build for {platform}"
        case c.WrongRuntime() as detail:
            return f"{release} needs {_needed(detail)}"
        case c.WrongFramework(build=build):
            return f"the newest that was built for {build}"
        case c.Defective():
            return f"{release} cannot use a GPU"
        case c.NoAvx():
            return f"{release} needs a processor with AVX"
        case c.OldGlibc(needed=str(needed)):
            return f"{release} needs glibc {needed}"
        case c.Contradiction(asked=asked) | c.NoSuchPython(asked=asked) | c.NeedsCondaRuntime(asked=asked):
            return f"the newest that goes with {' '.join(asked)}"
    return None


def cuda_range(versions: str) -> str:
    """Write a range of CUDA that has alternatives as `11.8 to 12.6`, or as a list if it has gaps."""
    allowed = toolkits(versions)
    if "|" in versions and len(allowed) > 2 and allowed == toolkits(f">={allowed[-1]},<={allowed[0]}"):
        return f"{allowed[-1]} to {allowed[0]}"
    return ", ".join(reversed(allowed)) if "|" in versions and allowed else versions


def _needed(detail: c.WrongRuntime) -> str:
    return f"{detail.library} {cuda_range(detail.needed) if detail.library == 'CUDA' else detail.needed}"


def driver_advice(conflict: Conflict, machines: Sequence[Machine]) -> list[str]:
    """Advise a newer driver, if that ends the conflict and still supports every card."""
    if conflict.driver and all(can_update(machine, conflict.driver) for machine in machines):
        return [f"Update the NVIDIA driver to {conflict.driver} or newer."]
    return []


def joined(names: Iterable[object]) -> str:
    """Join names as `a, b and c`."""
    *first, last = list(map(str, names)) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def span(versions: Sequence[str]) -> str:
    """Give versions that are sorted oldest first as `3.5 to 3.7`."""
    return " to ".join(dict.fromkeys([versions[0], versions[-1]]))


def _builds(conflict: Conflict) -> str:
    """Name the builds that were tried. With no framework, what was tried is a CUDA."""
    if conflict.stage == "screening" and len(conflict.builds) == 1 and conflict.builds[0].manager == "conda":
        return f"conda's build of {conflict.builds[0]}"
    return " with ".join(map(str, conflict.builds)) or "the request"


def _loaded(subject: str, user: str | None) -> str:
    return f"{user} runs on {subject}, which" if user else subject


def _range(versions: str) -> str:
    return "" if versions == ANY else f" {versions}"


def _on_python(conflict: Conflict) -> str:
    return f" on Python {conflict.python}" if conflict.python else ""


def _beside(conflict: Conflict) -> str:
    return f" beside {_builds(conflict)}" if conflict.builds else ""


@singledispatch
def _words(detail: c.Detail, conflict: Conflict) -> str:
    raise NotImplementedError(type(detail).__name__)


@_words.register
def _(detail: c.NoGpuBuild, conflict: Conflict) -> str:
    return f"{detail.subject} has no GPU build for {detail.platform}"


@_words.register
def _(detail: c.NoCode, conflict: Conflict) -> str:
    return f"{_loaded(detail.subject, detail.user)} has no code for {detail.gpu.label}"


@_words.register
def _(detail: c.KnownToFail, conflict: Conflict) -> str:
    return f"{_loaded(detail.subject, detail.user)} is known to fail on {detail.gpu.label}: {detail.what}"


@_words.register
def _(detail: c.UnknownToCompiler, conflict: Conflict) -> str:
    return f"{detail.subject} compiles kernels with CUDA {detail.cuda}, which does not know {detail.gpu.label}"


@_words.register
def _(detail: c.OldDriver, conflict: Conflict) -> str:
    present = f"is {detail.present.version}" if detail.present.version else f"supports CUDA {detail.present.cuda}"
    purpose = f" to compile its kernels for {detail.compiles_for.label}" if detail.compiles_for else ""
    subject = _loaded(detail.subject, detail.user)
    return f"{subject} needs driver {detail.needed} or newer{purpose}, and the driver here {present}"


@_words.register
def _(detail: c.Defective, conflict: Conflict) -> str:
    return f"{detail.subject} {detail.what}"


@_words.register
def _(detail: c.WrongFramework, conflict: Conflict) -> str:
    if detail.versions is None:
        return f"{detail.subject} was built for the wheel of {detail.build}, and cannot link to conda's build"
    if "!=" in detail.versions:
        return f"{detail.subject} calls functions that {detail.build} does not have"
    return (
        f"{detail.subject} was built for {detail.build.framework.title} {detail.versions}, and not for {detail.build}"
    )


@_words.register
def _(detail: c.BuiltForNumpy1, conflict: Conflict) -> str:
    return f"{detail.subject} was built for NumPy 1, and the rest of the environment needs NumPy 2"


@_words.register
def _(detail: c.NoAvx, conflict: Conflict) -> str:
    return f"the wheel of {detail.subject} needs a processor with AVX"


@_words.register
def _(detail: c.OldGlibc, conflict: Conflict) -> str:
    needed = f"glibc {detail.needed}" if detail.needed else "a newer glibc"
    return f"{detail.subject} needs {needed}, and the system has {detail.present}"


@_words.register
def _(detail: c.NoSuchCudnn, conflict: Conflict) -> str:
    return f"there is no cuDNN {detail.cudnn} for CUDA {detail.cuda}"


@_words.register
def _(detail: c.WrongRuntime, conflict: Conflict) -> str:
    holder = f"{_builds(conflict)} has" if conflict.builds else "has"
    return f"{detail.subject} needs {_needed(detail)}, and {holder} {detail.present or 'none'}"


@_words.register
def _(detail: c.UnknownCuda, conflict: Conflict) -> str:
    return f"{detail.subject} needs CUDA {detail.cuda}, which this version of conda-gpu does not know"


@_words.register
def _(detail: c.RuntimeNotShared, conflict: Conflict) -> str:
    return f"{detail.subject} holds a CUDA of its own, which it cannot share with another framework"


@_words.register
def _(detail: c.NoCommonRuntime, conflict: Conflict) -> str:
    titles = joined(framework.title for framework in detail.frameworks)
    return f"the builds of {titles} that fit have no CUDA, cuDNN and Python in common"


@_words.register
def _(detail: c.RuntimeUnavailable, conflict: Conflict) -> str:
    cudnn = f" with cuDNN{_range(detail.cudnn)}" if detail.cudnn else ""
    where = "the channels lack" if detail.manager == "conda" else "the wheel index lacks"
    return f"{_builds(conflict)} needs CUDA {span(detail.toolkits)}{cudnn}, which {where}"


@_words.register
def _(detail: c.NoNvcc, conflict: Conflict) -> str:
    return f"--nvcc needs CUDA 12 or newer, and {_builds(conflict)} has CUDA {detail.cuda}"


@_words.register
def _(detail: c.WrongPlatform, conflict: Conflict) -> str:
    return f"it is for {joined(detail.locked)}, and not for {detail.platform}"


@_words.register
def _(detail: c.NoRuntime, conflict: Conflict) -> str:
    return f"{detail.subject} has no CUDA beside it"


@_words.register
def _(detail: c.CpuOnly, conflict: Conflict) -> str:
    if detail.subjects:
        return f"it holds {joined(detail.subjects)}, for the CPU only"
    return "it holds no framework and no CUDA"


@_words.register
def _(detail: c.HoldsNoGpuCode, conflict: Conflict) -> str:
    return f"the installed {detail.subject} holds no GPU code: it is a CPU build"


@_words.register
def _(detail: c.Contradiction, conflict: Conflict) -> str:
    why = f" ({detail.why})" if detail.why else ""
    asked = " ".join(detail.asked)
    return f"{_builds(conflict)} needs {detail.name} {detail.versions}{why}, and the request says {asked}"


@_words.register
def _(detail: c.NoSuchPython, conflict: Conflict) -> str:
    pythons = span(detail.pythons[::-1])
    return f"{_builds(conflict)} needs Python {pythons}, and the request says {' '.join(detail.asked)}"


@_words.register
def _(detail: c.NeedsCondaRuntime, conflict: Conflict) -> str:
    return f"{_builds(conflict)} needs conda's CUDA packages, and the request says {' '.join(detail.asked)}"


@_words.register
def _(detail: c.NoCompanion, conflict: Conflict) -> str:
    return f"no {detail.name} goes with {conflict.builds[0]}"


@_words.register
def _(detail: c.PipConstraint, conflict: Conflict) -> str:
    return f"pip's configured constraint {detail.constraint} rules out {_builds(conflict)}"


@_words.register
def _(detail: c.CpuBuildAsked, conflict: Conflict) -> str:
    return f"{detail.asked} is a CPU build"


@_words.register
def _(detail: c.CudaWithCpu, conflict: Conflict) -> str:
    return f"--cpu installs no CUDA, and the request has {' '.join(detail.asked)}"


@_words.register
def _(detail: c.EmptyRange, conflict: Conflict) -> str:
    return f"no version matches {joined(detail.asked)}"


@_words.register
def _(detail: c.OlderThanCatalogue, conflict: Conflict) -> str:
    return f"conda-gpu knows {detail.framework.title} from {detail.framework.releases[-1].series} on"


@_words.register
def _(detail: c.WheelRuntimeAlone, conflict: Conflict) -> str:
    return "with no framework, CUDA can come only from conda's packages"


@_words.register
def _(detail: c.UnknownPackage, conflict: Conflict) -> str:
    if detail.manager == "pip":
        return f"the wheel index has no {detail.name}"
    return f"the channels have no {detail.asked} for {detail.platform}"


@_words.register
def _(detail: c.OnlySource, conflict: Conflict) -> str:
    return f"{detail.asked} has no wheel for {detail.platform}, only source code"


@_words.register
def _(detail: c.NoBuilds, conflict: Conflict) -> str:
    where = "the channels and the wheel index have" if detail.wheels_allowed else "the channels have"
    return f"{where} no {'CPU' if detail.cpu else 'GPU'} build of {' '.join(detail.asked)}"


@_words.register
def _(detail: c.NotInChannels, conflict: Conflict) -> str:
    user = f", which {_builds(conflict)} needs" if conflict.builds and conflict.packages else ""
    return f"the channels have no {detail.spec} for {detail.platform}{user}"


@_words.register
def _(detail: c.NotOnIndex, conflict: Conflict) -> str:
    python = f"Python {conflict.python} on " if conflict.python else ""
    target = f" for {python}{detail.platform}" if detail.platform else ""
    return f"the wheel index has no {detail.name}{_range(detail.versions)}{target}"


@_words.register
def _(detail: c.NoCompanionBuild, conflict: Conflict) -> str:
    if detail.manager == "conda":
        return f"the channels have no {detail.name} for conda's {_builds(conflict)}"
    return f"the wheel index has no {detail.name}{_range(detail.versions)} for {_builds(conflict)}"


@_words.register
def _(detail: c.NotInEither, conflict: Conflict) -> str:
    return (
        f"{_builds(conflict)} needs {detail.name}{_range(detail.versions)}, "
        f"which has no build for Python {conflict.python} in the channels or the wheel index"
    )


@_words.register
def _(detail: c.OnlyAtVendor, conflict: Conflict) -> str:
    return f"{conflict.builds[0]} fits, and your wheel index does not have it"


@_words.register
def _(detail: c.CpuWheelOnIndex, conflict: Conflict) -> str:
    return f"the index's wheel of {detail.subject} is a CPU build"


@_words.register
def _(detail: c.NoGpuBuildInChannels, conflict: Conflict) -> str:
    if detail.cuda is None:
        return f"the channels have only CPU builds of {detail.spec}"
    return f"the channels have no GPU build of {detail.spec} for CUDA {detail.cuda} and Python {conflict.python}"


@_words.register
def _(detail: c.IndexUnreadable, conflict: Conflict) -> str:
    return detail.message.rstrip(".")


@_words.register
def _(detail: c.NoBuildForPython, conflict: Conflict) -> str:
    if not detail.pythons:
        return f"{detail.spec} has no build for Python 3.5 or newer"
    is_open_ended = pythons_in(ANY)[0] in detail.pythons
    pythons = f"{detail.pythons[-1]} and newer" if is_open_ended else span(detail.pythons[::-1])
    has = f"{detail.spec} has builds for Python {pythons}"
    for build in conflict.builds:
        if set(build.release.pythons).isdisjoint(detail.pythons):
            return f"{has}, and {build} needs Python {span(build.release.pythons[::-1])}"
    return f"{has}, and none for Python {conflict.python}"


@_words.register
def _(detail: c.RuledOut, conflict: Conflict) -> str:
    if detail.name == "__cuda":
        supported = detail.allowed.removeprefix("==")
        return f"{detail.spec} needs a driver for CUDA {detail.needed}, and the driver here supports CUDA {supported}"
    name = "CUDA" if detail.name in CUDA_PACKAGES else detail.name
    allowed = f"{_builds(conflict)} allows only {name} {detail.allowed}"
    if conflict.packages == (detail.name,):
        return f"the request says {detail.spec}, and {allowed}"
    needed = f"{name} {detail.needed}" if detail.needed else f"another version of {name}"
    return f"{detail.spec} needs {needed}, and {allowed}"


@_words.register
def _(detail: c.NeedsCondaBuild, conflict: Conflict) -> str:
    return f"{detail.spec} depends on conda's {detail.name}, which would overwrite the wheels of {_builds(conflict)}"


@_words.register
def _(detail: c.NoVersionLeft, conflict: Conflict) -> str:
    return f"no version of {detail.name} meets {detail.versions}{_beside(conflict)}"


@_words.register
def _(detail: c.PythonTooNew, conflict: Conflict) -> str:
    verb = "needs" if len(detail.asked) == 1 else "need"
    return f"{joined(detail.asked)} {verb} Python {detail.newest} or older{_beside(conflict)}"


@_words.register
def _(detail: c.CondaUnsolvable, conflict: Conflict) -> str:
    if detail.asked:
        # An export may ask for hundreds. The solver's explanation names those that matter.
        asked = " ".join(detail.asked) if len(detail.asked) <= 8 else f"the {len(detail.asked)} conda specs"
        subject = asked + (_beside(conflict) if detail.beside_builds else "")
    else:
        subject = _builds(conflict) + _on_python(conflict)
    return f"conda finds no solution for {subject}:\n{detail.explanation}"


@_words.register
def _(detail: c.WheelsUnresolvable, conflict: Conflict) -> str:
    explanation = detail.explanation.rstrip(".")
    # A wheel that is simply not there has nothing to do with the framework.
    if conflict.cause is Cause.NOT_IN_CHANNELS or not conflict.builds:
        return explanation
    return f"with {_builds(conflict)}{_on_python(conflict)}, {explanation}"
