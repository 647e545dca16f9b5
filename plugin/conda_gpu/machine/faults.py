"""Explains the errors of an installed driver, and says how to fix each."""

from __future__ import annotations

import re

from ..errors import Alternative, Cause, Refusal

_REINSTALL = "Restart the computer. If that does not help, reinstall the NVIDIA driver."
# Each row has a pattern for the error of NVML, CUDA or nvidia-smi, what the error means, and the fix.
_FAULTS = (
    (
        r"CUDA error 802\b",
        "its cards are joined by NVSwitch, and NVIDIA's fabric manager is not running",
        "Install the nvidia-fabricmanager of exactly the driver's version, and run "
        "`sudo systemctl start nvidia-fabricmanager`.",
    ),
    (
        r"CUDA error 804\b",
        "the CUDA library in use is newer than its kernel module, which these cards do not allow",
        "If the driver was just updated, restart the computer. Otherwise remove the cuda-compat package, or take its "
        "`compat` folder out of LD_LIBRARY_PATH.",
    ),
    (
        r"CUDA error 803\b",
        "its CUDA library and its kernel module are different versions",
        "If the driver was just updated, restart the computer. Otherwise take the folder of the other libcuda, such as "
        "cuda-compat's, out of LD_LIBRARY_PATH.",
    ),
    (
        r"CUDA error 999\b",
        "CUDA does not start",
        "Restart the computer. On Linux it may be enough to run `sudo rmmod nvidia_uvm; sudo modprobe nvidia_uvm`, "
        "as after a suspend.",
    ),
    (
        r"CUDA library is not installed",
        "a part of it is missing",
        "Reinstall the NVIDIA driver with its CUDA library (libcuda). In a container, add `compute` to "
        "NVIDIA_DRIVER_CAPABILITIES.",
    ),
    (
        r"mismatch",
        "its library and its kernel module are different versions, as after an update",
        "Restart the computer, so that the new kernel module is loaded.",
    ),
    (
        r"not loaded|couldn.t communicate",
        "it is installed but not loaded",
        "Restart the computer. If that does not help, reinstall the NVIDIA driver. On Linux, check that its kernel "
        "module was built for the running kernel and that Secure Boot allows it.",
    ),
    (
        r"permission|blocked by the operating system",
        "this user or container may not use it",
        "Ask for access to the card (on Linux, to the /dev/nvidia* files).",
    ),
    (r"is lost|requires (a )?re|device handle", "it has lost contact with the card", _REINSTALL),
    (
        r"no answer",
        "it hangs, or is very slow to start",
        "If `nvidia-smi` answers in the end, allow more time with `conda config --set plugins.gpu_driver_timeout 300`, "
        "or turn persistence mode on with `sudo nvidia-smi -pm 1`. If it hangs too, restart the computer.",
    ),
    (r"segmentation fault|access violation|crashed", "it crashes", _REINSTALL),
)


def driver_broken(symptom: str, source: str | None = None) -> Refusal:
    """Return the refusal for a driver that failed with the error `symptom`.

    `source` names the file that describes the machine, if that is not this computer.
    """
    meaning, fix = _explain(symptom)
    where = f" of the machine in {source}" if source else ""
    return Refusal(
        Cause.DRIVER_BROKEN,
        f"The NVIDIA driver{where} does not work: {meaning} ({symptom.rstrip('.')}).",
        [Alternative(fix), Alternative("To plan without asking the driver, give --gpu and --driver, or --cpu.")],
    )


def _explain(symptom: str) -> tuple[str, str]:
    for pattern, meaning, fix in _FAULTS:
        if re.search(pattern, symptom, re.IGNORECASE):
            return meaning, fix
    return "it reports an error", _REINSTALL
