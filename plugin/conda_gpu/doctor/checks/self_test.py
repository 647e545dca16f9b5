"""Run the self-test in one process for each framework and card, and report what it measures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ... import fit
from ...environment.checking import TIME_LIMITS, settings_for
from ...environment.layout import SCRIPTS
from ...environment.running import Report, SelfTest
from ...environment.verdicts import judge
from ...errors import Cause
from ...model import Finding
from ..exam import Exam, Results
from ..installed_frameworks import InstalledFramework


def run_self_tests(exam: Exam) -> Results:
    machine = exam.machine
    for installed in exam.frameworks:
        if installed.is_gpu_build and machine.local and machine.gpus:
            yield from _test_on(exam, installed, range(len(machine.gpus)))
        else:
            yield from _test_on(exam, installed, [None])
            if installed.is_gpu_build:
                yield "no card was tried"


def _test_on(exam: Exam, installed: InstalledFramework, cards: Sequence[int | None]) -> Results:
    """Test a framework on each card in turn. The card None stands for the CPU."""
    for card in cards:
        report = _run(exam, installed, card)
        verdict = judge(report, None, () if card is None else exam.machine.gpus)
        yield from (f"{step} passed" for step in verdict.proven if step.startswith(("training", "compiling")))
        yield from (f"not proven: {step}" for step in verdict.unproven)
        for event in report.events:
            if event.get("facts"):
                yield from _describe_timings(event["facts"])
        if verdict.status == "passed":
            yield from verdict.findings
        else:
            yield f"{installed.framework.title} failed"
            yield _offer_fix(exam, verdict.findings[0])
        # A framework that cannot be imported would fail in the same way on the other cards.
        if not any(step.startswith("importing") for step in verdict.proven):
            return


def _run(exam: Exam, installed: InstalledFramework, card: int | None) -> Report:
    build = installed.build
    is_one_of_several = len(exam.frameworks) > 1
    settings = settings_for(build.framework, build.version, on_gpu=installed.is_gpu_build, named=is_one_of_several) | {
        "use_gpu": card is not None,
        "cards": len(exam.machine.gpus),
        "only": card,
        "any_copy": True,
        "measure": True,
    }
    limit = TIME_LIMITS[fit.kernels(build.facts, [exam.machine])]
    return SelfTest(installed.layout, SCRIPTS / "selftest.py", settings, limit, exam.subject.variables).run_here()


def _describe_timings(facts: Mapping[str, Any]) -> Results:
    """Yield the measured speeds, and an error for each operation that ran on the CPU instead of the card."""
    yield f"{facts['bandwidth']:.1f} GB/s to the card"
    for name, each in facts["operations"].items():
        yield f"a {name} took {each['card_ms']:.1f} ms on {each['device']}, and {each['cpu_ms']:.1f} ms on the CPU"
        if "cpu" in each["device"].lower():
            message = f"A {name} that was sent to the card ran on {each['device']}."
            yield Finding(Cause.GPU_FAILED, "error", message, "Run `nvidia-smi`, and look for errors on the card.")


def _offer_fix(exam: Exam, finding: Finding) -> Finding:
    """Advise `--fix` for a failure that a change of packages can repair."""
    if finding.cause in (Cause.INCOMPATIBLE_PACKAGE, Cause.MISSING_LIBRARY, Cause.WRONG_LIBRARY) and exam.changeable:
        return exam.fixable(finding.cause, finding.severity, finding.message)
    return finding
