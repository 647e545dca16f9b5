"""gpu-doctor: examine an environment or a log."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from .. import logs
from ..conda_api import settings
from ..doctor import diagnosis as diagnosing
from ..doctor import report, subject
from ..doctor.exam import Exam
from ..errors import Cause, Refusal
from ..inputs.stream import read_pieces
from ..inputs.text import read_text
from ..machine import detect
from ..model import Finding, Machine
from . import lockfiles
from .machines import MachineOptions

_REPORT_LIMIT = 1 << 22


def exam_of(found: subject.Subject, machines: MachineOptions | None = None) -> Exam:
    """Gather what the checks need to know of an environment."""
    lock, _ = lockfiles.of_environment(found.prefix)
    return diagnosing.prepare(found, _machine(found, machines or MachineOptions()), lock)


def explain_log(name: str) -> tuple[Finding, ...]:
    message = "Nothing in the log is a known sign of a fault with the GPU, which does not prove that there is none."
    fix = "`conda gpu-doctor -n NAME` examines the environment itself."
    return tuple(logs.explain(read_pieces(name))) or (Finding(Cause.UNRECOGNISED, "info", message, fix),)


def for_environment(finding: Finding, exam: Exam, diagnosis: diagnosing.Diagnosis) -> Finding:
    """Fit the advice for a log to the environment that was examined. It names `--fix` only if that has work to do."""
    problems = [each for each in diagnosis.findings if each.severity != "info"]
    same_cause = [each for each in problems if each.cause is finding.cause]
    if same_cause:
        advice = same_cause[0].fix
    elif problems:
        advice = "Mend what the doctor found in the environment, and run the program again."
    else:
        advice = "This environment shows no such fault. Check that the log comes from it, and not from another Python."
    fix = finding.fix.replace(logs.EXAMINE, advice)
    if exam.changeable:
        fix = re.sub(r"(?<=gpu-doctor )-n NAME|(?<=gpu-install )-n NAME", lambda _: exam.subject.option, fix)
    return replace(finding, fix=fix)


def check_report_path(name: str) -> None:
    """Refuse to write a report over a file that is not an earlier report."""
    if os.path.lexists(name) and not read_text(name, limit=_REPORT_LIMIT).startswith(report.HEADER):
        raise Refusal(Cause.BAD_INPUT, f"{name} exists and is no report. Name another file.")


def write_report(name: str, text: str) -> None:
    lockfiles.write({Path(name): text})


def _machine(found: subject.Subject, machines: MachineOptions) -> Machine | Refusal:
    """Return the machine to examine for, or the refusal of a driver that does not answer."""
    if machines.are_given:
        first, *others = machines.read()
        if others:
            raise Refusal(Cause.BAD_INPUT, "gpu-doctor examines for one machine at a time.")
        return first
    try:
        # An environment's own variables may hide cards.
        with settings.variables_set({k: v for k, v in found.variables.items() if k.startswith("CUDA_")}):
            return detect()
    except Refusal as refusal:
        if refusal.cause is not Cause.DRIVER_BROKEN:
            raise
        return refusal
