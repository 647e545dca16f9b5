"""Check the installed GPU wheels that the catalogue has rows for, such as onnxruntime-gpu and xformers."""

from __future__ import annotations

from ... import fit
from ...catalogue import gpu_packages
from ...catalogue.ranges import contains
from ...errors import Cause
from ...explain.conflicts import cuda_range, sentence
from ...facts.packages import provided_by
from ...model import Finding, GpuFacts
from ..exam import Exam, Results


def check_gpu_wheels(exam: Exam) -> Results:
    if exam.for_cpu or not exam.machine.gpus:
        return
    cards = [gpu.capability for gpu in exam.machine.gpus]
    builds = [installed.build for installed in exam.frameworks]
    for copy in exam.inventory.main_copies(sorted(gpu_packages.names())):
        known = gpu_packages.gpu_package(copy.name)
        row = known.release(copy.version, exam.machine.platform) if known else None
        # The rows describe the wheel index's files. conda's build and a labelled wheel have other code.
        if known is None or row is None or copy.from_conda or "+" in copy.version:
            continue
        facts = known.facts(copy.name, copy.version, row, cards)
        yield facts.title
        if conflict := fit.wheel_conflict(facts, builds, [exam.machine]):
            yield exam.fixable(conflict.cause, "error", sentence(conflict), culprit=copy.name)
        elif missing := _missing_cuda(exam, copy.name, facts):
            yield missing


def _missing_cuda(exam: Exam, name: str, facts: GpuFacts) -> Finding | None:
    """Warn if no package has the CUDA that a wheel loads. It is no error, because the system may have that CUDA."""
    needed = facts.needs.cuda
    present = [provided_by(package).cuda for package in exam.inventory.packages]
    present += [installed.cuda for installed in exam.gpu_frameworks]
    if needed is None or any(contains(needed, version) for version in present if version):
        return None
    message = f"{facts.title} loads CUDA {cuda_range(needed)}, which no package in this environment has."
    return exam.fixable(Cause.MISSING_LIBRARY, "warning", message, culprit=name)
