"""Runs the report's parts in order. Each imports the plugin's code itself, so a failed import stops only one."""

from __future__ import annotations

import os
import platform
import shutil
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conda_gpu import __version__

from . import children
from .children import CannotRun
from .output import Report
from .privacy import anonymise
from .product import CHECKOUT

if TYPE_CHECKING:
    from conda_gpu.model import Machine

OPTIONAL = ("fit", "scan", "self-test")


def run(options: Namespace) -> int:
    # The report is about the real driver and cards.
    for name in "CONDA_OVERRIDE_CUDA", "CONDA_OVERRIDE_CUDA_ARCH":
        os.environ.pop(name, None)
    # The path is not resolved, because a virtual environment's Python is a link to one outside it.
    python = str(Path(shutil.which(options.python) or options.python).absolute())
    report = Report()
    report.say(f"conda-gpu {__version__}{_commit()} card report, on {platform.system()} {platform.machine()}")

    installed: dict[str, Any] = {"frameworks": {}, "folders": []}
    machine = None
    with _part(report, "Python and frameworks"):
        installed = _installed(report, python)
    folders = [Path(folder) for folder in installed["folders"]]
    with _part(report, "Detection"):
        machine = _detect(report, options.driver_timeout)
    if "fit" not in options.skip:
        with _part(report, "The fit rule against the driver"):
            _fit(report, machine, folders, options.driver_timeout)
    if "scan" not in options.skip:
        with _part(report, "Scanner"):
            _scan(report, list(installed["frameworks"]), folders, machine)
    if "self-test" not in options.skip:
        with _part(report, "Self-tests"):
            _self_tests(report, list(installed["frameworks"]), python, machine, options.test_timeout)

    report.heading("Summary")
    report.say(", ".join(f"{report.counts[result]} {result.lower()}" for result in ("ok", "FAILED", "not run")))
    return 1 if report.counts["FAILED"] else 0


@contextmanager
def _part(report: Report, title: str) -> Iterator[None]:
    """Print a part's heading, and report any exception inside the block as that part's result."""
    report.heading(title)
    try:
        yield
    except CannotRun as reason:
        report.not_run("this part", reason)
    except Exception as error:  # A traceback would hold paths, and would end the report.
        report.failed("this part", f"{type(error).__name__}: {error}")


def _commit() -> str:
    with suppress(CannotRun):
        finished = children.run(["git", "rev-parse", "--short", "HEAD"], 10, CHECKOUT)
        if finished.status == 0:
            return f" ({finished.output.strip()})"
    return ""


def _installed(report: Report, python: str) -> dict[str, Any]:
    found = children.ask("installed", seconds=60, python=python)
    frameworks = ", ".join(f"{name} {version}" for name, version in found["frameworks"].items())
    report.say(f"Python {found['python']} with {frameworks or 'no framework'}")
    # Search the prefix only if it is a conda environment. A system Python's prefix holds the whole system.
    if Path(found["prefix"], "conda-meta").is_dir():
        found["folders"].append(found["prefix"])
    return found


def _detect(report: Report, seconds: int) -> Machine | None:
    """Return the machine, if it has a card to use."""
    from conda_gpu.errors import Refusal
    from conda_gpu.machine import detect, require_gpu

    try:
        machine = detect(time_limit=seconds)
        require_gpu(machine)
    except Refusal as refusal:
        report.failed(refusal.cause.value, refusal.message)
        return None
    system = [machine.platform]
    if machine.wsl:
        system.append("WSL2")
    if machine.glibc:
        system.append(f"glibc {machine.glibc}")
    system.append("AVX" if machine.avx else "no AVX")
    report.say(", ".join(system))
    report.passed(f"driver {machine.driver.version or 'of unknown version'}, CUDA up to {machine.driver.cuda}")
    for gpu in machine.gpus:
        report.passed(f"{gpu.name}, compute {gpu.capability}, {gpu.memory_mib} MiB")
    if not find_spec("pynvml"):
        report.say("Note: this Python has no pynvml, so CUDA and nvidia-smi were asked, and NVML was not.")
    for note in machine.notes:
        report.say(f"Note: {anonymise(note)}")
    return machine


def _fit(report: Report, machine: Machine | None, folders: list[Path], seconds: int) -> None:
    if machine is None:
        raise CannotRun("detection found no usable card")
    from . import fit

    with children.cards_kept_awake():
        fit.check(report, machine, folders, seconds)


def _scan(report: Report, modules: list[str], folders: list[Path], machine: Machine | None) -> None:
    if not modules:
        raise CannotRun("no framework is installed")
    from . import frameworks

    for part in *modules, frameworks.RUNTIME:
        frameworks.scan(report, part, folders, machine)


def _self_tests(report: Report, modules: list[str], python: str, machine: Machine | None, seconds: int) -> None:
    if not modules:
        raise CannotRun("no framework is installed")
    from . import frameworks

    if machine is None:
        report.say("Detection found no usable card, so each framework should find none either.")
    for module in modules:
        frameworks.self_test(report, python, module, seconds)
