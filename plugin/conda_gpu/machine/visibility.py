"""Which cards CUDA_VISIBLE_DEVICES leaves, for when CUDA itself cannot be asked."""

from __future__ import annotations

import re
from collections.abc import Sequence

VARIABLE = "CUDA_VISIBLE_DEVICES"


def visible_indexes(value: str, uuids: Sequence[str | None], *, order_known: bool) -> list[int] | None:
    """The positions in `uuids`, one per card in bus order, that `value` selects. None where we cannot tell.

    CUDA numbers the fastest card 0, so a number names a card only if `order_known`.
    """
    chosen: list[int] = []
    by_uuid = value.lstrip().startswith(("GPU-", "MIG-"))
    for entry in (entry.strip() for entry in value.split(",")):
        if by_uuid:
            # `MIG-GPU-<uuid>/1/0` names its card. The newer `MIG-<uuid>` does not.
            prefix = entry.removeprefix("MIG-").partition("/")[0]
            if entry.startswith("MIG-") and not prefix.startswith("GPU-"):
                return None
            if not all(uuids):
                return None
            matching = [i for i, uuid in enumerate(uuids) if uuid and prefix and uuid.startswith(prefix)]
        else:
            number = re.match(r"\+?\d{1,9}", entry, re.ASCII)
            matching = [int(number[0])] if number and int(number[0]) < len(uuids) else []
        if len(matching) != 1:
            break
        if matching[0] in chosen:
            return []
        chosen += matching
    return chosen if by_uuid or order_known or len(chosen) in (0, len(uuids)) else None
