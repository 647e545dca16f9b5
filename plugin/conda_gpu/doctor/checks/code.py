"""Check that the stack has code for each card, and suits the driver, the processor and the system."""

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
from ..stacks import Stack

#: Other checks report these.
_REPORTED_ELSEWHERE = (Cause.CPU_TOO_OLD, Cause.SYSTEM_TOO_OLD, Cause.CONFLICT)


def code(exam: Exam) -> Results:
    if not exam.machine.gpus:
        return
    for stack in exam.gpu_stacks:
        own = library_facts(stack.code)
        runtime = library_facts(scan_libraries([path for path in stack.libraries.values() if path]), is_runtime=True)
        yield f"read in {len(own) + len(runtime)} of the files that {stack.build} loads"
        scanned = list(fit.conflicts([*own, *runtime], Libraries(), [exam.machine]))
        known = _by_the_catalogue(exam, stack)
        if known and known.cause not in _REPORTED_ELSEWHERE:
            yield _finding(exam, stack, known)
        yield from _by_cause(exam, [each for each in scanned if not known or each.cause is not known.cause])
        if not (known or scanned):
            yield from _ptx_warnings(exam, stack, own)


def system(exam: Exam) -> Results:
    machine = exam.machine
    parts = [machine.platform]
    if machine.glibc:
        parts.append(f"glibc {machine.glibc}")
    if not machine.avx:
        parts.append("no AVX")
    yield ", ".join(parts)
    for stack in exam.stacks:
        for conflict in fit.system_conflicts(stack.build.facts, machine):
            yield _finding(exam, stack, conflict)


def _by_the_catalogue(exam: Exam, stack: Stack) -> Conflict | None:
    """Find what no scan shows: the driver that a CUDA needs, and the cards that have code and still fail."""
    build, machines = stack.build, [exam.machine]
    if not (build.code and build.verified):
        return fit.conflict([], Libraries(stack.cuda or stack.built_with), machines)
    if conflict := fit.conflict_on_any_runtime(build.facts, machines):
        return conflict
    if not stack.cuda:
        return None
    # The check of libraries reports a wrong version, and names the file.
    found = fit.conflicts([build.facts], Libraries(stack.cuda, stack.cudnn), machines)
    return most_serious(each for each in found if each.cause is not Cause.WRONG_LIBRARY)


def _by_cause(exam: Exam, conflicts: Sequence[Conflict]) -> Results:
    """Yield one finding for each cause, since many libraries usually share it."""
    grouped: dict[Cause, list[Conflict]] = defaultdict(list)
    for conflict in conflicts:
        grouped[conflict.cause].append(conflict)
    for cause, (first, *others) in grouped.items():
        message = sentence(first)
        if others:
            message += f" The same holds for {len(others)} more."
        if cause is Cause.DRIVER_TOO_OLD:
            yield replace(finding(first, "error"), message=message)
        else:
            yield exam.mendable(cause, "error", message)


def _ptx_warnings(exam: Exam, stack: Stack, libraries: Sequence[GpuFacts]) -> Results:
    for gpu in exam.machine.gpus:
        alone = replace(exam.machine, gpus=(gpu,))
        if any(fit.kernels(facts, [alone]) == "jit" for facts in libraries):
            message = f"{stack.build} has only PTX for {gpu.label}: the first run can take 30 minutes."
            yield Finding(Cause.SLOW_PATH, "warning", message, "Set CUDA_CACHE_MAXSIZE=4294967296 to wait only once.")


def _finding(exam: Exam, stack: Stack, conflict: Conflict) -> Finding:
    message = " ".join([sentence(conflict), *stack.framework.hints(exam.machine, conflict.cause)])
    found = exam.mendable(conflict.cause, "error", message)
    if update := driver_advice(conflict, [exam.machine]):
        return replace(found, fix=f"{update[0]} Or: {found.fix}")
    return found
