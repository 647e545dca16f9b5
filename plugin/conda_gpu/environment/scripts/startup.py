"""Written by conda-gpu, and run by conda-gpu.pth whenever this environment's Python starts.

It makes frameworks and GPU wheels use this environment's CUDA, activated or not. CONDA_GPU_NO_STARTUP=1 turns it off.
It runs on Python 3.5 and up, and imports nothing more until one of them is imported.
"""

import os
import sys

if False:  # For the type checker only.
    from typing import Any

# A child process inherits the variables that are set here, and may be another environment's Python. So each gets a
# note of the text that was put into it, and of any value that it replaced. The child's own hook undoes them.
SET, REPLACED = "CONDA_GPU_SET_", "CONDA_GPU_REPLACED_"
SEARCH_PATHS = ("PATH", "CPATH", "LIBRARY_PATH", "INCLUDE", "LIB")
# For each module, the variables that it reads during its import. They are set only for that long.
WHILE_IMPORTING = {}  # type: dict[str, dict[str, str]]


def start(
    site_packages: str,
    modules: "list[str]",
    binary_modules: "list[str]",
    wheel_modules: "list[str]",
    preloading_modules: "list[str]",
    libraries: "list[str]",
    folders: "list[str]",
    toolkit: "str | None",
    toolkit_variables: "dict[str, str]",
    backend: "str | None",
    cuda_path: "str | None",
    defaults: "dict[str, str]",
    drift_script: str,
    compilers: "dict[str, Any] | None" = None,
) -> None:
    """Install the import hooks.

    `modules` are the frameworks, and `binary_modules` are the other packages that hold their binaries.
    `wheel_modules` are those of the GPU wheels. `preloading_modules` are the ones among them that load CUDA or cuDNN.
    """
    undo_parents_changes()
    if os.environ.get("CONDA_GPU_NO_STARTUP"):
        return
    here = os.path.dirname(os.path.abspath(__file__))
    prefix = os.path.join(here, *[os.pardir for _ in site_packages.split("/")])

    def absolute(path: str) -> str:
        return os.path.normpath(os.path.join(prefix, path))

    outrank_user_site(modules)
    if sys.platform == "win32":
        # TensorFlow opens its DLLs by bare name, which searches PATH and not the folders of add_dll_directory.
        prepend_to_path([absolute(folder) for folder in folders])
    if backend:
        WHILE_IMPORTING["keras"] = {"KERAS_BACKEND": backend}
    if toolkit:
        for module, name in toolkit_variables.items():
            WHILE_IMPORTING[module] = {name: absolute(toolkit)}
    if WHILE_IMPORTING:
        sys.meta_path.insert(0, ImportVariables())
    if libraries:
        paths = [absolute(path) for path in libraries]
        toolkit = toolkit and absolute(toolkit)
        cuda_path = cuda_path and absolute(cuda_path)
        preloader = Preloader(modules + binary_modules + preloading_modules, paths, toolkit, cuda_path, defaults)
        sys.meta_path.insert(0, preloader)
        if preloading_modules:
            sys.meta_path.insert(0, WheelImports(preloading_modules, preloader))
    if compilers:
        sys.meta_path.insert(0, Compilers(compilers, absolute))
    if modules or wheel_modules:
        sys.meta_path.insert(0, DriftCheck(modules + wheel_modules, absolute(drift_script), absolute("."), here))


def undo_parents_changes() -> None:
    """Take out what a parent process's hook put into the variables. What its program did to them stays."""
    for note in [name for name in os.environ if name.startswith(SET)]:
        name = note[len(SET) :]
        added = os.environ.pop(note)
        replaced = os.environ.pop(REPLACED + name, None)
        value = os.environ.get(name, "")
        if value == added:
            assign(name, replaced)
        elif name == "XLA_FLAGS":
            assign(name, value.replace(added, "", 1).strip() or None)
        elif name in SEARCH_PATHS:
            entries = value.split(os.pathsep)
            for folder in added.split(os.pathsep):
                if folder in entries:
                    entries.remove(folder)
            assign(name, os.pathsep.join(entries) or None)


def assign(name: str, value: "str | None") -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def set_variable(name: str, value: str) -> None:
    assign(REPLACED + name, os.environ.get(name))
    os.environ[name] = os.environ[SET + name] = value


def outrank_user_site(modules: "list[str]") -> None:
    """Move the folder of `pip install --user` behind the environment's own. Python puts it in front."""
    user = getattr(sys.modules.get("site"), "USER_SITE", None)
    if user not in sys.path:
        return
    sys.path.remove(user)
    if any(os.path.isdir(os.path.join(user, module)) for module in modules):
        # TensorFlow loads kernels from every site folder, so a second copy must be out of sight altogether.
        sys.modules["site"].ENABLE_USER_SITE = False  # type: ignore[attr-defined]
    else:
        sys.path.append(user)


def prepend_to_path(folders: "list[str]", variable: str = "PATH") -> None:
    for name in (variable, SET + variable):
        present = os.environ.get(name)
        os.environ[name] = os.pathsep.join(folders + [present] if present else folders)


def names_toolkit(flags: str) -> bool:
    """Tell whether XLA_FLAGS may name a toolkit. A value that does not start with a dash names a file of flags."""
    return "xla_gpu_cuda_data_dir" in flags or flags.strip()[:1] not in ("", "-")


def ascii_name(path: str) -> str:
    """Return the short, ASCII form of a Windows path that has other characters.

    Windows gives a C program its variables in the code page, and XLA reads them as UTF-8.
    """
    if sys.platform == "win32" and max(path) > "~":
        import ctypes

        short = ctypes.create_unicode_buffer(32768)
        if ctypes.WinDLL("kernel32").GetShortPathNameW(path, short, len(short)):
            return short.value
    return path


class Finder:
    """The base of our import finders."""

    searching = False

    def invalidate_caches(self) -> None:
        pass

    def ask_other_finders(self, name: str) -> "Any":
        """Return the spec that Python would find without this finder, which must find nothing while `searching`."""
        import importlib.util

        self.searching = True
        try:
            return importlib.util.find_spec(name)
        finally:
            self.searching = False


class DriftCheck(Finder):
    """An import finder that finds nothing, and runs drift.py the first time that one of `modules` is imported."""

    def __init__(self, modules: "list[str]", script: str, prefix: str, site_packages: str) -> None:
        self.modules = modules
        self.script = script
        self.prefix = prefix
        self.site_packages = site_packages
        self.done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self.done or name not in self.modules:
            return
        self.done = True
        names = {}  # type: dict[str, Any]
        try:
            with open(self.script, "rb") as file:
                exec(file.read(), names)
            names["report"](self.prefix, self.site_packages, names["GUARDED"])
        except OSError:
            pass  # The notice must never stop the import.


class Compilers(Finder):
    """An import finder that finds nothing, and leads the modules that compile as they run to our compilers."""

    def __init__(self, settings: "dict[str, Any]", absolute: "Any") -> None:
        self.settings = settings
        self.absolute = absolute
        self.done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self.done or name not in self.settings["modules"]:
            return
        self.done = True
        for variable, place in self.settings["cuda"].items():
            set_variable(variable, self.absolute(place))
        for variable, place in self.settings["host"].items():
            if not os.environ.get(variable):
                set_variable(variable, self.absolute(place))
        for variable, folders in self.settings["paths"].items():
            prepend_to_path([self.absolute(folder) for folder in folders], variable)


class ImportVariables(Finder):
    """An import finder that sets a module's variables from WHILE_IMPORTING while that module is imported."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name not in WHILE_IMPORTING or self.searching or name in sys.modules:
            return None
        import importlib.machinery

        spec = self.ask_other_finders(name)
        # A loader of this kind serves just the one module.
        if spec and type(spec.loader) is importlib.machinery.SourceFileLoader:
            spec.loader.exec_module = self.wrap(name, spec.loader.exec_module)  # type: ignore[method-assign]
        return spec

    def wrap(self, name: str, run: "Any") -> "Any":
        def exec_module(module: "Any") -> None:
            ours = {key: value for key, value in WHILE_IMPORTING[name].items() if not self.user_chose(key)}
            before = {key: os.environ.get(key) for key in ours}
            os.environ.update(ours)
            try:
                run(module)
            finally:
                for key, value in before.items():
                    assign(key, value)

        return exec_module

    def user_chose(self, variable: str) -> bool:
        if variable == "KERAS_BACKEND":
            return bool(os.environ.get(variable))
        # Cluster modules set CUDA_ROOT for every program. Only XLA_FLAGS shows that a toolkit was meant for XLA.
        return names_toolkit(os.environ.get("XLA_FLAGS", "").replace(os.environ.get(SET + "XLA_FLAGS", ""), ""))


class Preloader(Finder):
    """An import finder that finds nothing, and loads CUDA's libraries just before a submodule of `modules` loads."""

    def __init__(
        self,
        modules: "list[str]",
        libraries: "list[str]",
        toolkit: "str | None",
        cuda_path: "str | None",
        defaults: "dict[str, str]",
    ) -> None:
        self.prefixes = tuple(module + "." for module in modules)
        self.libraries = libraries
        self.toolkit = toolkit
        self.cuda_path = cuda_path
        self.defaults = defaults
        self.loaded = []  # type: list[object]
        self.done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # Waiting for a submodule spares the programs that only ask whether the framework is installed.
        if name.startswith(self.prefixes):
            self.prepare()

    def prepare(self) -> None:
        """Set the variables and load the libraries, once."""
        if self.done:
            return
        self.done = True
        for variable, value in self.defaults.items():
            if variable not in os.environ:
                set_variable(variable, value)
        if self.cuda_path:  # Where CuPy takes its headers from. The system's would be of another CUDA.
            set_variable("CUDA_PATH", self.cuda_path)
        self.point_xla()
        self.load()

    def point_xla(self) -> None:
        if not self.toolkit:
            return
        prepend_to_path([os.path.join(self.toolkit, "bin")])
        flags = os.environ.get("XLA_FLAGS", "")
        if not names_toolkit(flags):
            folder = ascii_name(self.toolkit).replace(os.sep, "/").replace("\\", "\\\\").replace('"', '\\"')
            flag = '--xla_gpu_cuda_data_dir="{}"'.format(folder)
            os.environ["XLA_FLAGS"] = "{} {}".format(flags, flag).strip()
            os.environ[SET + "XLA_FLAGS"] = flag

    def load(self) -> None:
        """Load the libraries by path. The framework then gets them by name, whatever the search path holds."""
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


class WheelImports(Finder):
    """An import finder that runs the preloader just before a GPU wheel's own module is created.

    A submodule would come too late: the module may be an extension, or may open its library in its first lines.
    Finding the module loads nothing, which spares the programs that only ask whether it is installed.
    """

    def __init__(self, modules: "list[str]", preloader: Preloader) -> None:
        self.modules = modules
        self.preloader = preloader

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name not in self.modules or self.preloader.done or self.searching or name in sys.modules:
            return None
        import importlib.machinery

        spec = self.ask_other_finders(name)
        if not (spec and spec.loader):
            return spec
        # A loader of these kinds serves just the one module. Any other may be shared, so it is left as it is.
        if type(spec.loader) in (importlib.machinery.SourceFileLoader, importlib.machinery.ExtensionFileLoader):
            self.wrap(spec.loader)
        else:
            self.preloader.prepare()
        return spec

    def wrap(self, loader: "Any") -> None:
        def create_module(spec: "Any") -> "Any":
            vars(loader).pop("create_module", None)
            self.preloader.prepare()
            return loader.create_module(spec)

        loader.create_module = create_module
