"""Check that each GPU package, such as onnxruntime-gpu or xformers, fits the machine and finds its libraries."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ... import fit
from ...catalogue.ranges import contains
from ...conflicts import Conflict, most_serious
from ...environment.layout import cudnn_parts
from ...environment.package_checks import binaries_that_must_load
from ...errors import Cause
from ...explain.conflicts import cuda_range, driver_advice, sentence
from ...facts.binaries import library_facts, scan_libraries
from ...facts.installed import linked_by
from ...facts.packages import provided_by
from ...model import Finding, Libraries
from ..exam import Exam, Results
from ..installed_packages import Examined
from ..loader import Loader
from ..package_advice import package_finding
from ..wording import join_names

#: A library of CUDA or cuDNN with a version in its name. The group is the library.
_RUNTIME_FILE = re.compile(
    r"(?:lib)?(cudart|cublas|cublasLt|cufft|curand|cusolver|cusparse|nvrtc|nvJitLink|cudnn)(?:\.so\.|64_|_)\d.*",
    re.IGNORECASE,
)


def check_gpu_packages(exam: Exam) -> Results:
    for examined in exam.packages:
        if examined.damage and not examined.is_overwritten and (examined.facts or examined.is_gpu_build):
            message = f"{examined.package.title} is damaged. {examined.damage}"
            yield _damaged(exam, examined, message)
    if exam.for_cpu or not exam.machine.gpus:
        return
    for examined in exam.whole_packages:
        if examined.is_gpu_build:
            yield examined.package.title
        finding = _misfit(exam, examined) or _missing_libraries(exam, examined) or _misfit_libraries(exam, examined)
        if finding:
            yield finding


def _damaged(exam: Exam, examined: Examined, message: str) -> Finding:
    found = package_finding(exam, examined, Cause.INSTALL_FAILED, examined.severity, message)
    copy = examined.copy
    if exam.changeable or not copy or copy.source:
        return found
    command = exam.pip_command("install", "--force-reinstall", "--no-deps", f"{copy.name}=={copy.version}")
    return replace(found, fix=f"Run `{command}`.")


def _misfit(exam: Exam, examined: Examined) -> Finding | None:
    """Judge a package's own code against the cards, the driver and the frameworks."""
    facts = examined.check.facts
    builds = [installed.build for installed in exam.frameworks]
    if examined.package.manager == "conda" or (examined.copy and examined.copy.source):
        # It was not built for the framework's wheel, as one from the index is.
        facts = replace(facts, built_for=None)
    conflict = fit.wheel_conflict(facts, builds, [exam.machine])
    return _conflict_finding(exam, examined, conflict, sentence(conflict)) if conflict else None


def _conflict_finding(exam: Exam, examined: Examined, conflict: Conflict, message: str) -> Finding:
    found = package_finding(exam, examined, conflict.cause, examined.severity, message)
    advice = driver_advice(conflict, [exam.machine])
    return replace(found, fix=f"{advice[0]} Or: {found.fix}") if advice else found


def _binaries(examined: Examined) -> list[Path]:
    package = examined.package
    return [package.files[name] for name in binaries_that_must_load(package.name, examined.check.facts)]


def _libraries_linked(examined: Examined) -> list[list[str]]:
    own = {path.name.lower() for path in examined.package.files.values()}
    names = [name for path in _binaries(examined) for name in linked_by(path) if name.lower() not in own]
    return [[name] for name in dict.fromkeys(names) if _RUNTIME_FILE.fullmatch(name)]


def libraries_opened(examined: Examined) -> list[list[str]]:
    """Return the libraries that a package opens by name at first use, each as its alternative names.

    A name in a binary does not prove that it is ever opened. So only a package with a row counts, for what that states.
    """
    facts = examined.check.facts
    if not examined.has_row:
        return []
    linked = {name for (name,) in _libraries_linked(examined)}
    by_library: dict[str, list[str]] = defaultdict(list)
    for code in scan_libraries(_binaries(examined)):
        for name in code.needs:
            found = _RUNTIME_FILE.fullmatch(name)
            if found and name not in by_library[found[1].lower()]:
                by_library[found[1].lower()].append(name)
    # cuBLAS does the work of most packages. The others that they name serve a few operations.
    needed = [library for library, need in zip(("cublas", "cudnn"), facts.needs, strict=True) if need]
    return [by_library[library] for library in needed if by_library[library] and linked.isdisjoint(by_library[library])]


def _find(exam: Exam, examined: Examined, names: Sequence[str]) -> Path | None:
    """Find one of some libraries. The package or its framework may load it from a folder of the environment."""
    folders = [*exam.layout.library_folders]
    folders += [path.parent for installed in exam.frameworks for path in installed.binaries]
    loader = Loader(exam.subject.python, exam.subject.view, folders)
    return next(filter(None, (loader.find(name, _binaries(examined)) for name in names)), None)


def _missing_libraries(exam: Exam, examined: Examined) -> Finding | None:
    """Report the libraries that are nowhere. Whether the package finds the others is for the self-test to say."""
    needed = [*_libraries_linked(examined), *libraries_opened(examined)]
    if not needed:
        return _missing_cuda(exam, examined)
    missing = [" or ".join(names) for names in needed if not _find(exam, examined, names)]
    if not missing:
        return None
    message = f"{examined.package.title} needs {join_names(missing)}, which neither the environment nor the system has."
    return package_finding(exam, examined, Cause.MISSING_LIBRARY, examined.severity, message)


def _missing_cuda(exam: Exam, examined: Examined) -> Finding | None:
    """Warn if no package has the CUDA of a wheel's row. It is no error, because the system may have that CUDA."""
    needed = examined.check.facts.needs.cuda
    present = [provided_by(package).cuda for package in exam.layout.lock.packages]
    present += [installed.cuda or installed.built_with for installed in exam.gpu_frameworks]
    if not (needed and examined.has_row) or any(contains(needed, version) for version in present if version):
        return None
    message = f"{examined.package.title} loads CUDA {cuda_range(needed)}, which no package in this environment has."
    return package_finding(exam, examined, Cause.MISSING_LIBRARY, "warning", message)


def _misfit_libraries(exam: Exam, examined: Examined) -> Finding | None:
    """Judge the code of the CUDA and the cuDNN that a package loads."""
    needed = [*_libraries_linked(examined), *libraries_opened(examined)]
    files = [path for names in needed if (path := _find(exam, examined, names))]
    files += [part for path in files if "cudnn" in path.name for part in cudnn_parts(path).values()]
    runtime = library_facts(scan_libraries(files), is_runtime=True)
    conflict = most_serious(fit.conflicts(runtime, Libraries(), [exam.machine]))
    if conflict is None:
        return None
    return _conflict_finding(exam, examined, conflict, f"{sentence(conflict)} {examined.package.title} loads it.")
