"""Combines a log's facts with the catalogue, to learn what the log does not state."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..catalogue import cuda, drivers, filenames
from ..catalogue.cards import identify
from ..catalogue.code import Code
from ..catalogue.ranges import contains, series
from ..catalogue.variables import intended_name
from ..errors import Refusal
from ..model import Capability
from .culprits import install_arguments

#: The advice where only the environment can show what to change. A log alone never shows that --fix would help.
EXAMINE = "Run `conda gpu-doctor -n NAME`, which looks for the cause in the environment."
# Current builds of every framework support this capability. So a card that fails is too new if it is above this,
# and too old if it is below.
_WIDELY_SUPPORTED = Capability(7, 5)
_MAX_LIBRARIES_SHOWN = 6
# Captures the library and the version from a name such as libcudart.so.11.0 or cudart64_110.dll.
_LIBRARY_FILE = re.compile(r"(?:lib)?([a-z_-]+?)(?:\.so\.|64_|_)(\d[\d.]*?)(?:_0)?(?:\.dll)?")


def deduce(facts: Mapping[str, str]) -> set[str]:
    """Compare the card and the driver with the build, as far as the log names them.

    The result holds any of these names, which signatures use in `needs`, `unless` and `first_if`:

    - `driver-behind`: the driver is too old for the build's CUDA.
    - `card-past-cuda`: the card is too new for the build's CUDA.
    - `card-lacks-cudnn`: the build's cuDNN has dropped the card.
    - `card-served`: the build has machine code for the card.
    - `card-newer`, `card-older`: the card is probably newer, or older, than those that the build supports.
    """
    deductions = set()
    toolkit = facts.get("cuda")
    if toolkit and "driver" in facts and _driver_is_too_old(facts["driver"], toolkit):
        deductions.add("driver-behind")
    card = _capability(facts)
    if card is None:
        return deductions

    toolkit_mismatch = _toolkit_mismatch(toolkit, card) if toolkit else None
    if toolkit_mismatch == "card-newer":
        deductions.add("card-past-cuda")
    elif toolkit and cuda.toolkit_failure(toolkit, card):
        return deductions | {"card-past-cuda", "card-newer"}
    if card < Capability(7, 5) and drivers.version_tuple(facts.get("cudnn", "0")) >= (9, 11):
        deductions.add("card-lacks-cudnn")

    if facts.get("capabilities"):
        deductions.add(_compare_with_build(facts["capabilities"], card))
    elif toolkit_mismatch:
        deductions.add(toolkit_mismatch)
    elif card > _WIDELY_SUPPORTED:
        deductions.add("card-newer")
    elif card < _WIDELY_SUPPORTED:
        deductions.add("card-older")
    return deductions


def _driver_is_too_old(driver: str, toolkit: str) -> bool:
    """Tell whether the driver's branch is below the toolkit's minimum on both Linux and Windows."""
    minimums = [drivers.minimum_driver(toolkit, windows=windows, full=False) for windows in (False, True)]
    return all(drivers.version_tuple(driver)[0] < drivers.version_tuple(minimum)[0] for minimum in minimums)


def _toolkit_mismatch(toolkit: str, card: Capability) -> str | None:
    """Return `card-newer` or `card-older` if the toolkit's libraries have no code that the card can run."""
    code = cuda.toolkit_code(toolkit)
    return _newer_or_older(code, card) if code.support(card) == "none" else None


def _compare_with_build(capabilities: str, card: Capability) -> str:
    """Compare the card with the capabilities that the build was compiled for, such as `6.0, 7.0`."""
    code = Code(tuple(map(Capability.parse, capabilities.split(", "))))
    return "card-served" if code.support(card) == "native" else _newer_or_older(code, card)


def _newer_or_older(code: Code, card: Capability) -> str:
    return "card-newer" if card > code.newest else "card-older"


def message_facts(shared: Mapping[str, str], matches: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Return the facts that one signature's message can use, including those that follow from the catalogue.

    The signature's own `matches` take priority over the log's `shared` facts, and an earlier match over a later one.
    """
    facts = dict(shared)
    for match in reversed(matches):
        facts.update(match)
    libraries = list(dict.fromkeys(match["library"] for match in matches if "library" in match))
    if libraries:
        facts["libraries"] = _short_list(libraries)
        facts["runtime"] = _runtime_of(libraries)
    card = _capability(facts)
    if card:
        facts["capability"] = str(card)
        facts["first_cuda"] = drivers.first_toolkit(card) or ""
        facts["last_cuda"] = _last_toolkit(card)
    needed = facts.get("needed_cuda", facts.get("cuda"))
    if needed:
        linux = drivers.minimum_driver(needed, windows=False, full=True)
        windows = drivers.minimum_driver(needed, windows=True, full=True)
        facts["least_driver"] = f"CUDA {needed} goes with driver {linux} on Linux and {windows} on Windows"
    facts["meant"] = intended_name(facts.get("misspelt", "")) or ""
    facts["built_series"] = series(facts["built"]) if "built" in facts else ""
    facts["ptx_cuda"] = cuda.toolkit_for_ptx(facts.get("ptx", "")) or ""
    return {name: value for name, value in (facts | _advice(facts)).items() if value}


def _advice(facts: Mapping[str, str]) -> dict[str, str]:
    """Return the parts of a fix that follow from other facts."""
    built = facts.get("built")
    return {
        "examine": EXAMINE,
        "culprit_arguments": install_arguments(facts.get("culprit", "")) or "--pip PACKAGE",
        "source_arguments": install_arguments(facts.get("building", "")) or "--pip SOURCE",
        # conda-forge has nvcc only from CUDA 12 on.
        "cuda_without_nvcc": series(built) if built and contains("<12", built) else "",
    }


def _capability(facts: Mapping[str, str]) -> Capability | None:
    """Return the capability that the log states, or else that of the card that it names."""
    if "capability" in facts:
        return Capability.parse(facts["capability"])
    if "card" not in facts:
        return None
    try:
        return identify(facts["card"]).capability
    except Refusal:
        return None


def _short_list(libraries: Sequence[str]) -> str:
    text = ", ".join(libraries[:_MAX_LIBRARIES_SHOWN])
    if len(libraries) > _MAX_LIBRARIES_SHOWN:
        text += f" and {len(libraries) - _MAX_LIBRARIES_SHOWN} more"
    return text


def _last_toolkit(card: Capability) -> str:
    """Return the last CUDA that has machine code for the card. Empty if the newest still has, or if none has."""
    newest_first = cuda.toolkits()
    for toolkit in newest_first:
        if cuda.toolkit_code(toolkit).support(card) == "native":
            return "" if toolkit == newest_first[0] else toolkit
    return ""


def _runtime_of(libraries: Sequence[str]) -> str:
    """Name the CUDA and cuDNN releases that have these files, such as `CUDA 10.1 to 11.0 and cuDNN 8`."""
    toolkits = cuda.toolkits()
    cudnn = ""
    for filename in libraries:
        match = _LIBRARY_FILE.fullmatch(filename.lower())
        if not match:
            continue
        library, version = match.groups()
        if library.startswith("cudnn"):
            cudnn = f"cuDNN {version.split('.')[0]}"
        else:
            toolkits = [toolkit for toolkit in toolkits if toolkit in filenames.toolkits_with(library, version)]
    if not toolkits or toolkits == cuda.toolkits():
        return cudnn
    versions = toolkits[0] if len(toolkits) == 1 else f"{toolkits[-1]} to {toolkits[0]}"
    return f"CUDA {versions} and {cudnn}" if cudnn else f"CUDA {versions}"
