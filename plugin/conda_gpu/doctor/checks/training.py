"""The self-test, in one process for each framework and card, with what it measures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ... import fit
from ...environment.checking import TIME_LIMITS, settings_for
from ...environment.layout import SCRIPTS
from ...environment.running import Report, SelfTest
from ...environment.verdicts import judge
from ...errors import Cause
from ...model import Finding
from ..exam import Exam, Results
from ..stacks import Stack


def training(exam: Exam) -> Results:
    machine = exam.machine
    for stack in exam.stacks:
        on_gpu = stack.on_gpu and machine.local and bool(machine.gpus)
        for card in range(len(machine.gpus)) if on_gpu else [None]:
            report = _run(exam, stack, card)
            verdict = judge(report, None, machine.gpus if on_gpu else ())
            yield from (f"{step} passed" for step in verdict.proven if step.startswith(("training", "compiling")))
            yield from (f"not proven: {step}" for step in verdict.unproven)
            for event in report.events:
                yield from _measured(event["facts"]) if event.get("facts") else ()
            if verdict.status == "passed":
                yield from verdict.findings
            else:
                yield f"{stack.framework.title} failed"
                yield _mendable(exam, verdict.findings[0])
            if not any(step.startswith("importing") for step in verdict.proven):
                break
        if stack.on_gpu and not on_gpu:
            yield "no card was tried"


def _run(exam: Exam, stack: Stack, card: int | None) -> Report:
    build = stack.build
    settings = settings_for(build.framework, build.version, on_gpu=stack.on_gpu, named=len(exam.stacks) > 1) | {
        "use_gpu": card is not None,
        "cards": len(exam.machine.gpus),
        "only": card,
        "any_copy": True,
        "measure": True,
    }
    limit = TIME_LIMITS[fit.kernels(build.facts, [exam.machine])]
    return SelfTest(stack.layout, SCRIPTS / "selftest.py", settings, limit, exam.subject.variables).run_here()


def _measured(facts: Mapping[str, Any]) -> Iterator[str | Finding]:
    yield f"{facts['bandwidth']:.1f} GB/s to the card"
    for name, each in facts["operations"].items():
        yield f"a {name} took {each['card_ms']:.1f} ms on {each['device']}, and {each['cpu_ms']:.1f} ms on the CPU"
        if "cpu" in each["device"].lower():
            message = f"A {name} that was sent to the card ran on {each['device']}."
            yield Finding(Cause.GPU_FAILED, "error", message, "Run `nvidia-smi`, and look for errors on the card.")


def _mendable(exam: Exam, finding: Finding) -> Finding:
    if finding.cause in (Cause.INCOMPATIBLE_PACKAGE, Cause.MISSING_LIBRARY, Cause.WRONG_LIBRARY) and exam.changeable:
        return exam.mendable(finding.cause, finding.severity, finding.message)
    return finding
