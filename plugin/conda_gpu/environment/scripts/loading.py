"""The self-test's steps that need no card: the import, the libraries and XLA's tools. Runs on Python 3.5 and up."""

import ctypes
import importlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile

from listing import load_driver
from outcomes import Fault, Unproven

if False:  # For the type checker only.
    from typing import Any

EMPTY_KERNEL = ".version 6.0\n.target sm_30\n.address_size 64\n.visible .entry nothing() { ret; }\n"
NEEDS_DRIVER = "it needs a driver"


def inside(path: str) -> bool:
    """Tell whether a file's folder is in the environment. The file itself may be a link into conda's cache."""
    folder, prefix = (os.path.normcase(os.path.realpath(each)) for each in (os.path.dirname(path), sys.prefix))
    return (folder + os.sep).startswith(prefix + os.sep)


def check_not_shadowed(name: str) -> None:
    spec = importlib.util.find_spec(name)
    if spec and spec.has_location and spec.origin and not inside(spec.origin):
        raise Fault("shadowed-package", "Python imports {} from {}, outside the environment".format(name, spec.origin))


def import_framework(settings: "dict[str, Any]") -> None:
    name = settings["module"]
    if not settings["any_copy"]:
        check_not_shadowed(name)
    try:
        importlib.import_module(name)
    except ImportError:
        if settings["links_driver"] and not settings["use_gpu"] and load_driver() is None:
            raise Unproven(NEEDS_DRIVER) from None
        raise


def load_library(library: "dict[str, Any]", use_gpu: bool) -> None:
    """Load a library by its bare name, as the framework does, and check which file was loaded."""
    path = library["path"]
    if not path:
        raise Fault("missing-library", "The environment has no {} library".format(library["name"]))
    name = os.path.basename(path)
    try:
        windows_order = {"winmode": 0} if sys.platform == "win32" and sys.version_info >= (3, 8) else {}
        handle = ctypes.CDLL(name, **windows_order)  # type: ignore[arg-type]
    except OSError as error:
        if library["optional"]:
            raise Unproven("this optional part does not load: {}".format(error)) from None
        if not use_gpu and "libcuda.so" in str(error):
            raise Unproven(NEEDS_DRIVER) from None
        raise Fault("missing-library", "{} does not load: {}".format(name, error)) from None
    origin = origin_of(handle)
    if not inside(origin):
        raise Fault("wrong-library", "{} is loaded from {}, outside the environment".format(name, origin))
    status = getattr(handle, library["check"])() if library["check"] and hasattr(handle, library["check"]) else 0
    if status:
        raise Fault("wrong-library", "{} does not match the rest of cuDNN (status {})".format(name, status))


def origin_of(library: ctypes.CDLL) -> str:
    handle = ctypes.c_void_p(library._handle)
    if sys.platform == "win32":
        path = ctypes.create_unicode_buffer(32768)
        ctypes.windll.kernel32.GetModuleFileNameW(handle, path, len(path))
        return path.value
    else:  # noqa: RET505  (The type checker skips only the branch of another platform.)
        # Request 2 of dlinfo gives the loader's own record of the library, whose second field is the path.
        record = ctypes.POINTER(ctypes.c_char_p)()
        ctypes.CDLL("libdl.so.2").dlinfo(handle, 2, ctypes.byref(record))
        return os.fsdecode(record[1])


def check_libdevice() -> None:
    """Check that libdevice is in the folder that XLA_FLAGS names."""
    flag = re.search(r"""xla_gpu_cuda_data_dir=("(?:[^"\\]|\\.)*"|\S+)""", os.environ.get("XLA_FLAGS", ""))
    if not flag:
        raise Fault("missing-library", "XLA_FLAGS names no folder with libdevice in it")
    folder = re.sub(r"\\(.)", r"\1", flag.group(1).strip("\"'"))
    if os.path.isfile(os.path.join(folder, "nvvm", "libdevice", "libdevice.10.bc")):
        return
    message = "XLA finds no libdevice in {!r}, the folder that XLA_FLAGS names".format(folder)
    if flag.group(0) in os.environ.get("CONDA_GPU_SET_XLA_FLAGS", ""):
        raise Fault("missing-library", message)
    fix = "Take --xla_gpu_cuda_data_dir out of your XLA_FLAGS. The environment then names its own folder."
    raise Fault("missing-library", message, fix)


def check_compiler(capabilities: "list[str]") -> None:
    """Have XLA's ptxas assemble a kernel for each card."""
    check_libdevice()
    ptxas = shutil.which("ptxas")
    if not ptxas or not inside(ptxas):
        raise Fault("missing-library", "XLA finds no ptxas in the environment")
    with tempfile.TemporaryDirectory() as scratch:
        with open(os.path.join(scratch, "kernel.ptx"), "w") as file:
            file.write(EMPTY_KERNEL)
        for capability in capabilities:
            command = [ptxas, "-arch=sm_" + capability.replace(".", ""), "kernel.ptx"]
            done = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            if done.returncode:
                said = done.stdout.decode(errors="replace").strip()
                raise Fault("wrong-library", "ptxas cannot compile for compute {}: {}".format(capability, said))
