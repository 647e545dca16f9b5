"""Check the driver and the cards, and explain the CUDA versions that a user meets."""

from __future__ import annotations

import re
import shutil
import subprocess
from contextlib import suppress

from ...errors import Cause, Refusal
from ...machine import require_gpu
from ...machine.faults import driver_broken
from ...machine.inventory import CUDA_NO_DEVICE, CUDA_STUB_LIBRARY
from ...machine.local import cuda_error
from ...machine.visibility import VISIBLE_DEVICES
from ...model import Finding
from ..exam import Exam, Results
from ..loader import Loader

#: A CUDA context with cuDNN and cuBLAS does not start in less memory than this.
MIN_FREE_MIB = 300


def check_driver(exam: Exam) -> Results:
    machine = exam.machine
    if exam.driver_failure:
        yield "does not answer"
        yield _from_refusal(exam, exam.driver_failure)
    elif not machine.driver:
        yield "none"
    else:
        version = machine.driver.version or "unknown version"
        yield f"{version}, the Windows driver under WSL2" if machine.wsl else version
        if machine.local and machine.gpus and not exam.for_cpu:
            yield from _check_cuda_starts(exam)


def check_cards(exam: Exam) -> Results:
    machine = exam.machine
    for gpu in machine.gpus:
        free = f", {gpu.free_mib} of {gpu.memory_mib} MiB free" if gpu.free_mib is not None else ""
        yield f"{gpu.name} (compute {gpu.capability}{free})"
    if not machine.gpus:
        yield "none visible"
    if not exam.driver_failure:
        try:
            require_gpu(machine)
        except Refusal as refusal:
            yield _no_card(exam, refusal)
            return
    hidden = [note for note in machine.notes if note.startswith(VISIBLE_DEVICES)]
    if hidden:
        fix = f"Unset {VISIBLE_DEVICES}, unless you set it on purpose."
        yield Finding(Cause.HIDDEN_GPU, "warning", " ".join(hidden), fix)
    yield from _check_free_memory(exam)


def describe_cuda_versions(exam: Exam) -> Results:
    """Tell apart the CUDA versions of the environment, the driver and nvcc."""
    for installed in exam.gpu_frameworks:
        has = installed.cuda or "none of its own"
        fact = f"the environment has {has}: this is what matters to {installed.build}"
        if installed.built_with:
            fact += f", which was built with {installed.built_with}"
        yield fact
    if exam.machine.driver:
        yield f"the driver's {exam.machine.driver.cuda} is only the newest that it can run"
    nvcc = shutil.which("nvcc", path=exam.subject.variables.get("PATH"))
    if not nvcc:
        yield "there is no nvcc, and none is needed"
        return
    with suppress(OSError, subprocess.TimeoutExpired):
        answer = subprocess.run([nvcc, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
        release = re.search(rb"release (\d+\.\d+)", answer)
        if release:
            yield f"nvcc's {release[1].decode()} ({nvcc}) matters only for compiling extensions"


def _no_card(exam: Exam, refusal: Refusal) -> Finding:
    fix = refusal.alternatives[0].note
    if refusal.cause is Cause.NO_GPU:
        fix = 'Check that nvidia-smi lists a card. To check against another machine, add --gpu "RTX 3060".'
    message = " ".join(["CUDA sees no card.", *exam.machine.notes])
    return Finding(refusal.cause, "info" if exam.for_cpu else "error", message, fix)


def _check_free_memory(exam: Exam) -> Results:
    gpus = exam.machine.gpus
    full = [gpu for gpu in gpus if gpu.free_mib is not None and gpu.free_mib < MIN_FREE_MIB]
    for gpu in full:
        yield Finding(
            Cause.OUT_OF_MEMORY,
            "error" if len(full) == len(gpus) else "warning",
            f"Only {gpu.free_mib} of {gpu.memory_mib} MiB are free on {gpu.label}, so cuDNN will fail to start.",
            "End the programs that `nvidia-smi` lists. An idle notebook keeps its memory until its kernel stops.",
        )


def _check_cuda_starts(exam: Exam) -> Results:
    """Start CUDA under the environment's variables. That can fail even where nvidia-smi works."""
    subject = exam.subject
    error = cuda_error(subject.variables)
    if error == CUDA_STUB_LIBRARY:
        stub = Loader(subject.python, subject.view).find("libcuda.so.1")
        message = f"{stub} is only the CUDA toolkit's stub, and is found before the driver's real library."
        yield Finding(Cause.WRONG_LIBRARY, "error", message, "Take its folder out of LD_LIBRARY_PATH.")
    elif error:
        symptom = error if isinstance(error, str) else f"CUDA error {error}"
        if error == CUDA_NO_DEVICE:
            symptom += ", as if it were not loaded"
        yield _from_refusal(exam, driver_broken(symptom))


def _from_refusal(exam: Exam, refusal: Refusal) -> Finding:
    return Finding(refusal.cause, "info" if exam.for_cpu else "error", refusal.message, refusal.alternatives[0].note)
