"""Checks the plugin's rule for which GPU code fits a card, by asking the driver to load that code."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from conda_gpu import fit
from conda_gpu.catalogue.drivers import driver_runs
from conda_gpu.facts.binaries import library_facts
from conda_gpu.machine.child import Deadline, run_probe
from conda_gpu.machine.inventory import to_gpu
from conda_gpu.model import Capability, Gpu, Libraries, Machine

from . import compilers
from .children import CannotRun, ask
from .compilers import Compiler, Kernel
from .output import Report

#: The errors with which the driver says that it cannot use the code: an invalid image, no binary for the GPU,
#: invalid PTX, a PTX version that it does not support, and an invalid source.
REJECTIONS = (200, 209, 218, 222, 300)


class CardUnavailable(Exception):
    """The driver failed before it saw the kernel, so no other kernel would fare better."""


def check(report: Report, machine: Machine, folders: Sequence[Path], seconds: int) -> None:
    cards = _one_card_of_each_capability(seconds)
    found, problems = compilers.find(folders)
    for problem in problems:
        report.not_run("a compiler", problem)
    if not found:
        raise CannotRun("there is no NVRTC among the Python packages, and no nvcc or ptxas")
    for ordinal, gpu in cards.items():
        one_card = replace(machine, gpus=(gpu,))
        try:
            for compiler in found:
                _check_compiler(report, one_card, ordinal, compiler, seconds)
        except CardUnavailable as problem:
            report.not_run(f"the kernels for {gpu.name}", problem)


def _one_card_of_each_capability(seconds: int) -> dict[int, Gpu]:
    """Return one card of each compute capability, keyed by CUDA's number for it."""
    answer = run_probe(["cuda"], os.environ, Deadline(seconds))["cuda"] or {}
    cards: dict[int, Gpu] = {}
    for ordinal, card in enumerate(answer.get("cards", ())):
        if "error" not in card and all(gpu.capability != tuple(card["capability"]) for gpu in cards.values()):
            cards[ordinal] = to_gpu(card)
    if not cards:
        raise CannotRun(answer.get("error") or "CUDA lists no card")
    return cards


def _check_compiler(report: Report, machine: Machine, ordinal: int, compiler: Compiler, seconds: int) -> None:
    gpu = machine.gpus[0]
    title = f"{compiler} for {gpu.name} (compute {gpu.capability})"
    if not driver_runs(machine, compiler.cuda, full=False):
        report.not_run(title, f"the driver is too old for any code of CUDA {compiler.cuda}")
        return
    report.say(f"{title}:")
    for kernel in _kernels(compiler, gpu.capability):
        name = f"{'PTX' if kernel.is_ptx else 'machine code':13}{kernel.target:13}"
        try:
            with tempfile.TemporaryDirectory() as folder:
                image = Path(folder, "kernel")
                facts = library_facts([compiler.build(kernel, image)])
                objections = list(fit.conflicts(facts, Libraries(), [machine]))
                error = _load(ordinal, image, seconds)
        except CannotRun as problem:
            report.not_run(name.rstrip(), problem)
            continue
        rule = objections[0].cause.value if objections else "fits"
        line = f"{name}rule: {rule:16}driver: {error or 'loads'}"
        if bool(objections) == bool(error):
            report.passed(line)
        else:
            report.failed(f"{line}  <- they disagree")


def _kernels(compiler: Compiler, card: Capability) -> list[Kernel]:
    """Choose every architecture of the card's generation, and the nearest older and newer ones."""
    older = [number for number in compiler.numbers if number // 10 < card.major]
    same = [number for number in compiler.numbers if number // 10 == card.major]
    newer = [number for number in compiler.numbers if number // 10 > card.major]
    archs = [arch for number in (*older[-1:], *same, *newer[:1]) for arch in compiler.variants(number)]
    return [Kernel(arch, is_ptx) for is_ptx in (False, True) for arch in archs]


def _load(ordinal: int, image: Path, seconds: int) -> str | None:
    """Return the error with which the driver rejects the kernel, or None if it loads."""
    try:
        failure = ask("load", ordinal, image, seconds=seconds)
    except CannotRun as problem:
        raise CardUnavailable(f"while the driver loaded a kernel: {problem}") from None
    if failure is None:
        return None
    error = f"{failure['name']} ({failure['code']})"
    if not failure["call"].startswith("cuModule"):
        raise CardUnavailable(f"{failure['call']} gives {error}")
    if failure["code"] not in REJECTIONS:
        raise CannotRun(f"{failure['call']} gives {error}")
    return error
