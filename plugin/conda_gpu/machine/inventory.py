"""Combines the probe's answers from NVML, CUDA and nvidia-smi into one inventory of the driver and its cards."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ..catalogue.cards import identify
from ..catalogue.drivers import cuda_for_driver, is_jetson, newest_driver
from ..model import Capability, Driver, Gpu
from .faults import driver_broken
from .smi import Listing, read_listing

NVML_NO_GPU = 28
CUDA_NO_DEVICE = 100
# The library that was loaded is the toolkit's stub for linking, not a driver.
CUDA_STUB_LIBRARY = 34
# "Out of memory" and "busy or unavailable". Other programs can cause these errors on a healthy driver.
CUDA_BUSY = (2, 46)
NO_CUDA_LIBRARY = "its CUDA library is not installed"


@dataclass
class Inventory:
    """The driver and every card that answers, including those that CUDA_VISIBLE_DEVICES hides."""

    driver: Driver | None = None
    gpus: list[Gpu] = field(default_factory=list)
    #: The UUID of each card in `gpus`, where it is known.
    uuids: list[str | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Whether any card is in Multi-Instance GPU mode.
    mig: bool = False


def take_inventory(report: dict[str, Any], *, windows: bool) -> Inventory:
    """Build the inventory from a report of the probe. Refuse if no card answers and a source reported a fault."""
    listing = read_listing(_answer(report, "smi").get("text", ""))
    cards = _best_card_list(report, listing)
    if not cards:
        _refuse_first_fault(report, listing)
    gpus = [to_gpu(card) for card in cards]

    notes = [f"A card does not answer ({error}), and is left out." for error in _card_errors(report)]
    nvml = _answer(report, "nvml")
    if gpus and "error" in nvml and not report["jetson"]:
        notes.append(
            f"NVIDIA's management library (NVML) does not work here ({nvml['error']}). nvidia-smi may fail too."
        )

    version = _driver_version(report, listing, gpus)
    cuda = _cuda_version(report, listing)
    if version and not cuda:
        cuda = cuda_for_driver(version, windows=windows or report["wsl"])
    driver = None
    if cuda and (gpus or version):
        driver = Driver(version, cuda)
    elif gpus:
        driver = newest_driver((gpu.capability for gpu in gpus), windows=windows)
        notes.append(
            f"The driver does not report its version. Assuming one for CUDA {driver.cuda}. Use --driver to change it."
        )
    mig = any(card.get("mig") for card in cards)
    return Inventory(driver, gpus, [card.get("uuid") for card in cards], notes, mig)


def nvml_knows_the_cards(report: dict[str, Any]) -> bool:
    """Tell whether NVML listed cards and gave the capability of each. Old drivers do not give capabilities."""
    cards = working_cards(_answer(report, "nvml"))
    return bool(cards) and all(card["capability"] for card in cards)


def working_cards(answer: dict[str, Any]) -> list[dict[str, Any]]:
    return [card for card in answer.get("cards", ()) if "error" not in card]


def to_gpu(card: dict[str, Any]) -> Gpu:
    """Convert a card from the probe's report. A missing capability is looked up by the card's name."""
    name = card["name"] or "NVIDIA card"
    capability = Capability(*card["capability"]) if card["capability"] else identify(name).capability
    return Gpu(name, capability, card["memory_mib"], card.get("free_mib"))


def _answer(report: dict[str, Any], source: str) -> dict[str, Any]:
    """Return one source's answer. It is empty if the source is not installed or was not asked."""
    return report.get(source) or {}


def _best_card_list(report: dict[str, Any], listing: Listing | None) -> list[dict[str, Any]]:
    """Return the cards from the best source: NVML if it gives capabilities, then CUDA, NVML and nvidia-smi."""
    nvml_cards = working_cards(_answer(report, "nvml"))
    if nvml_knows_the_cards(report):
        return nvml_cards
    smi_cards = [vars(card) for card in listing.cards] if listing else []
    return working_cards(_answer(report, "cuda")) or nvml_cards or smi_cards


def _card_errors(report: dict[str, Any]) -> list[str]:
    """Return the error of each card that is listed but does not answer."""
    # NVML also lists the cards that cannot be opened, so its list is the complete one.
    cards = _answer(report, "nvml").get("cards") or _answer(report, "cuda").get("cards", ())
    return [card["error"] for card in cards if "error" in card]


def _refuse_first_fault(report: dict[str, Any], listing: Listing | None) -> None:
    """Refuse if a source reported a fault of the driver. An error that only means "no card" is not a fault."""
    nvml, cuda = _answer(report, "nvml"), _answer(report, "cuda")
    faults = []
    if nvml.get("code") != NVML_NO_GPU:
        faults.append(nvml.get("error"))
    faults += _card_errors(report)
    if listing:
        faults.append(listing.fault)
    faults.append(_answer(report, "smi").get("error"))
    if cuda.get("code") not in (CUDA_NO_DEVICE, CUDA_STUB_LIBRARY):
        faults.append(cuda.get("error"))
    for fault in faults:
        if fault:
            raise driver_broken(fault)


def _driver_version(report: dict[str, Any], listing: Listing | None, gpus: list[Gpu]) -> str | None:
    if report["jetson"] or any(is_jetson(gpu.capability) for gpu in gpus):
        # JetPack's version numbers cannot be compared with those of the desktop drivers.
        return None
    from_smi = listing.driver if listing else None
    return _answer(report, "nvml").get("driver") or from_smi or _kernel_module_version(report)


def _cuda_version(report: dict[str, Any], listing: Listing | None) -> str | None:
    """Return the newest CUDA that the driver says it supports."""
    number = _answer(report, "cuda").get("cuda") or _answer(report, "nvml").get("cuda")
    if number:
        return f"{number // 1000}.{number % 1000 // 10}"
    return listing.cuda if listing else None


def _kernel_module_version(report: dict[str, Any]) -> str | None:
    match = re.search(r"\s(\d{3}\.\d+(?:\.\d+)?)\s", report["kernel_module"])
    return match[1] if match else None
