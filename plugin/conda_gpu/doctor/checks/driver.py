"""The driver, the cards, and the three CUDA versions."""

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

#: MiB. A CUDA context with cuDNN and cuBLAS in it does not start in less.
FULL = 300


def driver(exam: Exam) -> Results:
    machine = exam.machine
    if exam.broken:
        yield "does not answer"
        yield _from_refusal(exam, exam.broken)
    elif not machine.driver:
        yield "none"
    else:
        yield (machine.driver.version or "of unknown version") + (", Windows' own under WSL2" if machine.wsl else "")
        if machine.local and machine.gpus and not exam.for_cpu:
            yield from _starting(exam)


def cards(exam: Exam) -> Results:
    machine = exam.machine
    for gpu in machine.gpus:
        free = f", {gpu.free_mib} of {gpu.memory_mib} MiB free" if gpu.free_mib is not None else ""
        yield f"{gpu.name} (compute {gpu.capability}{free})"
    if not machine.gpus:
        yield "none in sight"
    try:
        if not exam.broken:
            require_gpu(machine)
    except Refusal as refusal:
        fix = refusal.alternatives[0].note
        if refusal.cause is Cause.NO_GPU:
            fix = 'Check that nvidia-smi lists a card. To examine for another machine, add --gpu "RTX 3060".'
        message = " ".join(["CUDA has no card in sight.", *machine.notes])
        yield Finding(refusal.cause, "info" if exam.for_cpu else "error", message, fix)
        return
    if hidden := [note for note in machine.notes if note.startswith(VISIBLE_DEVICES)]:
        yield Finding(Cause.HIDDEN_GPU, "warning", " ".join(hidden), f"Unset {VISIBLE_DEVICES}, unless that is meant.")
    full = [gpu for gpu in machine.gpus if gpu.free_mib is not None and gpu.free_mib < FULL]
    for gpu in full:
        yield Finding(
            Cause.OUT_OF_MEMORY,
            "error" if len(full) == len(machine.gpus) else "warning",
            f"Only {gpu.free_mib} of {gpu.memory_mib} MiB are free on {gpu.label}, so cuDNN will fail to start.",
            "End the programs that `nvidia-smi` lists. An idle notebook keeps its memory until its kernel stops.",
        )


def versions(exam: Exam) -> Results:
    for stack in exam.gpu_stacks:
        has = f"has {stack.cuda}" if stack.cuda else "has none of its own"
        built = f", which was built with {stack.built_with}" if stack.built_with else ""
        yield f"the environment {has}: this is what matters to {stack.build}{built}"
    if exam.machine.driver:
        yield f"the driver's {exam.machine.driver.cuda} is only the newest that it can run"
    if nvcc := shutil.which("nvcc", path=exam.subject.variables.get("PATH")):
        with suppress(OSError, subprocess.TimeoutExpired):
            said = subprocess.run([nvcc, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
            if release := re.search(rb"release (\d+\.\d+)", said):
                yield f"nvcc's {release[1].decode()} ({nvcc}) matters only for compiling extensions"
    else:
        yield "there is no nvcc, and none is needed"


def _starting(exam: Exam) -> Results:
    """nvidia-smi may be well while CUDA is not."""
    subject = exam.subject
    error = cuda_error(subject.variables)
    if error == CUDA_STUB_LIBRARY:
        stub = Loader(subject.python, subject.view).find("libcuda.so.1")
        message = f"The toolkit's stub of the driver's library is found before the real one: {stub}."
        yield Finding(Cause.WRONG_LIBRARY, "error", message, "Take its folder out of LD_LIBRARY_PATH.")
    elif error:
        symptom = error if isinstance(error, str) else f"CUDA error {error}"
        symptom += ", as if it were not loaded" * (error == CUDA_NO_DEVICE)
        yield _from_refusal(exam, driver_broken(symptom))


def _from_refusal(exam: Exam, refusal: Refusal) -> Finding:
    return Finding(refusal.cause, "info" if exam.for_cpu else "error", refusal.message, refusal.alternatives[0].note)
