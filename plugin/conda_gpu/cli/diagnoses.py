"""Show a diagnosis as text or as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..doctor.diagnosis import SELF_TEST, Diagnosis
from ..model import Finding
from . import output


def document(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "healthy": diagnosis.healthy,
        "findings": list(map(output.finding, diagnosis.findings)),
        "checklist": [{"title": line.title, "status": line.status, "facts": line.facts} for line in diagnosis.lines],
    }


def text(diagnosis: Diagnosis) -> list[str]:
    """Return the lines to print: the root cause, then the checklist, then the other findings."""
    findings = diagnosis.findings
    if not diagnosis.healthy:
        first, *findings = findings
        lines = [f"Cause [{first.cause.value}]: {first.message}", f"Fix: {first.fix}"]
    elif not diagnosis.lines:
        lines = ["The log shows no known error."]
    elif diagnosis.lines[-1].title == SELF_TEST:
        lines = ["No error was found."]
    else:
        lines = ["No error was found. The self-test did not run, so nothing was tried on the GPU."]
    if diagnosis.lines:
        lines += ["", *_checklist(diagnosis)]
    if findings:
        lines += ["", *format_findings(findings)]
    return lines


def format_findings(findings: Sequence[Finding]) -> list[str]:
    """Return two lines for each finding: its message and its fix."""
    lines = []
    for finding in findings:
        # A note is harmless, so naming the cause that it resembles would mislead.
        title = "Note" if finding.severity == "info" else f"{finding.severity.title()} [{finding.cause.value}]"
        lines += [f"{title}: {finding.message}", f"  {finding.fix}"]
    return lines


def _checklist(diagnosis: Diagnosis) -> list[str]:
    rows = []
    for line in diagnosis.lines:
        first, *others = line.facts or [""]
        rows.append((line.status, line.title, first))
        rows += [("", "", fact) for fact in others]
    return output.table(rows)
