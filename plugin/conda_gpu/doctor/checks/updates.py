"""Check whether the driver now allows newer releases than the environment's lock could have."""

from __future__ import annotations

from ...errors import Cause
from ...explain.survey import newer_driver
from ...model import Finding
from ..exam import Exam, Results


def check_newer_driver(exam: Exam) -> Results:
    message = newer_driver(exam.lock, exam.machine) if exam.lock and exam.changeable else None
    if message:
        yield Finding(
            Cause.LOCK_OUTDATED, "info", message, f"To take them, run `conda gpu-update {exam.subject.option}`."
        )
