"""The self-test's steps for a GPU wheel that need no card: its import and its libraries. Runs on Python 3.5 and up."""

import ctypes
import glob
import importlib
import mmap
import os
import re
import signal
import sys

from listing import load_driver
from loading import NEEDS_DRIVER, check_not_shadowed
from outcomes import Fault, Unproven

if False:  # For the type checker only.
    from typing import Any

# Windows does not say which DLL it misses, so any of them may be the driver's.
MISSING_DRIVER = re.compile(r"libcuda\.so|libnvidia-|libnvcuvid|nvcuda|DLL load failed|Could not find module|Error 126")
MISSING_CARD = re.compile(r"(?i)no (NVIDIA |CUDA[- ])?(capable )?(GPU|device|driver)|NO_?DEVICE|insufficient ?driver")
CUDA_LIBRARY = re.compile(r"lib(cuda\.|cudart|cublas|cudnn|cufft|curand|cusolver|cusparse\.|nvrtc|nvidia-)")
ERROR_DLL_INIT_FAILED = 1114
SECONDS_TO_LOAD = 300
NEEDS_HOST = "it links, and only its own package can start it"


def lacks_driver(message: str, use_gpu: bool) -> bool:
    return not use_gpu and bool(MISSING_DRIVER.search(message)) and load_driver() is None


def import_module(name: str, settings: "dict[str, Any]") -> None:
    try:
        if not (settings["any_copy"] or name in sys.modules):  # The framework may have imported it.
            check_not_shadowed(name)
        importlib.import_module(name)
    except Exception as error:
        if lacks_driver(str(error), settings["use_gpu"]):
            raise Unproven(NEEDS_DRIVER) from None
        if not settings["use_gpu"] and MISSING_CARD.search(str(error)):
            raise Unproven("it needs a card") from None
        raise


def load_binary(path: str, site_packages: str, use_gpu: bool) -> None:
    """Load one of a wheel's libraries. Many wheels do that only at first use, and then fall back to the CPU."""
    if not os.path.isfile(path):
        raise Fault("missing-library", "The file is missing")
    error = load_on_windows(path) if sys.platform == "win32" else load_in_child(path, site_packages)
    if lacks_driver(error, use_gpu):
        raise Unproven(NEEDS_DRIVER)
    if error:
        cause = "incompatible-package" if "undefined symbol" in error else "missing-library"
        raise Fault(cause, "It does not load: {}".format(error))


def open_by_name(names: "list[str]") -> None:
    """Open one of some CUDA libraries by its bare name, as a package does at first use."""
    # Mode 0 is the search of LoadLibrary, which includes PATH.
    options = {"winmode": 0} if sys.platform == "win32" and sys.version_info >= (3, 8) else {}
    errors = []
    for name in names:
        try:
            ctypes.CDLL(name, **options)  # type: ignore[arg-type]
            return
        except OSError as error:
            errors.append(str(error))
    raise Fault("missing-library", "It does not load: {}".format(errors[0]))


def load_on_windows(path: str) -> str:
    """Return the loader's error, or "" if there is none."""
    try:
        # Mode 8 searches beside the DLL and on PATH. The default searches the folders of add_dll_directory.
        ctypes.CDLL(os.path.normpath(path), **({"winmode": 8} if sys.version_info >= (3, 8) else {}))  # type: ignore[arg-type]
    except OSError:
        try:
            ctypes.CDLL(os.path.normpath(path))
        except OSError as error:
            if getattr(error, "winerror", None) == ERROR_DLL_INIT_FAILED:
                raise Unproven(NEEDS_HOST) from None
            return str(error)
    return ""


def load_in_child(path: str, site_packages: str) -> str:
    """Return the loader's error, or "" if there is none.

    A plug-in, such as onnxruntime's provider, may crash as it starts unless its own package loads it. The loader has
    found all that it needs by then, so the crash is no fault. It must not end the self-test, hence the child process.
    """
    if sys.platform == "win32":
        raise NotImplementedError
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        try:
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.alarm(SECONDS_TO_LOAD)
            os.write(writer, os.fsencode(load_with_other_wheels(path, site_packages, set())))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        error = os.fsdecode(pipe.read())
    if os.waitpid(child, 0)[1]:
        raise Unproven(NEEDS_HOST)
    return error


def load_with_other_wheels(path: str, site_packages: str, sought: "set[str]") -> str:
    """Load a library, after any that it misses and another wheel holds. cudf loads librmm's so, in its Python code.

    CUDA's libraries are not looked for, because a program must find those by itself.
    """
    while True:
        error = load_with_neighbours(path)
        name = error.partition(": cannot open shared object file")[0]
        if name == error or name in sought or CUDA_LIBRARY.match(name):
            return error
        sought.add(name)
        folder = next((folder for folder, _, files in os.walk(site_packages) if name in files), None)
        if folder is None:
            return error
        error = load_with_other_wheels(os.path.join(folder, name), site_packages, sought)
        if error:
            return error


def load_with_neighbours(path: str) -> str:
    """Load a library, after any library beside it that has what it lacks. Its package would have loaded those first."""
    untried = sorted(set(glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "lib*.so*"))) - {path})
    while True:
        error = load(path)
        # The smallest comes first, since one that only mentions a symbol is usually a larger user of it.
        for neighbour in sorted((each for each in untried if may_supply(each, error)), key=os.path.getsize):
            untried.remove(neighbour)
            if not load(neighbour, ctypes.RTLD_GLOBAL):
                break
        else:
            return error


def load(path: str, mode: int = ctypes.RTLD_LOCAL) -> str:
    try:
        ctypes.CDLL(path, mode)
    except OSError as error:
        return str(error)
    return ""


def may_supply(library: str, error: str) -> bool:
    """Tell whether a library is the file that a loader error misses, or mentions the symbol that it misses."""
    symbol = re.search(r"undefined symbol: (\w+)", error)
    if not (symbol and os.path.isfile(library) and os.path.getsize(library)):
        return error.startswith(os.path.basename(library) + ":")
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(symbol.group(1).encode() + b"\0") >= 0
