"""Rules about NVIDIA drivers: which CUDA versions a driver runs, and which cards it supports."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from ..model import Capability, Driver, Machine
from .ranges import order
from .tables import MajorMinor, Row, load


class _DriverVersions(Row, frozen=True):
    """One driver release, under the version that it has on each system."""

    linux: str
    windows: str

    def version(self, windows: bool) -> str:
        return self.windows if windows else self.linux


class _ToolkitDriver(_DriverVersions, frozen=True):
    """The driver that was released with a CUDA toolkit."""

    #: The first Windows branch that reports this CUDA version, if it is not the Linux driver's branch.
    windows_branch: int | None = None

    def first_branch(self, windows: bool) -> int:
        """Return the oldest driver branch, such as 535, that reports this CUDA version."""
        if windows and self.windows_branch is not None:
            return self.windows_branch
        return version_tuple(self.linux)[0]


class _DriversFile(Row, frozen=True):
    """The model of data/drivers.toml, whose comments explain each key."""

    linux_branches: tuple[int, ...]
    toolkits: dict[MajorMinor, _ToolkitDriver]
    families: dict[str, _DriverVersions]
    retired: dict[MajorMinor, _DriverVersions]
    introduced: dict[MajorMinor, MajorMinor]
    jetpack: dict[MajorMinor, MajorMinor]

    @property
    def newest(self) -> _ToolkitDriver:
        return next(reversed(self.toolkits.values()))


@cache
def _data() -> _DriversFile:
    return load("drivers", _DriversFile)


@cache
def version_tuple(version: str) -> tuple[int, ...]:
    """Split a dotted version into numbers, so that 570.124.06 compares as newer than 570.26."""
    return tuple(int(part) for part in re.findall(r"\d+", version))


def parse_driver(text: str) -> str:
    """Return a driver version as NVIDIA spells it, or raise ValueError.

    Accepts NVIDIA's spelling (`535.104.05`), a branch (`R535`) and Windows Device Manager's (`32.0.15.8180`).
    """
    text = text.strip()
    device_manager = re.fullmatch(r"\d{1,2}\.\d{1,2}\.\d?(\d)\.(\d{1,4})", text, re.ASCII)
    if device_manager:
        digits = device_manager[1] + device_manager[2].zfill(4)
        text = f"{digits[:3]}.{digits[3:]}"
    version = re.fullmatch(r"[rv]?([1-9]\d\d(?:\.\d{1,3}){0,2})", text, re.ASCII | re.IGNORECASE)
    if not version:
        raise ValueError(f"not a driver version: {text!r}")
    return version[1]


@cache
def cuda_for_driver(version: str, *, windows: bool) -> str:
    """Return the CUDA version that a driver reports. A driver outside the table gets the nearest row's."""
    toolkits = _data().toolkits
    branch = version_tuple(version)[0]
    supported = [cuda for cuda, driver in toolkits.items() if driver.first_branch(windows) <= branch]
    return supported[-1] if supported else next(iter(toolkits))


@cache
def minimum_driver(cuda: str, *, windows: bool, full: bool) -> str:
    """Return the oldest driver that runs this CUDA's machine code. With `full`, it must also compile its PTX."""
    data = _data()
    wanted = _major_minor(cuda)
    # A CUDA version that the table lacks gets the next row, or the last, so that the answer is never too low.
    row = next((row for toolkit, row in data.toolkits.items() if _major_minor(toolkit) >= wanted), data.newest)
    family = data.families.get(str(wanted[0]))
    if full or family is None:
        return row.version(windows)
    # The first toolkit of a major version may run on an older driver than NVIDIA later set for the whole major.
    return min(row.version(windows), family.version(windows), key=version_tuple)


def driver_runs(machine: Machine, cuda: str, *, full: bool) -> bool:
    """Return whether the machine's driver runs this CUDA's machine code. With `full`, it must also compile its PTX."""
    driver = machine.driver
    if driver is None:
        return False
    reported = _major_minor(driver.cuda)
    wanted = _major_minor(cuda)
    # From CUDA 11 on, a driver runs the machine code of later toolkits with the same major version.
    minor_compatible = not full and reported[0] == wanted[0] >= min(map(int, _data().families))
    if reported < wanted and not minor_compatible:
        return False
    windows = machine.windows or machine.wsl
    # Trust the driver's report where the table disagrees: on Jetson, with cuda-compat, or with a very new driver.
    if driver.version is None or _major_minor(cuda_for_driver(driver.version, windows=windows)) != reported:
        return True
    # A bare branch, such as `535`, stands for its latest release.
    version = version_tuple(driver.version)
    return version >= version_tuple(minimum_driver(cuda, windows=windows, full=full))[: len(version)]


def last_driver(capability: Capability, *, windows: bool) -> str | None:
    """Return the last driver that supports such a card. Return None for a current card or a Jetson module."""
    if is_jetson(capability):
        return None
    for first_kept, driver in _data().retired.items():
        if capability < Capability.parse(first_kept):
            return driver.version(windows)
    return None


def can_update(machine: Machine, version: str) -> bool:
    """Return whether a driver of this version still supports every card of the machine."""
    limits = (last_driver(gpu.capability, windows=machine.windows or machine.wsl) for gpu in machine.gpus)
    return all(limit is None or order(version) <= order(limit) for limit in limits)


def first_toolkit(capability: Capability) -> str | None:
    """Return the CUDA release that introduced such a card, or None if the table does not say."""
    return _data().introduced.get(str(capability))


def first_driver(capability: Capability, *, windows: bool) -> str | None:
    """Return the driver of the CUDA release that introduced such a card, or None if the table does not say."""
    cuda = first_toolkit(capability)
    return minimum_driver(cuda, windows=windows, full=True) if cuda else None


def newest_driver(capabilities: Iterable[Capability], *, windows: bool) -> Driver:
    """Return the newest driver that still supports all of these cards."""
    capabilities = list(capabilities)
    jetpack_cudas = [_data().jetpack[str(capability)] for capability in capabilities if is_jetson(capability)]
    if jetpack_cudas:
        return Driver(None, min(jetpack_cudas, key=version_tuple))
    limits = [last_driver(capability, windows=windows) for capability in capabilities]
    version = min([_data().newest.version(windows), *filter(None, limits)], key=version_tuple)
    return Driver(version, cuda_for_driver(version, windows=windows))


def why_unsupported(version: str, capability: Capability, *, windows: bool) -> str | None:
    """Return a clause that says why this driver does not support such a card, or None if it does."""

    def reported_cuda(driver: str) -> tuple[int, ...]:
        return _major_minor(cuda_for_driver(driver, windows=windows))

    last = last_driver(capability, windows=windows)
    if last and reported_cuda(version) > reported_cuda(last):
        return f"NVIDIA dropped that card after driver {last}"
    first = first_driver(capability, windows=windows)
    if first and reported_cuda(version) < reported_cuda(first):
        return f"that card needs driver {first} or newer"
    return None


def is_jetson(capability: Capability) -> bool:
    return str(capability) in _data().jetpack


def numbered_for_windows(version: str) -> bool | None:
    """Return True for a Windows driver's version, False for a Linux driver's, and None if it could be either."""
    parts = version_tuple(version)
    if len(parts) > 2 or (len(parts) == 2 and parts[1] > 99):
        return False
    linux_branches = _data().linux_branches
    if linux_branches[0] < parts[0] < linux_branches[-1] and parts[0] not in linux_branches:
        return True
    return None


def _major_minor(cuda: str) -> tuple[int, ...]:
    return (*version_tuple(cuda), 0)[:2]
