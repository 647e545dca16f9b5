"""The libraries that each build asks for, against the files that answer."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from ...catalogue import cuda
from ...catalogue.frameworks import applies, listed_for
from ...catalogue.ranges import lowest_version, order, overlap, series
from ...errors import Cause
from ...machine.probe import WSL_LIBRARIES
from ...model import Finding, Severity
from ...scanner.elf import read_dynamic_section
from ..exam import Exam, Results, some
from ..stacks import Stack

SYSTEM_TOOLKIT = "/usr/local/cuda"


def libraries(exam: Exam) -> Results:
    for stack in exam.gpu_stacks:
        found = {name: path for name, path in stack.libraries.items() if path}
        for stem in ("cudart", "cudnn"):
            if path := stack.library(stem):
                yield f"{path}{f' ({stack.cudnn})' if stem == 'cudnn' and stack.cudnn else ''}"
        if stack.libraries:
            yield f"{len(found)} of the {len(stack.libraries)} that {stack.build} asks for are found"
        yield from _missing(exam, stack)
        yield from _from_elsewhere(exam, stack, found)
        yield from _only_activated(exam, stack)
        yield from _windows(exam, stack) if stack.layout.windows else _wsl(exam, stack)
        if stack.build.facts.needs_ptxas or applies(stack.framework.needs_libdevice, stack.build.version):
            yield from _compiler(exam, stack)


def _at_home(stack: Stack, name: str) -> Path | None:
    return next((folder / name for folder in stack.layout.library_folders if (folder / name).is_file()), None)


def _missing(exam: Exam, stack: Stack) -> Results:
    build = stack.build
    missing = [name for name, path in stack.libraries.items() if not path]
    if unseen := {name: path for name in missing if (path := _at_home(stack, name))}:
        where = f"in {next(iter(unseen.values())).parent}, where {build} does not look"
        message = f"{some(list(unseen))} {'are' if len(unseen) > 1 else 'is'} {where}, so it falls back to the CPU."
        yield exam.mendable(Cause.MISSING_LIBRARY, "error", message)
    lacking = [name for name in missing if name not in unseen]
    networks = [name for name in lacking if "cudnn" in name]
    for title, stem, wanted, names in (
        ("CUDA", "cudart", stack.built_with, [name for name in lacking if name not in networks]),
        ("cuDNN", "cudnn", build.cudnn and series(lowest_version(build.cudnn) or ""), networks),
    ):
        if names:
            other = stack.layout.library(stem) if any(re.match(rf"(lib)?{stem}(64|\.)", n) for n in names) else None
            message = f"{build} needs {' '.join(filter(None, [title, wanted]))}, and finds no {some(names)}."
            message += f" The environment has another version: {other}." if other else ""
            yield exam.mendable(Cause.WRONG_LIBRARY if other else Cause.MISSING_LIBRARY, "error", message)


def _from_elsewhere(exam: Exam, stack: Stack, found: dict[str, Path]) -> Results:
    build, main = stack.build, stack.library("cudnn")
    if main and stack.cudnn and build.cudnn and not overlap(build.cudnn, f"{series(stack.cudnn)}.*"):
        compiled = series(lowest_version(build.cudnn) or "0")
        # A wheel that names one cuDNN runs on the later ones too.
        if order(stack.cudnn) < order(compiled) or not build.brings_runtime:
            message = f"{build} needs cuDNN {compiled}, and the loader finds {stack.cudnn}: {main}."
            yield exam.mendable(Cause.WRONG_LIBRARY, "error", message)
            return
    if strays := [
        str(path) for name, path in found.items() if "cudnn_" in name and main and path.parent != main.parent
    ]:
        message = f"cuDNN is mixed from two places, which may differ in version: {main}, and {some(strays, 1)}."
        yield exam.mendable(Cause.WRONG_LIBRARY, "error", message)
    elif outside := [str(p) for name, p in found.items() if not exam.subject.holds(p) and _at_home(stack, name)]:
        yield exam.mendable(Cause.WRONG_LIBRARY, "warning", f"{build} loads {some(outside, 1)} before its own copy.")


def _only_activated(exam: Exam, stack: Stack) -> Results:
    subject = exam.subject
    if subject.conda and not subject.view.preloaded and (main := stack.library("cudart")) and subject.holds(main):
        plain = replace(stack.loader, view=subject.unactivated())
        if not plain.find(main.name, stack.binaries):
            message = f"{stack.build} finds CUDA only after `conda activate`: an IDE or a Jupyter kernel gets the CPU."
            yield exam.mendable(Cause.MISSING_LIBRARY, "warning", message)


def _windows(exam: Exam, stack: Stack) -> Results:
    build = stack.build
    loader = replace(stack.loader, last_resort=[stack.layout.conda_libraries, *stack.loader.last_resort])
    if lacking := [name for name in listed_for(build.framework.msvc, build.version) if not loader.find(name)]:
        finding = exam.mendable(Cause.MISSING_LIBRARY, "error", f"{build} needs {some(lacking)}, of the MSVC runtime.")
        yield finding if exam.changeable else replace(finding, fix="Install Microsoft's Visual C++ Redistributable.")
    needs_zlib = stack.library("cudnn") and cuda.cudnn_needs(stack.cudnn, stack.layout.lock.platform)
    if needs_zlib and not stack.loader.find("zlibwapi.dll"):
        message = f"cuDNN {stack.cudnn} needs zlibwapi.dll, and ends Python at the first convolution without it."
        yield exam.mendable(Cause.MISSING_LIBRARY, "error", message)


def _wsl(exam: Exam, stack: Stack) -> Results:
    if not exam.machine.wsl:
        return
    export = f"Run `export LD_LIBRARY_PATH={WSL_LIBRARIES}:$LD_LIBRARY_PATH`, and put that line in ~/.bashrc."
    driver = stack.loader.find("libcuda.so.1", stack.binaries)
    if not driver:
        yield Finding(Cause.MISSING_LIBRARY, "error", f"The loader does not look in {WSL_LIBRARIES}.", export)
    elif Path(WSL_LIBRARIES).is_dir() and "wsl" not in driver.resolve().parts:
        message = f"{driver}, of a Linux driver, is found before WSL's own. WSL needs the driver in Windows alone."
        yield Finding(Cause.WRONG_LIBRARY, "error", message, "Remove the Linux driver's packages. " + export)
    parts = [path for name, path in stack.libraries.items() if path and "cudnn" in name]
    asking = [path for path in parts if "libcuda.so" in read_dynamic_section(path).needed]
    if driver and asking and not stack.loader.find("libcuda.so", asking):
        message = f"{asking[0].name} links to libcuda.so, a name that WSL leaves out of the loader's cache."
        yield Finding(Cause.MISSING_LIBRARY, "error", message, export)


def _compiler(exam: Exam, stack: Stack) -> Results:
    """Looks where XLA does."""
    view, layout = exam.subject.view, stack.layout
    flag = re.search(r"""xla_gpu_cuda_data_dir=("[^"]*"|'[^']*'|\S+)""", view.variables.get("XLA_FLAGS", ""))
    roots = [Path(flag[1].strip("\"'"))] if flag else [view.toolkit] if view.toolkit else []
    if applies(stack.framework.has_extra, stack.build.version) or stack.framework.finds_runtime:
        roots += layout.site_packages.glob("nvidia/*")
        roots += [Path(view.variables[name]) for name in ("CUDA_HOME", "CUDA_ROOT") if name in view.variables]
    if stack.build.manager == "conda":
        roots.append(layout.prefix)
    roots += [Path(f"{SYSTEM_TOOLKIT}-{stack.built_with}"), Path(SYSTEM_TOOLKIT)]
    path = os.pathsep.join([view.variables.get("PATH", ""), *(str(root / "bin") for root in roots)])
    lacking = []
    if not any((root / "nvvm/libdevice/libdevice.10.bc").is_file() for root in roots):
        lacking.append("libdevice")
    if stack.build.facts.needs_ptxas and not shutil.which("ptxas", path=path):
        lacking.append("ptxas")
    if not lacking:
        return
    severity: Severity = "error" if stack.build.facts.needs_ptxas else "warning"
    outcome = "fails to train" if stack.build.facts.needs_ptxas else "fails in operations such as tf.math.mod"
    message = f"XLA finds no {some(lacking)}, so {stack.build} lists the card and then {outcome}."
    if flag and view.toolkit and "libdevice" in lacking:
        yield Finding(Cause.MISSING_LIBRARY, severity, message, "Take --xla_gpu_cuda_data_dir out of XLA_FLAGS.")
    else:
        yield exam.mendable(Cause.MISSING_LIBRARY, severity, message)
