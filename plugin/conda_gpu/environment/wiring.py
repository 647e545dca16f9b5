"""Makes an environment's Python find its own CUDA libraries, with or without activation."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ..catalogue import filenames
from ..catalogue.frameworks import Framework, frameworks, rows_for
from ..catalogue.packages import project_name
from ..catalogue.source_packages import source_package
from ..conda_api.compilers import compilers_in
from ..facts.locks import gpu_wheels
from ..model import GpuFacts, Lock
from ..scanner.elf import read_dynamic_section
from .drift import guarded_packages
from .layout import SCRIPTS, Layout
from .reticulate import wire_r

#: A folder with only the parts of a CUDA toolkit that XLA needs. It is kept small because its `bin` goes on PATH.
TOOLKIT = "share/conda-gpu/cuda"
DRIFT_SCRIPT = "share/conda-gpu/drift.py"
#: The largest JIT cache that the driver allows. With the default size, a framework's PTX is compiled on every run.
CACHE_BYTES = 4 * 1024**3
#: The other top-level modules that hold a framework's binaries.
_BINARY_MODULES = {"tensorflow": ("tensorflow_core",), "jax": ("jaxlib", "jax_plugins"), "cupy": ("cupy_backends",)}


def wire(layout: Layout) -> None:
    """Install scripts/startup.py, followed by this environment's settings. Paths are relative, so clones work."""

    def relative(path: Path) -> str:
        return path.relative_to(layout.prefix).as_posix()

    held = [frameworks()[stack.name] for stack in layout.lock.stacks]
    wheels = [package.facts for package in gpu_wheels(layout.lock) if package.facts]
    loading = [facts for facts in wheels if any(facts.needs)]
    libraries = _libraries(layout) if held or loading else []
    shutil.rmtree(layout.prefix / TOOLKIT, ignore_errors=True)
    uses_xla = bool(libraries) and any(each.needs_ptxas for each in held)
    cuda_root = layout.cuda_root() if _compiles_at_run_time(held, loading) else None
    settings = {
        "site_packages": relative(layout.site_packages),
        "modules": [each.module for each in held],
        "binary_modules": _binary_modules(held),
        "wheel_modules": _modules(wheels),
        "preloading_modules": _modules(loading),
        "libraries": [relative(path) for path in libraries],
        "folders": [relative(folder) for folder in layout.library_folders],
        "toolkit": TOOLKIT if uses_xla and _gather_toolkit(layout) else None,
        "toolkit_variables": {each.module: each.toolkit_variable for each in held if each.toolkit_variable},
        "backend": _keras_backend(layout.lock),
        "cuda_path": relative(cuda_root) if cuda_root else None,
        "defaults": _default_variables(layout.lock),
        "drift_script": DRIFT_SCRIPT,
        "compilers": _compilers(layout, held),
    }
    _replace(layout.prefix / DRIFT_SCRIPT, _script("drift.py", f"GUARDED = {guarded_packages(layout)!a}"))
    _replace(layout.site_packages / "_conda_gpu.py", _script("startup.py", f"start(**{settings!a})"))
    _replace(layout.site_packages / "conda-gpu.pth", "import _conda_gpu\n")
    wire_r(layout)


def _compilers(layout: Layout, held: list[Framework]) -> dict[str, object] | None:
    """Return the modules that start the environment's compilers, and the variables that lead them there."""
    rows = (source_package(project_name(package.name, package.manager)) for package in layout.lock.packages)
    modules = [module for row in rows if row and row.run_time_compiler for module in row.modules]
    found = compilers_in(layout.prefix, windows=layout.windows)
    if found.cuda:
        # A framework's builder of extensions looks for CUDA once, which may be before those modules are imported.
        modules += [each.module for each in held]
    if not (modules and (found.cuda or found.host)):
        return None

    def relative(path: Path) -> str:
        return path.relative_to(layout.prefix).as_posix()

    return {
        "modules": sorted(set(modules)),
        "cuda": {name: relative(path) for name, path in found.cuda.items()},
        "host": {name: relative(path) for name, path in found.host.items()},
        "paths": {name: list(map(relative, folders)) for name, folders in found.paths.items() if found.cuda},
    }


def _compiles_at_run_time(held: list[Framework], wheels: list[GpuFacts]) -> bool:
    return any(each.compiles_at_run_time for each in held) or any(facts.compiles_at_run_time for facts in wheels)


def _binary_modules(held: list[Framework]) -> list[str]:
    return [name for each in held for name in _BINARY_MODULES.get(each.module, ())]


def _modules(wheels: list[GpuFacts]) -> list[str]:
    return sorted({module for facts in wheels for module in facts.modules})


def _script(name: str, last_line: str) -> str:
    return f"{(SCRIPTS / name).read_text(encoding='ascii')}\n\n{last_line}\n"


def _replace(path: Path, text: str) -> None:
    """Make a new file, since the old one may be a hard link into a clone or into the copy that undoes a change."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text, encoding="ascii")


def _libraries(layout: Layout) -> list[Path]:
    """List the libraries to preload, each after its dependencies. Otherwise LD_LIBRARY_PATH would supply those."""
    paths = [path for path in layout.runtime_libraries().values() if path]
    paths += _second_cublas(layout, paths)
    if layout.windows:
        # cuDNN links to zlibwapi.dll. Guides tell people to put a copy in System32, which would be found first.
        return [*layout.conda_libraries.glob("zlibwapi.dll"), *paths] if paths else []
    read_dynamic_section.cache_clear()  # The install may have replaced files that the doctor has read.
    waiting = {path.name: path for path in paths}
    ordered: list[Path] = []

    def add(name: str) -> None:
        path = waiting.pop(name, None)
        if path:
            for needed in read_dynamic_section(path).needed:
                add(needed)
            ordered.append(path)

    for name in list(waiting):
        add(name)
    return ordered


def _second_cublas(layout: Layout, runtime: list[Path]) -> list[Path]:
    """Return the cuBLAS that a GPU wheel has beside a runtime of another CUDA. Its files have other names."""
    if not any(package.facts and package.facts.own_runtime for package in gpu_wheels(layout.lock)):
        return []
    patterns = [filenames.pattern(name, windows=layout.windows) for name in ("cublasLt", "cublas")]
    found = [path for each in patterns for path in layout.site_packages.glob(f"nvidia/cublas/*/{each}")]
    return [path for path in found if all(path.name != other.name for other in runtime)]


def _default_variables(lock: Lock) -> dict[str, str]:
    variables = {"CUDA_CACHE_MAXSIZE": str(CACHE_BYTES)}
    for stack in lock.stacks:
        variables |= {row.name: row.value for row in rows_for(frameworks()[stack.name].variables, stack.version)}
    return variables


def _keras_backend(lock: Lock) -> str | None:
    """Return the value for KERAS_BACKEND. It is None for TensorFlow, which is Keras' own default."""
    has_keras = any(package.name == "keras" for package in lock.packages)
    return frameworks()[lock.stacks[0].name].keras_backend if has_keras and lock.stacks else None


def _gather_toolkit(layout: Layout) -> bool:
    """Link XLA's tools into TOOLKIT, and tell whether the environment has any."""
    root = layout.prefix / TOOLKIT
    parts = [(layout.libdevice(), "nvvm/libdevice"), (layout.tool("ptxas"), "bin"), (layout.tool("nvlink"), "bin")]
    for source, folder in parts:
        if source:
            link = root / folder / source.name
            link.parent.mkdir(parents=True, exist_ok=True)
            if layout.windows:  # Links need administrator rights there.
                shutil.copy2(source, link)
            else:
                link.symlink_to(os.path.relpath(source, link.parent))
    return root.exists()
