"""Written by conda-gpu, and run by conda-gpu.pth whenever this environment's Python starts.

It makes the framework use this environment's CUDA, activated or not. CONDA_GPU_NO_STARTUP=1 turns it off.
It runs on Python 3.5 and up, and imports nothing more until the framework is imported.
"""

import os
import sys

# The driver's limit. Its default is too small to keep a framework's compiled PTX, which is then compiled on every run.
CACHE_BYTES = 4 * 1024**3


def start(
    site_packages: str,
    modules: "list[str]",
    libraries: "list[str]",
    folders: "list[str]",
    toolkit: "str | None",
    backend: "str | None",
    cuda_path: "str | None",
) -> None:
    if os.environ.get("CONDA_GPU_NO_STARTUP"):
        return
    here = os.path.dirname(os.path.abspath(__file__))
    prefix = os.path.join(here, *[os.pardir for _ in site_packages.split("/")])

    def absolute(path: str) -> str:
        return os.path.normpath(os.path.join(prefix, path))

    outrank_user_site(modules)
    if backend:
        os.environ.setdefault("KERAS_BACKEND", backend)
    if sys.platform == "win32":
        # TensorFlow opens its DLLs by bare name, which searches PATH and not the folders of add_dll_directory.
        lead_path([absolute(folder) for folder in folders])
    if libraries:
        watcher = Watcher(
            modules,
            [absolute(path) for path in libraries],
            toolkit and absolute(toolkit),
            cuda_path and absolute(cuda_path),
        )
        sys.meta_path.insert(0, watcher)


def outrank_user_site(modules: "list[str]") -> None:
    """Python puts `pip install --user` before the environment. Put it after."""
    user = getattr(sys.modules.get("site"), "USER_SITE", None)
    if user not in sys.path:
        return
    sys.path.remove(user)
    if any(os.path.isdir(os.path.join(user, module)) for module in modules):
        # TensorFlow loads kernels from every site folder, so a second copy must be out of sight altogether.
        sys.modules["site"].ENABLE_USER_SITE = False  # type: ignore[attr-defined]
    else:
        sys.path.append(user)


def lead_path(folders: "list[str]") -> None:
    ours = [os.path.normcase(folder) for folder in folders]
    rest = [entry for entry in os.environ.get("PATH", "").split(os.pathsep) if os.path.normcase(entry) not in ours]
    os.environ["PATH"] = os.pathsep.join(folders + [entry for entry in rest if entry])


def ascii_name(path: str) -> str:
    """Windows gives a C program its variables in the code page, which XLA takes for UTF-8. A short name is both."""
    if sys.platform == "win32" and max(path) > "~":
        import ctypes

        short = ctypes.create_unicode_buffer(32768)
        if ctypes.WinDLL("kernel32").GetShortPathNameW(path, short, len(short)):
            return short.value
    return path


class Watcher:
    """An import finder that finds nothing, and prepares the process just before the framework's binaries load."""

    def __init__(
        self, modules: "list[str]", libraries: "list[str]", toolkit: "str | None", cuda_path: "str | None"
    ) -> None:
        self.modules, self.libraries, self.toolkit, self.cuda_path = tuple(modules), libraries, toolkit, cuda_path
        self.loaded = []  # type: list[object]
        self.done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # Waiting for a submodule spares the programs that only ask whether the framework is installed.
        if not self.done and "." in name and name.startswith(self.modules):
            self.done = True
            os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(CACHE_BYTES))
            if self.cuda_path:  # Where CuPy takes its headers from. The system's would be of another CUDA.
                os.environ["CUDA_PATH"] = self.cuda_path
            self.point_xla()
            self.load()

    def invalidate_caches(self) -> None:
        pass

    def point_xla(self) -> None:
        if not self.toolkit:
            return
        lead_path([os.path.join(self.toolkit, "bin")])
        flags = os.environ.get("XLA_FLAGS", "")
        # A value that does not start with a dash names a file of flags, which is the user's own business.
        if "xla_gpu_cuda_data_dir" not in flags and flags.strip()[:1] in ("", "-"):
            folder = ascii_name(self.toolkit).replace(os.sep, "/").replace("\\", "\\\\").replace('"', '\\"')
            os.environ["XLA_FLAGS"] = '{} --xla_gpu_cuda_data_dir="{}"'.format(flags, folder).strip()

    def load(self) -> None:
        """A library that is already loaded answers to its bare name, whatever the search path holds."""
        import ctypes

        paths = list(self.libraries)
        if sys.platform == "win32":
            if sys.version_info >= (3, 8):  # Extension modules no longer search PATH.
                self.loaded.extend(map(os.add_dll_directory, set(map(os.path.dirname, paths))))
            # Loading commits memory there, so it is done only for DLLs that have a copy ahead of PATH.
            windows = os.environ.get("SYSTEMROOT", "")
            ahead = [os.path.join(windows, "System32"), windows, os.curdir]
            paths = [p for p in paths if any(os.path.exists(os.path.join(f, os.path.basename(p))) for f in ahead)]
        else:
            # The profiler falls back to this name, which Python's own RPATH finds in the environment.
            paths += ["libcupti.so" for path in paths if os.path.exists(path.split("libcupti.so.")[0] + "libcupti.so")]
        for path in paths:
            try:
                # Mode 8 lets a DLL find its own dependencies beside it and on PATH, as they do under TensorFlow.
                windows_order = {"winmode": 8} if sys.platform == "win32" and sys.version_info >= (3, 8) else {}
                self.loaded.append(ctypes.CDLL(path, **windows_order))  # type: ignore[arg-type]
            except OSError:
                pass  # Some need the driver. The framework says what it misses, and the CPU still works.
