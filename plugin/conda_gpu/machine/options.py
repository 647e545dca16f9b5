"""Applies --gpu, --driver, --platform and --glibc to a machine, and fills in what is still unknown.

Every assumption adds a note for the user.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..catalogue.cards import identify, needs_arm
from ..catalogue.drivers import cuda_for_driver, newest_driver, numbered_for_windows, parse_driver, why_unsupported
from ..errors import Cause, Refusal
from ..model import PLATFORMS, Driver, Gpu, Machine
from .local import this_platform

DEFAULT_GLIBC = "2.28"


@dataclass(frozen=True)
class Options:
    """The validated options. One that the user did not give is None or empty."""

    gpus: tuple[Gpu, ...]
    driver: str | None
    platform: str | None
    glibc: str | None
    #: False with --cpu.
    need_gpu: bool


def parse_options(
    *, gpus: Sequence[str], driver: str | None, platform: str | None, glibc: str | None, need_gpu: bool
) -> Options:
    """Parse the options as the user typed them, and refuse one that is not valid."""
    return Options(
        driver=_parse_driver(driver),
        platform=_parse("--platform", platform, "|".join(PLATFORMS), f"one of {', '.join(PLATFORMS)}"),
        glibc=_parse("--glibc", glibc, r"2\.\d{1,3}(\.\d{1,3})?", "a version such as 2.28"),
        gpus=tuple(identify(name) for name in gpus) if need_gpu else (),
        need_gpu=need_gpu,
    )


def _parse(option: str, value: str | None, pattern: str, expected: str) -> str | None:
    if value is None:
        return None
    cleaned = value.strip().lower()
    if not re.fullmatch(pattern, cleaned, re.ASCII):
        raise Refusal(Cause.BAD_INPUT, f"{option} is {value!r}, and must be {expected}.")
    return cleaned


def _parse_driver(value: str | None) -> str | None:
    if value is None:
        return None
    try:
        return parse_driver(value)
    except ValueError:
        raise Refusal(
            Cause.BAD_INPUT,
            f"--driver is {value!r}, and must be the driver's version, not CUDA's. "
            "Give it as nvidia-smi shows it (535.104.05 or 496.13), or as Device Manager does (31.0.15.3623).",
        ) from None


def require_supported(platform: str) -> None:
    if platform not in PLATFORMS:
        message = f"conda-gpu does not plan for {platform}. Give --platform with one of {', '.join(PLATFORMS)}."
        raise Refusal(Cause.BAD_INPUT, message)


def assume_platform(options: Options, gpus: Sequence[Gpu], source: str | None = None) -> Machine:
    """Return a machine that has only a platform: the one given, or else this computer's if that is plausible.

    `source` names the file that describes the machine without showing its operating system.
    """
    if options.platform:
        return Machine(options.platform, None, ())
    platform = this_platform()
    if platform != "linux-aarch64" and any(map(needs_arm, gpus)):
        reason = "that card comes only with an Arm processor"
        platform = "linux-aarch64"
    elif platform not in PLATFORMS:
        reason = f"conda-gpu does not plan for {platform}"
        platform = "linux-64"
    elif source:
        reason = f"{source} does not show its system"
    else:
        return Machine(platform, None, ())
    return Machine(platform, None, (), notes=(f"Assuming {platform}, as {reason}. Use --platform to change it.",))


def apply_options(machine: Machine, options: Options) -> Machine:
    """Return the machine with the options applied. The result is a description, so it is not marked as local."""
    platform = options.platform or machine.platform
    require_supported(platform)
    result = Machine(platform, None, (), machine.glibc, machine.avx, notes=machine.notes)
    if not result.windows:
        # A Windows machine that is planned for as Linux can only be running WSL2.
        result = replace(result, wsl=machine.wsl or (machine.windows and machine.driver is not None))
    result = _with_glibc(result, options.glibc)
    if not options.need_gpu:
        return result

    result = replace(result, gpus=options.gpus or machine.gpus, driver=machine.driver)
    if options.driver:
        result = _with_given_driver(result, options.driver)
    elif result.gpus and result.driver is None:
        result = _with_newest_driver(result)
    return _with_notes(result, *_unsupported_card_notes(result))


def _with_notes(machine: Machine, *notes: str) -> Machine:
    return replace(machine, notes=(*machine.notes, *notes))


def _with_glibc(machine: Machine, given: str | None) -> Machine:
    if machine.windows:
        machine = replace(machine, glibc=None)
        return _with_notes(machine, "--glibc is ignored for Windows.") if given else machine
    glibc = given or machine.glibc
    if glibc:
        return replace(machine, glibc=glibc)
    note = f"Assuming glibc {DEFAULT_GLIBC}. Use --glibc to change it."
    return _with_notes(replace(machine, glibc=DEFAULT_GLIBC), note)


def _with_given_driver(machine: Machine, version: str) -> Machine:
    """Set the driver. On Linux, a version that exists for only one system also decides whether this is WSL2."""
    is_windows_driver = numbered_for_windows(version)
    if not machine.windows and is_windows_driver is not None:
        if is_windows_driver and not machine.wsl:
            note = f"Assuming WSL2, as {version} is a Windows driver. For Windows itself, add --platform win-64."
            machine = _with_notes(machine, note)
        machine = replace(machine, wsl=is_windows_driver)
    cuda = cuda_for_driver(version, windows=machine.windows or machine.wsl)
    return replace(machine, driver=Driver(version, cuda))


def _with_newest_driver(machine: Machine) -> Machine:
    driver = newest_driver((gpu.capability for gpu in machine.gpus), windows=machine.windows or machine.wsl)
    name = f"driver {driver.version}" if driver.version else "a recent JetPack"
    cards = "these cards" if len(machine.gpus) > 1 else "this card"
    note = f"Assuming {name} (CUDA {driver.cuda}), the newest for {cards}. Use --driver to change it."
    return _with_notes(replace(machine, driver=driver), note)


def _unsupported_card_notes(machine: Machine) -> list[str]:
    """Return a note for each card that the machine's driver does not support."""
    if not (machine.driver and machine.driver.version):
        return []
    notes = []
    for gpu in dict.fromkeys(machine.gpus):
        reason = why_unsupported(machine.driver.version, gpu.capability, windows=machine.windows or machine.wsl)
        if reason:
            notes.append(f"Driver {machine.driver.version} cannot drive {gpu.name}: {reason}.")
    return notes
