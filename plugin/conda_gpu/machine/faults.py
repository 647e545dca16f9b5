"""The ways in which an installed driver fails to answer, and what mends each."""

from __future__ import annotations

import re

from ..errors import Alternative, Cause, Refusal

_REINSTALL = "Restart the computer. If that does not help, reinstall the NVIDIA driver."
# By what NVML, CUDA or nvidia-smi said: what it means, and the mend.
_FAULTS = (
    (
        r"mismatch|CUDA error 80[34]\b",
        "its library and its kernel module are different versions, as after an update",
        "Restart the computer, so that the new kernel module is loaded.",
    ),
    (
        r"not loaded|couldn.t communicate",
        "it is installed but not loaded",
        "Restart the computer. If that does not help, reinstall the NVIDIA driver; on Linux, check that its kernel "
        "module was built for the running kernel and that Secure Boot allows it.",
    ),
    (
        r"permission|blocked by the operating system",
        "this user or container may not use it",
        "Ask for access to the card (on Linux, to the /dev/nvidia* files).",
    ),
    (r"is lost|requires (a )?re|device handle", "it has lost contact with the card", _REINSTALL),
    (r"no answer", "it hangs", _REINSTALL),
    (r"segmentation fault|access violation|crashed", "it crashes", _REINSTALL),
)


def driver_broken(symptom: str, source: str | None = None) -> Refusal:
    """The refusal for a driver that failed with `symptom`, here or on the machine that file `source` describes."""
    meaning, mend = next(
        ((meaning, mend) for pattern, meaning, mend in _FAULTS if re.search(pattern, symptom, re.IGNORECASE)),
        ("it reports an error", _REINSTALL),
    )
    where = f" of the machine in {source}" if source else ""
    return Refusal(
        Cause.DRIVER_BROKEN,
        f"The NVIDIA driver{where} does not work: {meaning} ({symptom.rstrip('.')}).",
        [Alternative(mend), Alternative("To plan without asking the driver, give --gpu and --driver, or --cpu.")],
    )
