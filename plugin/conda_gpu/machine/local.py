"""Detects the driver and the cards of this computer."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..catalogue.drivers import first_driver, last_driver, newest_driver
from ..errors import Alternative, Cause, Refusal
from ..model import Capability, Driver, Gpu, Machine
from . import pci, probe
from .child import Crashed, Deadline, Hung, configured_time_limit, run_probe
from .faults import driver_broken
from .inventory import (
    CUDA_BUSY,
    CUDA_NO_DEVICE,
    CUDA_STUB_LIBRARY,
    NO_CUDA_LIBRARY,
    Inventory,
    nvml_knows_the_cards,
    take_inventory,
    working_cards,
)
from .visibility import MIG_NOTE, VISIBLE_DEVICES, visible_by_cuda, visible_by_variable

_CONTAINER_FILES = (Path("/.dockerenv"), Path("/run/.containerenv"))
_CONTAINER_NOTE = "This container was started without the host's NVIDIA cards."
_STUB_NOTE = "The toolkit's stub of libcuda is found before the driver's own"
_ORDER_VARIABLE = "CUDA_DEVICE_ORDER"
_VALID_ORDERS = ("FASTEST_FIRST", "PCI_BUS_ID")
#: The reasons why a healthy driver may show no card. A key is the start of one of a machine's notes.
#: Its value is the cause, the first sentence and the fix for the refusal.
_OBSTACLES = {
    VISIBLE_DEVICES: (
        Cause.HIDDEN_GPU,
        f"{VISIBLE_DEVICES} hides every card.",
        f"Unset {VISIBLE_DEVICES}, or set it to the number of a card, counting from 0.",
    ),
    _CONTAINER_NOTE: (
        Cause.HIDDEN_GPU,
        "No NVIDIA GPU is visible.",
        "Start the container with the cards, as in `docker run --gpus all`.",
    ),
    MIG_NOTE: (
        Cause.HIDDEN_GPU,
        "CUDA finds no MIG instance to run on.",
        "Ask the administrator for a MIG instance, or to turn MIG off with `sudo nvidia-smi -mig 0`.",
    ),
    _STUB_NOTE: (Cause.WRONG_LIBRARY, "CUDA does not start.", "Take the stub's folder out of LD_LIBRARY_PATH."),
    _ORDER_VARIABLE: (
        Cause.MISSPELT_VARIABLE,
        "CUDA does not start.",
        f"Set {_ORDER_VARIABLE} to {' or '.join(_VALID_ORDERS)}, or unset it.",
    ),
}


def this_platform() -> str:
    """Return conda's name for this computer's platform."""
    if sys.platform == "win32":
        # Windows on Arm runs win-64 programs, and has no other kind of conda.
        return "win-64"
    system = "osx" if sys.platform == "darwin" else sys.platform
    return f"{system}-{platform.machine().replace('x86_64', '64')}"


def detect_host() -> Machine:
    """Describe this computer without touching the driver."""
    host = probe.host()
    return Machine(this_platform(), None, (), host["glibc"], host["avx"], host["wsl"], local=True)


def detect(*, time_limit: float | None = None) -> Machine:
    """Describe this computer, with the cards that CUDA shows. Refuse if a driver is installed but does not work.

    `time_limit` is the total number of seconds to wait for the driver. By default it comes from conda's settings.
    """
    machine = detect_host()
    cuda = _read_override("CONDA_OVERRIDE_CUDA", r"(\d\d?)(?:\.(\d\d?))?(?:\.\d+)?", "12.4")
    arch = _read_override("CONDA_OVERRIDE_CUDA_ARCH", r"(\d\d?)\.(\d)[af]?", "8.6")
    for name, value in ("CONDA_OVERRIDE_CUDA", cuda), ("CONDA_OVERRIDE_CUDA_ARCH", arch):
        if value == "":
            return replace(machine, local=False, notes=(f"{name} is set and empty, which means no GPU.",))

    if not (cuda and arch):
        machine = _with_cards(machine, Deadline(time_limit or configured_time_limit()))
    if arch:
        gpu = Gpu(f"compute {arch} card", Capability.parse(arch))
        note = f"Assuming a card of compute capability {arch}, as CONDA_OVERRIDE_CUDA_ARCH says."
        machine = replace(machine, gpus=(gpu,), local=False, notes=(note,))
        if not (cuda or machine.driver):
            driver = newest_driver([gpu.capability], windows=machine.windows or machine.wsl)
            note = f"Assuming the card's newest driver (CUDA {driver.cuda}). Set CONDA_OVERRIDE_CUDA to change it."
            machine = replace(machine, driver=driver, notes=(*machine.notes, note))
    if cuda:
        note = f"Assuming a driver for CUDA {cuda}, as CONDA_OVERRIDE_CUDA says."
        machine = replace(machine, driver=Driver(None, cuda), notes=(*machine.notes, note))
    return machine


def cuda_error(variables: Mapping[str, str]) -> int | str | None:
    """Start CUDA with these environment variables, and return its error. CUDA can fail even where NVML works.

    The result is CUDA's error code, a description of any other failure, or None if CUDA starts.
    """
    deadline = Deadline(configured_time_limit())
    try:
        answer = run_probe(["cuda"], variables, deadline)["cuda"]
    except Hung:
        return f"no answer in {deadline.seconds:g} seconds"
    except Crashed as crash:
        return f"the process that asked it crashed: {crash}"
    if not answer:
        return NO_CUDA_LIBRARY
    error: int | str | None = answer.get("code") or answer.get("error")
    return error


def require_gpu(machine: Machine) -> None:
    """Refuse a machine that has no card to plan for."""
    if machine.gpus:
        return
    alternatives = [
        Alternative('To plan for another machine, name its card (--gpu "RTX 3060") or give its file (--machine FILE).'),
        Alternative("For an environment that runs on the processor alone, add --cpu."),
    ]
    cause = Cause.NO_GPU
    headline = "No usable NVIDIA GPU was found."
    for start, obstacle in _OBSTACLES.items():
        if any(note.startswith(start) for note in machine.notes):
            cause, headline, fix = obstacle
            alternatives.insert(0, Alternative(fix))
            break
    options = "To plan without a GPU here, describe another machine with --gpu or --machine, or use --cpu."
    raise Refusal(cause, " ".join([headline, *machine.notes, options]), alternatives)


def _read_override(name: str, pattern: str, example: str) -> str | None:
    """Return a CONDA_OVERRIDE variable as `major.minor`. Return "" if it is set but empty, and None if it is unset."""
    if name not in os.environ:
        return None
    value = os.environ[name].strip()
    if not value:
        return ""
    match = re.fullmatch(pattern, value, re.ASCII)
    if not match:
        raise Refusal(Cause.BAD_INPUT, f"{name} is {value!r}, and must be a version such as {example}, or empty.")
    return f"{int(match[1])}.{int(match[2] or 0)}"


def _with_cards(machine: Machine, deadline: Deadline) -> Machine:
    try:
        report = _probe_all_sources(os.environ, deadline)
        inventory = take_inventory(_with_hidden_cards(report, deadline), windows=machine.windows)
        if inventory.gpus:
            gpus, notes = _usable_cards(inventory, report, deadline)
            notes = [*inventory.notes, *notes]
        else:
            gpus = []
            notes = _why_no_cards(machine, inventory.driver, report)
    except Hung:
        raise driver_broken(f"no answer in {deadline.seconds:g} seconds") from None
    except Crashed as crash:
        raise driver_broken(f"the process that asked it crashed: {crash}") from None
    return replace(machine, driver=inventory.driver, gpus=tuple(gpus), notes=tuple(notes))


def _probe_all_sources(environment: Mapping[str, str], deadline: Deadline) -> dict[str, Any]:
    """Ask every source in one process, since each process may have to wake the cards again."""
    try:
        return run_probe([], environment, deadline)
    except Crashed as crash:
        # Frameworks compute through CUDA alone, so a crash that happens only in NVML need not stop the user.
        return {**run_probe(["cuda"], environment, deadline), "nvml": {"error": f"NVML crashed: {crash}"}}


def _with_hidden_cards(report: dict[str, Any], deadline: Deadline) -> dict[str, Any]:
    """Ask CUDA again without the variables that can hide cards, if NVML could not give the complete list."""
    may_hide_cards = VISIBLE_DEVICES in os.environ or _ORDER_VARIABLE in os.environ
    if nvml_knows_the_cards(report) or not report["cuda"] or not may_hide_cards:
        return report
    answer = run_probe(["cuda"], _environment_without(VISIBLE_DEVICES, _ORDER_VARIABLE), deadline)["cuda"]
    return {**report, "cuda": answer} if working_cards(answer) else report


def _usable_cards(inventory: Inventory, report: dict[str, Any], deadline: Deadline) -> tuple[list[Gpu], list[str]]:
    """Return the cards that CUDA gives to a program, and notes on the others. Refuse if CUDA is broken."""
    answer = report["cuda"]
    if answer is None:
        if report.get("nvml"):
            raise driver_broken(NO_CUDA_LIBRARY)
        gpus, notes = visible_by_variable(inventory)
        return gpus, [*notes, "Only nvidia-smi answers. No framework can use a card until it finds the CUDA library."]
    code = answer.get("code")
    if code in CUDA_BUSY:
        gpus, notes = visible_by_variable(inventory)
        return gpus, [*notes, f"The cards are busy or full at the moment ({answer['error']})."]
    if code == CUDA_STUB_LIBRARY:
        return [], [f"{_STUB_NOTE}: {answer['library'] or 'libcuda'}."]
    cards = working_cards(answer)
    none_listed = code == CUDA_NO_DEVICE or answer.get("cards") == []
    if cards or (none_listed and (VISIBLE_DEVICES in os.environ or inventory.mig)):
        return visible_by_cuda(inventory, cards)
    if _order_stops_cuda(deadline):
        return [], [f"{_ORDER_VARIABLE} is {os.environ[_ORDER_VARIABLE]!r}, which CUDA rejects."]
    raise driver_broken(_cuda_symptom(answer))


def _order_stops_cuda(deadline: Deadline) -> bool:
    """Tell whether CUDA_DEVICE_ORDER has an invalid value, and CUDA works once the variable is unset."""
    if _ORDER_VARIABLE not in os.environ or os.environ[_ORDER_VARIABLE] in _VALID_ORDERS:
        return False
    return bool(working_cards(run_probe(["cuda"], _environment_without(_ORDER_VARIABLE), deadline)["cuda"]))


def _cuda_symptom(answer: dict[str, Any]) -> str:
    """Say how CUDA failed, on a computer that has cards."""
    if answer.get("code") == CUDA_NO_DEVICE or answer.get("cards") == []:
        return f"CUDA error {CUDA_NO_DEVICE}: CUDA finds none of the cards that the driver lists"
    error: str = answer.get("error") or answer["cards"][0]["error"]
    return f"{error}, from {answer['library']}" if answer.get("library") else error


def _environment_without(*names: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in names}


def _why_no_cards(machine: Machine, driver: Driver | None, report: dict[str, Any]) -> list[str]:
    if report["kernel_module"] and not report.get("nvml") and any(mark.exists() for mark in _CONTAINER_FILES):
        return [_CONTAINER_NOTE]
    if driver:
        return [f"NVIDIA driver {driver.version} is installed, and lists no card."]
    if machine.platform.startswith("osx-"):
        return ["macOS has no CUDA."]
    if machine.wsl:
        return ["WSL shows no NVIDIA driver. It needs WSL2, and the driver installed in Windows, not in Linux."]
    notes = [_install_driver_note(device, windows=machine.windows) for device in dict.fromkeys(pci.nvidia_devices())]
    return notes or ["No NVIDIA driver is installed, and the system lists no NVIDIA card."]


def _install_driver_note(device: pci.Device, *, windows: bool) -> str:
    card = device.name
    wanted = "the current driver"
    if device.capability:
        card += f" (compute {device.capability})"
        last = last_driver(device.capability, windows=windows)
        first = first_driver(device.capability, windows=windows)
        if last:
            wanted = f"driver {last}, of the last series that supports it,"
        elif first:
            wanted += f" ({first} or newer)"
    where = "https://www.nvidia.com/drivers" if windows else "your distribution's packages"
    return f"The system lists {card}, but no NVIDIA driver is installed. Install {wanted} from {where}."
