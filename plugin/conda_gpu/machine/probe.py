"""Asks the NVIDIA driver about this computer, and prints the answers as JSON.

A driver can hang or crash its caller, so this runs in a child process. It stands alone, on any Python from 3.8:

    python probe.py [nvml] [cuda] [smi]

With no arguments it asks NVML and CUDA, and then nvidia-smi if the driver version or the cards are still unknown.
A source's answer has the key `error` if it failed. The answer is null if the source is not installed.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
import time

# Not imported from typing, which is slow to load.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

WSL_LIBRARIES = "/usr/lib/wsl/lib"
NVML_FUNCTION_NOT_FOUND = 13
CUDA_CAPABILITY_MAJOR = 75
CUDA_CAPABILITY_MINOR = 76
PF_AVX_INSTRUCTIONS_AVAILABLE = 39
XSTATE_MASK_AVX = 4
SEM_NO_ERROR_DIALOGS = 0x8003
#: The variable that tells the probe how many seconds its caller will wait.
TIME_LIMIT_VARIABLE = "CONDA_GPU_PROBE_SECONDS"
STARTED = time.monotonic()


def host() -> dict[str, Any]:
    """Describe the system without touching the driver."""
    return {
        "glibc": _glibc(),
        "avx": _avx(),
        "wsl": "microsoft" in _read("/proc/sys/kernel/osrelease").lower(),
        "jetson": bool(_read("/etc/nv_tegra_release")) or "tegra" in _read("/sys/devices/soc0/family").lower(),
    }


def nvml() -> dict[str, Any] | None:
    """Ask NVML, NVIDIA's management library. It lists every card, whatever CUDA_VISIBLE_DEVICES says."""
    if sys.platform == "win32":
        library = _load(*_windows_paths("nvml.dll"))
    else:
        library = _load("libnvidia-ml.so.1", f"{WSL_LIBRARIES}/libnvidia-ml.so.1")
    if library is None:
        return None
    try:
        import pynvml
    except ImportError:
        return None
    # pynvml's own search misses WSL2's folder, and in old releases one of the two Windows ones.
    pynvml.nvmlLib = library

    def ask(call: str, *arguments: object) -> Any:
        """Call a pynvml function. Return None if this driver, this card or this pynvml does not support it."""
        try:
            answer = getattr(pynvml, call)(*arguments)
        except (pynvml.NVMLError, AttributeError, UnicodeDecodeError):
            return None
        return answer.decode(errors="replace") if isinstance(answer, bytes) else answer

    try:
        _start_nvml(pynvml, library)
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        return {"error": str(error), "code": error.value}
    cards: list[dict[str, Any]] = []
    for index in range(count):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        except pynvml.NVMLError as error:
            cards.append({"error": str(error), "code": error.value})
            continue
        memory = ask("nvmlDeviceGetMemoryInfo", handle)
        mig_modes = ask("nvmlDeviceGetMigMode", handle)  # The current mode, and the one after the next restart.
        cards.append(
            {
                "name": ask("nvmlDeviceGetName", handle),
                "uuid": ask("nvmlDeviceGetUUID", handle),
                "capability": ask("nvmlDeviceGetCudaComputeCapability", handle),
                "memory_mib": memory.total >> 20 if memory else None,
                "free_mib": memory.free >> 20 if memory else None,
                "mig": bool(mig_modes and mig_modes[0]),
            }
        )
    return {"driver": ask("nvmlSystemGetDriverVersion"), "cuda": ask("nvmlSystemGetCudaDriverVersion"), "cards": cards}


def _start_nvml(pynvml: Any, library: ctypes.CDLL) -> None:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        # pynvml calls nvmlInitWithFlags, which old drivers lack.
        if error.value != NVML_FUNCTION_NOT_FOUND:
            raise
        code = library.nvmlInit_v2()
        if code:
            raise pynvml.NVMLError(code) from None


def cuda_library() -> ctypes.CDLL | None:
    if sys.platform == "win32":
        return _load(_windows_paths("nvcuda.dll")[0], "nvcuda64.dll", "nvcuda.dll")
    return _load("libcuda.so.1", f"{WSL_LIBRARIES}/libcuda.so.1", "/usr/lib64/nvidia/libcuda.so.1")


def cuda() -> dict[str, Any] | None:
    """List the cards as a framework sees them: after CUDA_VISIBLE_DEVICES and MIG, and in CUDA's order.

    It creates no context, so it also works on a card that another process holds in exclusive mode.
    """
    library = cuda_library()
    if library is None:
        return None
    version, count = ctypes.c_int(), ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    code = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    if code:
        return {"error": f"CUDA error {code}", "code": code, "cuda": version.value, "library": _cuda_path()}
    cards: list[dict[str, Any]] = []
    for index in range(count.value):
        device, major, minor, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
        name = ctypes.create_string_buffer(256)
        code = library.cuDeviceGet(ctypes.byref(device), index) or library.cuDeviceGetName(name, len(name), device)
        for value, attribute in (major, CUDA_CAPABILITY_MAJOR), (minor, CUDA_CAPABILITY_MINOR):
            code = code or library.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
        if code:
            cards.append({"error": f"CUDA error {code}", "code": code})
            continue
        library.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        cards.append(
            {
                "name": name.value.decode(errors="replace"),
                "uuid": _cuda_uuid(library, device),
                "capability": [major.value, minor.value],
                "memory_mib": memory.value >> 20 or None,
            }
        )
    return {"cuda": version.value, "cards": cards}


def _cuda_uuid(library: ctypes.CDLL, device: ctypes.c_int) -> str | None:
    """Return the card's UUID as NVML spells it. Drivers before CUDA 9.2 do not tell it."""
    raw = ctypes.create_string_buffer(16)
    if not hasattr(library, "cuDeviceGetUuid") or library.cuDeviceGetUuid(raw, device):
        return None
    digits = raw.raw.hex()
    return f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _cuda_path() -> str | None:
    """Return the file that Linux loaded as libcuda."""
    for line in _read("/proc/self/maps").splitlines():
        if "/libcuda.so" in line:
            return line[line.index("/") :]
    return None


def smi() -> dict[str, Any] | None:
    """Return the text of `nvidia-smi -q`. Every release has that layout, and it does not shorten names."""
    import shutil
    import subprocess

    if sys.platform == "win32":
        # PATH is not searched, because Windows would look in the current folder first.
        places = _windows_paths("nvidia-smi.exe")
    else:
        places = ["nvidia-smi", f"{WSL_LIBRARIES}/nvidia-smi"]
    program = next(filter(None, map(shutil.which, places)), None)
    if program is None:
        return None
    # Give up a second before the caller does, so that the other sources' answers are not lost.
    seconds = float(os.environ.get(TIME_LIMIT_VARIABLE, "90")) - (time.monotonic() - STARTED) - 1
    try:
        done = subprocess.run([program, "-q"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=seconds)
    except subprocess.TimeoutExpired:
        return {"error": "nvidia-smi gave no answer in time"}
    text = done.stdout.decode(errors="replace")
    if done.returncode and not text.strip():
        return {"error": f"nvidia-smi ended with status {done.returncode}"}
    return {"text": text}


SOURCES: dict[str, Callable[[], dict[str, Any] | None]] = {"nvml": nvml, "cuda": cuda, "smi": smi}


def report(sources: list[str]) -> dict[str, Any]:
    """Ask each source in turn. nvidia-smi is skipped if the others gave the driver's version and the cards."""
    answers = host()
    driver_known = cards_known = False
    for source in sources:
        if source == "smi" and driver_known and cards_known:
            continue
        try:
            answer = SOURCES[source]()
        except (OSError, AttributeError) as error:
            # On Windows, ctypes turns a crash inside a DLL into OSError. AttributeError is a missing export.
            answer = {"error": str(error)}
        answers[source] = answer
        if answer and "cards" in answer:
            driver_known = driver_known or bool(answer.get("driver")) or answers["jetson"]
            cards_known = cards_known or _has_cuda_and_capabilities(answer)
    answers["kernel_module"] = _read("/proc/driver/nvidia/version").partition("\n")[0]
    return answers


def _has_cuda_and_capabilities(answer: dict[str, Any]) -> bool:
    cards = answer["cards"]
    return bool(answer["cuda"] and cards and all(card.get("capability") for card in cards))


def _windows_paths(name: str) -> list[str]:
    """Return the path of a driver's file under current (DCH) drivers, and then its path under older ones."""
    system = os.environ.get("WINDIR", r"C:\Windows")
    programs = os.environ.get("PROGRAMW6432") or os.environ.get("PROGRAMFILES", r"C:\Program Files")
    return [rf"{system}\System32\{name}", rf"{programs}\NVIDIA Corporation\NVSMI\{name}"]


def _load(*places: str) -> ctypes.CDLL | None:
    """Load the first of these libraries that exists."""
    for place in places:
        try:
            return ctypes.CDLL(place)
        except OSError:
            continue
    return None


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:  # noqa: PTH123 (pathlib is slow to import)
            return file.read(1 << 16)
    except OSError:
        return ""


def _glibc() -> str | None:
    if sys.platform != "linux":
        return None
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (ValueError, OSError):
        return None


def _avx() -> bool:
    """Return False only for an x86 processor that is known to lack AVX."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        # The first call knows of AVX only from Windows 10 2004 on.
        return bool(
            kernel.IsProcessorFeaturePresent(PF_AVX_INSTRUCTIONS_AVAILABLE)
            or kernel.GetEnabledXStateFeatures() & XSTATE_MASK_AVX
        )
    flags = [line.split() for line in _read("/proc/cpuinfo").splitlines() if line.startswith("flags")]
    return not flags or "avx" in flags[0]


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(SOURCES):
        sys.exit(__doc__)
    if sys.platform == "win32":
        # A dialog about a damaged DLL would wait for a click.
        ctypes.WinDLL("kernel32").SetErrorMode(SEM_NO_ERROR_DIALOGS)
    # Start a new line, because some driver libraries print warnings to standard output.
    print("\n" + json.dumps(report(sys.argv[1:] or list(SOURCES))), flush=True)
