"""Check that each framework has code for each card, and suits the driver, the processor and the system."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ... import fit
from ...conflicts import Conflict, most_serious
from ...errors import Cause
from ...explain.conflicts import driver_advice, sentence
from ...explain.findings import finding
from ...facts.binaries import library_facts, scan_libraries
from ...model import Finding, GpuFacts, Libraries
from ..exam import Exam, Results
from ..installed_frameworks import InstalledFramework

#: Other checks report these causes.
_REPORTED_ELSEWHERE = (Cause.CPU_TOO_OLD, Cause.SYSTEM_TOO_OLD, Cause.CONFLICT)


def check_gpu_code(exam: Exam) -> Results:
    if not exam.machine.gpus:
        return
    for installed in exam.gpu_frameworks:
        own = library_facts(installed.code)
        runtime = library_facts(scan_libraries(list(installed.found_libraries.values())), is_runtime=True)
        yield f"found in {len(own) + len(runtime)} of the files that {installed.build} loads"
        scanned = list(fit.conflicts([*own, *runtime], Libraries(), [exam.machine]))
        known = _catalogue_conflict(exam, installed)
        if known and known.cause not in _REPORTED_ELSEWHERE:
            yield _conflict_finding(exam, installed, known)
        yield from _findings_by_cause(exam, [each for each in scanned if not known or each.cause is not known.cause])
        if not (known or scanned):
            yield from _ptx_warnings(exam, installed, own)


def check_system(exam: Exam) -> Results:
    machine = exam.machine
    parts = [machine.platform]
    if machine.glibc:
        parts.append(f"glibc {machine.glibc}")
    if not machine.avx:
        parts.append("no AVX")
    yield ", ".join(parts)
    for installed in exam.frameworks:
        for conflict in fit.system_conflicts(installed.build.facts, machine):
            yield _conflict_finding(exam, installed, conflict)


def _catalogue_conflict(exam: Exam, installed: InstalledFramework) -> Conflict | None:
    """Return a conflict that no scan shows: a driver too old for the CUDA, or a card that has code and still fails."""
    build = installed.build
    machines = [exam.machine]
    if not (build.code and build.verified):
        return fit.conflict([], Libraries(installed.cuda or installed.built_with), machines)
    conflict = fit.conflict_on_any_runtime(build.facts, machines)
    if conflict:
        return conflict
    if not installed.cuda:
        return None
    # The check of libraries reports a wrong version, and names the file.
    found = fit.conflicts([build.facts], Libraries(installed.cuda, installed.cudnn), machines)
    return most_serious(each for each in found if each.cause is not Cause.WRONG_LIBRARY)


def _findings_by_cause(exam: Exam, conflicts: Sequence[Conflict]) -> Results:
    """Yield one finding for each cause, since many libraries usually share it."""
    grouped: dict[Cause, list[Conflict]] = defaultdict(list)
    for conflict in conflicts:
        grouped[conflict.cause].append(conflict)
    for cause, (first, *others) in grouped.items():
        message = sentence(first)
        if others:
            message += f" The same is true of {len(others)} more."
        if cause is Cause.DRIVER_TOO_OLD:
            yield replace(finding(first, "error"), message=message)
        else:
            yield exam.fixable(cause, "error", message)


def _ptx_warnings(exam: Exam, installed: InstalledFramework, libraries: Sequence[GpuFacts]) -> Results:
    """Warn of each card for which the driver must first compile the framework's PTX."""
    for gpu in exam.machine.gpus:
        alone = replace(exam.machine, gpus=(gpu,))
        if any(fit.kernels(facts, [alone]) == "jit" for facts in libraries):
            message = (
                f"{installed.build} has only PTX for {gpu.label}, which the driver must compile first. "
                "The first run can take 30 minutes."
            )
            yield Finding(Cause.SLOW_PATH, "warning", message, "Set CUDA_CACHE_MAXSIZE=4294967296 to wait only once.")


def _conflict_finding(exam: Exam, installed: InstalledFramework, conflict: Conflict) -> Finding:
    message = " ".join([sentence(conflict), *installed.framework.hints(exam.machine, conflict.cause)])
    found = exam.fixable(conflict.cause, "error", message)
    advice = driver_advice(conflict, [exam.machine])
    if advice:
        return replace(found, fix=f"{advice[0]} Or: {found.fix}")
    return found
