"""Stands in for TensorFlow's binaries: it opens DLLs as they do, and says which files answered. Runs on Python 3.6."""

import ctypes
import json
import sys
from ctypes import wintypes
from pathlib import Path

LOAD_WITH_ALTERED_SEARCH_PATH = 8

kernel = ctypes.WinDLL("kernel32")
kernel.LoadLibraryExW.restype = kernel.GetModuleHandleW.restype = wintypes.HMODULE
kernel.GetModuleFileNameW.argtypes = [wintypes.HMODULE, wintypes.LPWSTR, wintypes.DWORD]


def origin(name):
    """None for a DLL that is not loaded."""
    handle, path = kernel.GetModuleHandleW(name), ctypes.create_unicode_buffer(32768)
    return path.value if handle and kernel.GetModuleFileNameW(handle, path, len(path)) else None


def variable(name):
    """Through the C runtime, in the code page's bytes, which TensorFlow then takes for UTF-8."""
    getenv = ctypes.CDLL("ucrtbase").getenv
    getenv.restype = ctypes.c_char_p
    return (getenv(name.encode()) or b"").decode(errors="replace")


def report():
    folder = variable("XLA_FLAGS").partition("--xla_gpu_cuda_data_dir=")[2].strip('"')
    facts = {
        "python": "{}.{}".format(*sys.version_info),
        "dlls": {name: origin(name) for name in [*OPENED, "zlibwapi.dll"]},
        "cache": variable("CUDA_CACHE_MAXSIZE"),
        "libdevice": bool(folder) and Path(folder, "nvvm/libdevice/libdevice.10.bc").is_file(),
    }
    print(json.dumps(facts))


OPENED = Path(__file__).with_name("dlls.txt").read_text().split()
for dll in OPENED:
    kernel.LoadLibraryExW(dll, None, LOAD_WITH_ALTERED_SEARCH_PATH)
