"""Runs the checks, and puts their findings in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..environment.verdicts import Caveat
from ..errors import Cause, Refusal
from ..machine.local import detect_host, this_platform
from ..model import Finding, Lock, Machine, Package
from ..scrubbing import scrubbed
from . import inventory
from .checks import code, copies, driver, kernels, libraries, packages, training, variables
from .exam import Exam, Mendable, Results
from .stacks import stacks
from .subject import Subject

SELF_TEST = "self-test"
#: From the driver up. A title that comes twice makes one line.
_CHECKS: tuple[tuple[str, Callable[[Exam], Results]], ...] = (
    ("system", code.system),
    ("driver", driver.driver),
    ("cards", driver.cards),
    ("CUDA", driver.versions),
    ("variables", variables.variables),
    ("Python", copies.python),
    ("Jupyter", kernels.kernels),
    ("framework", copies.framework),
    ("libraries", libraries.libraries),
    ("GPU code", code.code),
    ("packages", packages.packages),
    ("packages", copies.doubles),
    ("lock", packages.drift),
)
#: Mending a cause is of no use while one before it holds.
_ORDER = (
    Cause.MISSPELT_VARIABLE,
    Cause.DRIVER_BROKEN,
    Cause.HIDDEN_GPU,
    Cause.NO_GPU,
    Cause.NO_FRAMEWORK,
    Cause.SHADOWED_PACKAGE,
    Cause.NO_GPU_BUILD,
    Cause.CPU_BUILD,
    Cause.CARD_TOO_OLD,
    Cause.CARD_TOO_NEW,
    Cause.DRIVER_TOO_OLD,
    Cause.CPU_TOO_OLD,
    Cause.SYSTEM_TOO_OLD,
    Cause.INCOMPATIBLE_PACKAGE,
    Cause.WRONG_LIBRARY,
    Cause.MISSING_LIBRARY,
    Cause.OUT_OF_MEMORY,
)
#: What the checks foresee and a passed self-test disproves.
_FORESEEN = _ORDER[_ORDER.index(Cause.CARD_TOO_OLD) :]
SEVERITIES = ("error", "warning", "info")


@dataclass(frozen=True)
class Line:
    title: str
    facts: tuple[str, ...]
    findings: tuple[Finding, ...]
    #: What follows from another line's finding, and is not told twice.
    consequences: tuple[Finding, ...] = ()

    @property
    def status(self) -> str:
        severities = {finding.severity for finding in (*self.findings, *self.consequences)}
        return next((each for each in SEVERITIES[:2] if each in severities), "ok")


@dataclass(frozen=True)
class Diagnosis:
    lines: tuple[Line, ...] = ()
    #: Those of a log, likeliest first.
    logged: tuple[Finding, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        """What was seen and is in the log too comes first. The self-test's failures mostly follow from the others."""
        causes = {finding.cause for finding in self.logged if finding.severity != "info"}
        seen = [(line.title == SELF_TEST, finding) for line in self.lines for finding in line.findings]
        seen.sort(key=lambda pair: (pair[0], (*_ORDER, pair[1].cause).index(pair[1].cause)))
        confirmed = [finding for _, finding in seen if finding.cause in causes]
        ordered = dict.fromkeys([*confirmed, *self.logged, *(finding for _, finding in seen)])
        return sorted(ordered, key=lambda finding: SEVERITIES.index(finding.severity))

    @property
    def healthy(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)

    @property
    def mendable(self) -> bool:
        return any(isinstance(finding, Mendable) and finding.severity != "info" for finding in self.findings)

    @property
    def culprits(self) -> set[str]:
        return {finding.culprit for finding in self.findings if isinstance(finding, Mendable) and finding.culprit}


def prepare(subject: Subject, machine: Machine | Refusal, lock: Lock | None) -> Exam:
    """A refusal stands for a driver that does not answer."""
    found = inventory.take(subject)
    held = found.packages
    if not any(package.name == "python" for package in held):
        held.append(Package("python", subject.view.version, "conda", ""))
    machine, broken = (detect_host(), machine) if isinstance(machine, Refusal) else (machine, None)
    listed = Lock(this_platform(), (), tuple(held), (), (machine,))
    return Exam(subject, found, list(stacks(subject, found, listed)), machine, broken, lock)


def examine(exam: Exam) -> Diagnosis:
    """All that can be known without importing a framework."""
    results: dict[str, list[str | Finding]] = {}
    for title, check in _CHECKS:
        results.setdefault(title, []).extend(filter(None, check(exam)))
    return Diagnosis(tuple(_line(title, found) for title, found in results.items() if found))


def with_self_test(exam: Exam, diagnosis: Diagnosis) -> Diagnosis:
    line, lines = _line(SELF_TEST, training.training(exam)), diagnosis.lines
    errors = {finding.cause for finding in diagnosis.findings if finding.severity == "error"}
    failed = not all(isinstance(finding, Caveat) for finding in line.findings)
    if errors and failed:
        news = (finding for finding in line.findings if finding.cause not in (*errors, Cause.GPU_FAILED))
        line = replace(line, findings=tuple(news), consequences=line.findings)
    elif exam.machine.local and exam.machine.gpus and exam.gpu_stacks and not failed:
        lines = tuple(replace(each, findings=tuple(map(_disproved, each.findings))) for each in lines)
    return replace(diagnosis, lines=(*lines, line) if exam.stacks else lines)


def _disproved(finding: Finding) -> Finding:
    if finding.severity != "error" or finding.cause not in _FORESEEN:
        return finding
    return replace(finding, severity="warning", message=f"{finding.message} The self-test passed all the same.")


def _line(title: str, results: Iterable[str | Finding]) -> Line:
    found: Sequence[str | Finding] = list(dict.fromkeys(results))
    facts = (scrubbed(each) for each in found if isinstance(each, str))
    findings = (replace(each, message=scrubbed(each.message)) for each in found if isinstance(each, Finding))
    return Line(title, tuple(facts), tuple(findings))
