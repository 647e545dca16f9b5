"""Works out which of a computer's cards CUDA shows to a program, and why it hides the others."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..model import Gpu
from .inventory import Inventory, to_gpu

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
#: The start of the note about a card that MIG hides.
MIG_NOTE = "Multi-Instance GPU (MIG) mode is on"


def visible_by_cuda(inventory: Inventory, listed: Sequence[dict[str, Any]]) -> tuple[list[Gpu], list[str]]:
    """Return the cards that CUDA has listed, and a note on the others."""
    hidden = list(range(len(inventory.gpus)))
    shown: list[tuple[int, Gpu]] = []
    for card in listed:
        gpu = to_gpu(card)
        index = _same_card(inventory, hidden, gpu, card.get("uuid"))
        if index is None:
            shown.append((len(inventory.gpus), gpu))
            continue
        hidden.remove(index)
        # Prefer NVML's entry, which has the free memory. Only CUDA has the name and memory of a MIG instance.
        shown.append((index, inventory.gpus[index] if inventory.gpus[index].name == gpu.name else gpu))
    if VISIBLE_DEVICES not in os.environ:
        shown.sort(key=lambda pair: pair[0])
    return [gpu for _, gpu in shown], _hidden_card_notes(inventory, hidden)


def visible_by_variable(inventory: Inventory) -> tuple[list[Gpu], list[str]]:
    """Return the cards that CUDA_VISIBLE_DEVICES selects, and notes on the others. Use this if CUDA cannot say."""
    if VISIBLE_DEVICES not in os.environ:
        return inventory.gpus, []
    order_known = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len(set(inventory.gpus)) == 1
    indexes = visible_indexes(os.environ[VISIBLE_DEVICES], inventory.uuids, order_known=order_known)
    if indexes is None:
        return inventory.gpus, [f"{_setting()} may hide some cards. CUDA could not say which, so all of them count."]
    hidden = [index for index in range(len(inventory.gpus)) if index not in indexes]
    return [inventory.gpus[index] for index in indexes], _hidden_card_notes(inventory, hidden)


def _same_card(inventory: Inventory, among: Sequence[int], seen: Gpu, uuid: str | None) -> int | None:
    """Return the index, out of `among`, of the card that best matches the one that CUDA lists as `seen`."""

    def difference(index: int) -> tuple[bool, bool, int]:
        card = inventory.gpus[index]
        # CUDA names a MIG instance after its card, and counts a little less memory than NVML does.
        memory = abs((card.memory_mib or 0) - (seen.memory_mib or 0))
        return inventory.uuids[index] != uuid, not seen.name.startswith(card.name), memory

    alike = [index for index in among if inventory.gpus[index].capability == seen.capability]
    return min(alike, key=difference, default=None)


def _hidden_card_notes(inventory: Inventory, hidden: Sequence[int]) -> list[str]:
    if VISIBLE_DEVICES in os.environ:
        reason = f"{_setting()} hides"
    elif inventory.mig:
        reason = f"{MIG_NOTE}, so CUDA does not show"
    else:
        reason = "CUDA does not show"
    cards = Counter(f"{inventory.gpus[index].name} (compute {inventory.gpus[index].capability})" for index in hidden)
    return [f"{reason} {card}." if count == 1 else f"{reason} {count} x {card}." for card, count in cards.items()]


def _setting() -> str:
    return f'{VISIBLE_DEVICES}="{os.environ[VISIBLE_DEVICES]}"'


def visible_indexes(value: str, uuids: Sequence[str | None], *, order_known: bool) -> list[int] | None:
    """Return the indexes of the cards that a value of CUDA_VISIBLE_DEVICES selects, or None if that is uncertain.

    `uuids` has one entry for each card, in bus order. By default CUDA numbers the fastest card 0, so a number
    identifies a card only if `order_known`.
    """
    by_uuid = value.lstrip().startswith(("GPU-", "MIG-"))
    chosen: list[int] = []
    for entry in map(str.strip, value.split(",")):
        matching = _match_uuid(entry, uuids) if by_uuid else _match_number(entry, len(uuids))
        if matching is None:
            return None
        # CUDA stops at the first invalid entry, and shows no card at all if one is repeated.
        if len(matching) != 1:
            break
        if matching[0] in chosen:
            return []
        chosen += matching
    if by_uuid or order_known or len(chosen) in (0, len(uuids)):
        return chosen
    return None


def _match_uuid(entry: str, uuids: Sequence[str | None]) -> list[int] | None:
    """Return the indexes of the cards whose UUID starts with the entry, or None if that cannot be known."""
    prefix = entry.removeprefix("MIG-").partition("/")[0]
    # `MIG-GPU-<uuid>/1/0` names its card. The newer `MIG-<uuid>` does not.
    if entry.startswith("MIG-") and not prefix.startswith("GPU-"):
        return None
    if not all(uuids):
        return None
    return [index for index, uuid in enumerate(uuids) if uuid and prefix and uuid.startswith(prefix)]


def _match_number(entry: str, card_count: int) -> list[int]:
    """Return the number that the entry starts with, if there is such a card. CUDA ignores what follows the digits."""
    number = re.match(r"\+?\d{1,9}", entry, re.ASCII)
    if number and int(number[0]) < card_count:
        return [int(number[0])]
    return []
