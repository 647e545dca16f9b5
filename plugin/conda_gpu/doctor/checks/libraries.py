"""Check that each library that a framework asks for is found, and is the right one."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from ...catalogue import cuda
from ...catalogue.frameworks import listed_for
from ...catalogue.ranges import lowest_version, order, overlap, series
from ...errors import Cause
from ...machine.probe import WSL_LIBRARIES
from ...model import Finding
from ...scanner.elf import read_dynamic_section
from ..exam import Exam, Results
from ..installed_frameworks import InstalledFramework
from ..wording import join_names
from .xla import check_xla_tools


def check_libraries(exam: Exam) -> Results:
    for installed in exam.gpu_frameworks:
        yield from _describe(installed)
        yield from _check_missing(exam, installed)
        wrong = _wrong_cudnn(exam, installed) or _mixed_cudnn(exam, installed) or _loaded_from_outside(exam, installed)
        if wrong:
            yield wrong
        yield from _check_without_activation(exam, installed)
        if installed.layout.windows:
            yield from _check_windows(exam, installed)
        elif exam.machine.wsl:
            yield from _check_wsl(installed)
        yield from check_xla_tools(exam, installed)


def _describe(installed: InstalledFramework) -> Results:
    runtime = installed.library("cudart")
    if runtime:
        yield str(runtime)
    cudnn = installed.library("cudnn")
    if cudnn:
        yield f"{cudnn} ({installed.cudnn})" if installed.cudnn else str(cudnn)
    if installed.libraries:
        found = len(installed.found_libraries)
        yield f"{found} of the {len(installed.libraries)} that {installed.build} asks for are found"


def _in_environment(installed: InstalledFramework, name: str) -> Path | None:
    """Return the environment's own copy of a library, whether or not the loader finds it."""
    paths = (folder / name for folder in installed.layout.library_folders)
    return next((path for path in paths if path.is_file()), None)


def _check_missing(exam: Exam, installed: InstalledFramework) -> Results:
    """Report the libraries that the loader does not find. Some may be installed where it does not look."""
    build = installed.build
    overlooked = []
    absent_cuda = []
    absent_cudnn = []
    for name, loaded in installed.libraries.items():
        if loaded:
            continue
        path = _in_environment(installed, name)
        if path:
            overlooked.append(path)
        elif "cudnn" in name:
            absent_cudnn.append(name)
        else:
            absent_cuda.append(name)
    if overlooked:
        names = join_names([path.name for path in overlooked])
        verb = "are" if len(overlooked) > 1 else "is"
        message = f"{names} {verb} in {overlooked[0].parent}, where {build} does not look. It falls back to the CPU."
        yield exam.fixable(Cause.MISSING_LIBRARY, "error", message)
    if absent_cuda:
        yield _absent(exam, installed, f"CUDA {installed.built_with or ''}".strip(), "cudart", absent_cuda)
    if absent_cudnn:
        version = series(lowest_version(build.cudnn) or "") if build.cudnn else ""
        yield _absent(exam, installed, f"cuDNN {version}".strip(), "cudnn", absent_cudnn)


def _absent(exam: Exam, installed: InstalledFramework, product: str, main_stem: str, names: list[str]) -> Finding:
    """Return the finding for absent libraries of one product, such as "CUDA 11.2" with the main library "cudart"."""
    message = f"{installed.build} needs {product}, but finds no {join_names(names)}."
    if any(re.match(rf"(lib)?{main_stem}(64|\.)", name) for name in names):
        other_version = installed.layout.library(main_stem)
        if other_version:
            message += f" The environment has another version: {other_version}."
            return exam.fixable(Cause.WRONG_LIBRARY, "error", message)
    return exam.fixable(Cause.MISSING_LIBRARY, "error", message)


def _wrong_cudnn(exam: Exam, installed: InstalledFramework) -> Finding | None:
    build = installed.build
    main = installed.library("cudnn")
    if not (main and installed.cudnn and build.cudnn) or overlap(build.cudnn, f"{series(installed.cudnn)}.*"):
        return None
    compiled_with = series(lowest_version(build.cudnn) or "0")
    # A wheel that requires one exact cuDNN also runs on the later ones.
    if build.brings_runtime and order(installed.cudnn) >= order(compiled_with):
        return None
    message = f"{build} needs cuDNN {compiled_with}, but loads {installed.cudnn} from {main}."
    return exam.fixable(Cause.WRONG_LIBRARY, "error", message)


def _mixed_cudnn(exam: Exam, installed: InstalledFramework) -> Finding | None:
    """Return a finding if some parts of cuDNN load from another folder than its main library."""
    main = installed.library("cudnn")
    if not main:
        return None
    parts = [path for name, path in installed.found_libraries.items() if "cudnn_" in name]
    elsewhere = [str(path) for path in parts if path.parent != main.parent]
    if not elsewhere:
        return None
    message = f"cuDNN loads from two places, whose versions may differ: {main}, and {join_names(elsewhere, 1)}."
    return exam.fixable(Cause.WRONG_LIBRARY, "error", message)


def _loaded_from_outside(exam: Exam, installed: InstalledFramework) -> Finding | None:
    """Return a finding if a library from outside the environment loads, although the environment has its own."""
    outside = [
        str(path)
        for name, path in installed.found_libraries.items()
        if not exam.subject.contains(path) and _in_environment(installed, name)
    ]
    if not outside:
        return None
    message = f"{installed.build} loads {join_names(outside, 1)} instead of the environment's own copy."
    return exam.fixable(Cause.WRONG_LIBRARY, "warning", message)


def _check_without_activation(exam: Exam, installed: InstalledFramework) -> Results:
    """Warn if the environment's CUDA is found only through variables that activation sets."""
    subject = exam.subject
    runtime = installed.library("cudart")
    if not subject.is_conda or subject.view.preloaded or not runtime or not subject.contains(runtime):
        return
    loader = replace(installed.loader, view=subject.view_without_activation())
    if not loader.find(runtime.name, installed.binaries):
        message = f"{installed.build} finds CUDA only after `conda activate`. In an IDE or Jupyter it runs on the CPU."
        yield exam.fixable(Cause.MISSING_LIBRARY, "warning", message)


def _check_windows(exam: Exam, installed: InstalledFramework) -> Results:
    """Check for the DLLs that are not part of CUDA: the MSVC runtime, and the zlib that some cuDNN releases need."""
    build = installed.build
    folders = [installed.layout.conda_libraries, *installed.loader.fallback_folders]
    loader = replace(installed.loader, fallback_folders=folders)
    missing = [name for name in listed_for(build.framework.msvc, build.version) if not loader.find(name)]
    if missing:
        message = f"{build} cannot find {join_names(missing)}, of the MSVC runtime."
        if exam.changeable:
            yield exam.fixable(Cause.MISSING_LIBRARY, "error", message)
        else:
            yield Finding(Cause.MISSING_LIBRARY, "error", message, "Install Microsoft's Visual C++ Redistributable.")
    needs_zlib = installed.library("cudnn") and cuda.cudnn_needs(installed.cudnn, installed.layout.lock.platform)
    if needs_zlib and not installed.loader.find("zlibwapi.dll"):
        message = f"cuDNN {installed.cudnn} cannot find zlibwapi.dll. Python will crash at the first convolution."
        yield exam.fixable(Cause.MISSING_LIBRARY, "error", message)


def _check_wsl(installed: InstalledFramework) -> Results:
    """Check that the driver's library is found, and is the one that WSL provides."""
    fix = f"Run `export LD_LIBRARY_PATH={WSL_LIBRARIES}:$LD_LIBRARY_PATH`, and put that line in ~/.bashrc."
    driver = installed.loader.find("libcuda.so.1", installed.binaries)
    if not driver:
        message = f"WSL's driver library is not found, because the loader does not look in {WSL_LIBRARIES}."
        yield Finding(Cause.MISSING_LIBRARY, "error", message, fix)
        return
    if Path(WSL_LIBRARIES).is_dir() and "wsl" not in driver.resolve().parts:
        message = f"{driver} belongs to a Linux driver, and is found before WSL's own. WSL needs only Windows' driver."
        yield Finding(Cause.WRONG_LIBRARY, "error", message, f"Remove the Linux driver's packages. {fix}")
    parts = [path for name, path in installed.found_libraries.items() if "cudnn" in name]
    callers = [path for path in parts if "libcuda.so" in read_dynamic_section(path).needed]
    if callers and not installed.loader.find("libcuda.so", callers):
        message = f"{callers[0].name} links to libcuda.so, a name that WSL leaves out of the loader's cache."
        yield Finding(Cause.MISSING_LIBRARY, "error", message, fix)
