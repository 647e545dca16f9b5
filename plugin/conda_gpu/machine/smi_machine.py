"""Turns the saved output of nvidia-smi into a machine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..catalogue.cards import identify, needs_arm
from ..catalogue.drivers import cuda_for_driver, is_jetson, numbered_for_windows
from ..errors import Cause, Refusal
from ..model import Driver, Gpu, Machine
from .faults import driver_broken
from .options import Options, assume_platform
from .smi import Card, Listing, System


def machine_from_listing(source: str, listing: Listing, options: Options) -> Machine:
    """Return the machine that the listing describes. `source` names its file in notes and refusals."""
    gpus = options.gpus
    if options.need_gpu and not gpus:
        gpus = _listed_gpus(source, listing)
    # JetPack's version numbers cannot be compared with those of the desktop drivers.
    version = None if any(is_jetson(gpu.capability) for gpu in gpus) else listing.driver
    machine = _with_platform(source, listing.system, version, gpus, options)

    cuda = listing.cuda
    if version and not cuda:
        cuda = cuda_for_driver(version, windows=machine.windows or machine.wsl)
    machine = replace(machine, driver=Driver(version, cuda) if cuda else None, gpus=gpus)

    problem = listing.fault
    if not problem and not gpus:
        problem = listing.absence
    if problem:
        machine = replace(machine, notes=(f"{source} says: {problem.rstrip('.')}.", *machine.notes))
    return machine


def _listed_gpus(source: str, listing: Listing) -> tuple[Gpu, ...]:
    """Return the listing's cards. Refuse a listing with none, unless it says that the computer has none."""
    if not listing.cards:
        if listing.fault:
            raise driver_broken(listing.fault, source)
        if not listing.absence:
            message = f"{source} names no card. Save the whole output of `nvidia-smi`, or add --gpu."
            raise Refusal(Cause.BAD_INPUT, message)
    return tuple(_to_gpu(source, card) for card in listing.cards)


def _to_gpu(source: str, card: Card) -> Gpu:
    if card.capability:
        return Gpu(card.name or f"compute {card.capability} card", card.capability, card.memory_mib)
    try:
        return Gpu(card.name, identify(card.name).capability, card.memory_mib)
    except Refusal as refusal:
        raise Refusal(refusal.cause, f"{source}: {refusal.message}", refusal.alternatives) from None


def _with_platform(
    source: str, system: System | None, driver: str | None, gpus: Sequence[Gpu], options: Options
) -> Machine:
    """Return a machine that has only a platform. If the listing shows no system, the driver's version may tell."""
    if system == "windows":
        return Machine("win-64", None, ())
    if system:
        platform = "linux-aarch64" if any(map(needs_arm, gpus)) else "linux-64"
        return Machine(platform, None, (), wsl=system == "wsl")
    is_windows_driver = bool(driver and numbered_for_windows(driver))
    if is_windows_driver and not options.platform:
        note = f"Assuming win-64, as {driver} is a Windows driver. For WSL2, add --platform linux-64."
        return Machine("win-64", None, (), notes=(note,))
    machine = assume_platform(options, gpus, source)
    return replace(machine, wsl=is_windows_driver and not machine.windows)
