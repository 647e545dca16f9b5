"""The jobs that run in a child process: `python in_child.py JOB ARGUMENT...` prints the answer as JSON.

`installed` runs on the frameworks' own Python, which may be as old as 3.6.
"""

import ctypes
import importlib.util
import json
import os
import platform
import sys
from pathlib import Path

FRAMEWORKS = ("tensorflow", "torch", "jax", "cupy")
KERNEL_NAME = b"nothing"


def installed():
    """List the frameworks and the folders of packages, without importing any."""
    return {
        "python": platform.python_version(),
        "prefix": sys.prefix,
        "folders": [folder for folder in sys.path[1:] if Path(folder).is_dir()],
        "frameworks": {name: _version(name) for name in FRAMEWORKS if _is_installed(name)},
    }


def _is_installed(module):
    spec = importlib.util.find_spec(module)
    # An uninstalled package can leave an empty folder behind, which has no origin.
    return bool(spec and spec.origin not in (None, "namespace"))


def _version(module):
    folder = Path(importlib.util.find_spec(module).origin).parent.parent
    for pattern in ("{}-*.*-info", "{}_[gc]pu-*.*-info", "{}_cuda*-*.*-info"):
        for record in folder.glob(pattern.format(module)):
            return record.stem.split("-")[1]
    return "of unknown version"


def _nvrtc(path):
    # NVRTC opens its built-ins by bare name, and a wheel's folder is on no search path.
    for builtins in sorted(Path(path).parent.glob("*nvrtc-builtins*")):
        if builtins.suffix not in (".a", ".lib") and ".alt." not in builtins.name:
            ctypes.CDLL(str(builtins))
    return ctypes.CDLL(path)


def nvrtc_targets(path):
    library = _nvrtc(path)
    major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    if not hasattr(library, "nvrtcGetSupportedArchs"):
        sys.exit(f"NVRTC {major.value}.{minor.value} does not list its architectures, as 11.2 and later do")
    library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    numbers = (ctypes.c_int * count.value)()
    library.nvrtcGetSupportedArchs(numbers)
    return {"cuda": f"{major.value}.{minor.value}", "numbers": list(numbers)}


def nvrtc_compile(path, source, target, output, *more_options):
    """Write machine code for a target such as sm_86, or PTX for one such as compute_86."""
    library = _nvrtc(path)
    library.nvrtcGetErrorString.restype = ctypes.c_char_p

    def call(name, *arguments):
        code = getattr(library, name)(*arguments)
        if code:
            sys.exit(f"{name}: {library.nvrtcGetErrorString(code).decode()}")

    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    call("nvrtcCreateProgram", ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    options = [option.encode() for option in (f"--gpu-architecture={target}", *more_options)]
    call("nvrtcCompileProgram", program, len(options), (ctypes.c_char_p * len(options))(*options))
    getter = "nvrtcGetCUBIN" if target.startswith("sm_") else "nvrtcGetPTX"
    call(f"{getter}Size", program, ctypes.byref(size))
    image = ctypes.create_string_buffer(size.value)
    call(getter, program, image)
    Path(output).write_bytes(image.raw)
    return size.value


def _driver():
    """Open the CUDA library that detection opens."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "plugin" / "conda_gpu" / "machine"))
    return importlib.import_module("probe").cuda_library()


def hold():
    """Keep the driver open until standard input ends. This creates no context, so it occupies no card."""
    _driver().cuInit(0)
    return sys.stdin.read()


def load(ordinal, path):
    """Load a kernel on a card. Return the first call that fails with its error, or None."""
    # The driver must decide now, from this file, and with the rules that it has by default.
    for name in "CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT", "CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT":
        os.environ.pop(name, None)
    os.environ.update(CUDA_MODULE_LOADING="EAGER", CUDA_CACHE_DISABLE="1")
    driver = _driver()
    device, context, module, function = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    image = ctypes.create_string_buffer(Path(path).read_bytes())
    calls = [
        ("cuInit", 0),
        ("cuDeviceGet", ctypes.byref(device), int(ordinal)),
        ("cuCtxCreate_v2", ctypes.byref(context), 0, device),
        ("cuModuleLoadData", ctypes.byref(module), image),
        ("cuModuleGetFunction", ctypes.byref(function), module, KERNEL_NAME),
    ]
    for call, *arguments in calls:
        code = getattr(driver, call)(*arguments)
        if code:
            name = ctypes.c_char_p()
            driver.cuGetErrorName(code, ctypes.byref(name))
            return {"call": call, "code": code, "name": (name.value or b"unknown").decode()}
    return None


JOBS = {job.__name__: job for job in (installed, nvrtc_targets, nvrtc_compile, hold, load)}

if __name__ == "__main__":
    print("\n" + json.dumps({"answer": JOBS[sys.argv[1]](*sys.argv[2:])}), flush=True)
