"""Run the checks, and order their findings so that the root cause comes first."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from ..environment.layout import Layout
from ..environment.verdicts import Caveat
from ..errors import Cause, Refusal
from ..machine.local import detect_host, this_platform
from ..model import Finding, Lock, Machine, Package, RequestEntry
from ..scrubbing import scrubbed
from .checks import (
    copies,
    drift,
    driver,
    framework,
    gpu_code,
    gpu_packages,
    kernels,
    libraries,
    linking,
    packages,
    self_test,
    twins,
    updates,
    variables,
)
from .exam import Exam, FixableFinding, PackageFinding, Results
from .installed_frameworks import find_frameworks
from .subject import Subject
from .visible_packages import read_visible_packages

SELF_TEST = "self-test"
GPU_PACKAGES = "GPU packages"
SEVERITIES = ("error", "warning", "info")
#: The checklist's titles and checks, from the system up to the packages. Checks with one title share a line.
_CHECKS: tuple[tuple[str, Callable[[Exam], Results]], ...] = (
    ("system", gpu_code.check_system),
    ("driver", driver.check_driver),
    ("cards", driver.check_cards),
    ("CUDA", driver.describe_cuda_versions),
    ("variables", variables.check_variables),
    ("Python", framework.describe_python),
    ("Jupyter", kernels.check_kernels),
    ("framework", framework.check_frameworks),
    ("libraries", libraries.check_libraries),
    ("GPU code", gpu_code.check_gpu_code),
    (GPU_PACKAGES, twins.check_twins),
    (GPU_PACKAGES, twins.check_cpu_builds),
    (GPU_PACKAGES, gpu_packages.check_gpu_packages),
    (GPU_PACKAGES, linking.check_symbols),
    (GPU_PACKAGES, linking.check_numpy),
    (GPU_PACKAGES, linking.check_caps),
    ("packages", packages.check_requirements),
    ("packages", copies.check_duplicates),
    ("lock", drift.check_drift),
    ("lock", updates.check_newer_driver),
)
#: Causes in the order in which to fix them. Fixing one does not help while an earlier one remains.
_CAUSE_ORDER = (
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
#: The checks only predict these failures, so a self-test that passes overrules them.
_PREDICTED_CAUSES = _CAUSE_ORDER[_CAUSE_ORDER.index(Cause.CARD_TOO_OLD) :]


@dataclass(frozen=True)
class ChecklistLine:
    title: str
    facts: tuple[str, ...]
    findings: tuple[Finding, ...]
    #: These findings follow from another line's. They count for the status, but are not shown again.
    consequences: tuple[Finding, ...] = ()

    @property
    def status(self) -> str:
        severities = {finding.severity for finding in (*self.findings, *self.consequences)}
        for severity in ("error", "warning"):
            if severity in severities:
                return severity
        return "ok"


@dataclass(frozen=True)
class Diagnosis:
    lines: tuple[ChecklistLine, ...] = ()
    #: The findings from the user's log, with the likeliest first.
    logged: tuple[Finding, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        """Return every finding, with the most severe first.

        Within one severity, the findings that the log confirms come first, then the log's own, then the rest.
        The self-test's come after the other checks', since its failures usually follow from those.
        """
        checked = [finding for line in self.lines if line.title != SELF_TEST for finding in line.findings]
        tested = [finding for line in self.lines if line.title == SELF_TEST for finding in line.findings]
        observed = [*sorted(checked, key=_cause_rank), *sorted(tested, key=_cause_rank)]
        logged_causes = {finding.cause for finding in self.logged if finding.severity != "info"}
        confirmed = [finding for finding in observed if finding.cause in logged_causes]
        unique = dict.fromkeys([*confirmed, *self.logged, *observed])
        return sorted(unique, key=lambda finding: SEVERITIES.index(finding.severity))

    @property
    def healthy(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)

    @property
    def mendable(self) -> list[FixableFinding]:
        """Return the errors and warnings that `--fix` can repair."""
        return [each for each in self.findings if isinstance(each, FixableFinding) and each.severity != "info"]

    @property
    def culprits(self) -> set[str]:
        """Return the packages whose versions `--fix` must be free to change."""
        return {name for finding in self.mendable for name in finding.culprits}

    @property
    def without_options(self) -> Diagnosis:
        """Leave out the warnings that would have `--fix` ask for another build, which the channels may lack."""

        def is_needed(finding: Finding) -> bool:
            return finding.severity == "error" or not (isinstance(finding, FixableFinding) and finding.wanted)

        return Diagnosis(tuple(replace(line, findings=tuple(filter(is_needed, line.findings))) for line in self.lines))

    @property
    def wanted(self) -> list[RequestEntry]:
        """Return what `--fix` must ask for."""
        return list(dict.fromkeys(finding.wanted for finding in self.mendable if finding.wanted))


def prepare(subject: Subject, machine: Machine | Refusal, lock: Lock | None) -> Exam:
    """Read the environment's packages and frameworks. `machine` is a refusal if the driver does not answer."""
    driver_failure = None
    if isinstance(machine, Refusal):
        driver_failure = machine
        machine = detect_host()
    visible = read_visible_packages(subject)
    contents = visible.packages
    if not any(package.name == "python" for package in contents):
        contents.append(Package("python", subject.view.version, "conda", ""))
    as_lock = Lock(this_platform(), (), tuple(contents), (), (machine,))
    installed = list(find_frameworks(subject, visible, as_lock))
    layout = Layout(subject.prefix, as_lock, subject.python, subject.view.site_packages)
    return Exam(subject, visible, installed, machine, driver_failure, lock, layout)


def examine(exam: Exam) -> Diagnosis:
    """Run every check that does not need to import a framework."""
    results: dict[str, list[str | Finding]] = {}
    for title, check in _CHECKS:
        results.setdefault(title, []).extend(filter(None, check(exam)))
    return Diagnosis(tuple(_checklist_line(title, found) for title, found in results.items() if found))


def with_self_test(exam: Exam, diagnosis: Diagnosis) -> Diagnosis:
    """Run the self-test, and return the diagnosis with its line added."""
    test = _checklist_line(SELF_TEST, self_test.run_self_tests(exam))
    passed = all(isinstance(finding, Caveat) for finding in test.findings)
    ran_on_gpu = exam.machine.local and exam.machine.gpus and exam.gpu_frameworks
    lines = diagnosis.lines
    # The frameworks' self-tests say nothing of the other GPU packages.
    own_lines = [line for line in lines if line.title != GPU_PACKAGES]
    known_errors = {each.cause for line in own_lines for each in line.findings if each.severity == "error"}
    if known_errors and not passed:
        explained = {*known_errors, Cause.GPU_FAILED}
        unexplained = tuple(finding for finding in test.findings if finding.cause not in explained)
        test = replace(test, findings=unexplained, consequences=test.findings)
    elif passed and ran_on_gpu:
        lines = tuple(_overruled(line, line.findings) if line in own_lines else line for line in lines)
        known_errors = set()
    lines, test = _with_package_tests(exam, lines, test, known_errors)
    return replace(diagnosis, lines=(*lines, test)) if test.facts or test.findings else diagnosis


def _with_package_tests(
    exam: Exam, lines: tuple[ChecklistLine, ...], test: ChecklistLine, known_errors: set[Cause]
) -> tuple[tuple[ChecklistLine, ...], ChecklistLine]:
    """Add each GPU package's self-test to `test`. A package that did its work overrules what `lines` predict of it."""
    for outcome in self_test.run_package_tests(exam):
        own = _checklist_line(SELF_TEST, outcome.results)
        predicted = [
            finding
            for line in lines
            for finding in line.findings
            if isinstance(finding, PackageFinding) and outcome.name in finding.culprits
        ]
        if outcome.used_every_card:
            lines = tuple(_overruled(line, predicted) for line in lines)
        is_explained = any(finding.severity == "error" for finding in predicted)
        explained = {*known_errors, Cause.GPU_FAILED} if known_errors else set()
        shown = [finding for finding in own.findings if not is_explained and finding.cause not in explained]
        test = ChecklistLine(
            SELF_TEST, (*test.facts, *own.facts), (*test.findings, *shown), (*test.consequences, *own.findings)
        )
    return lines, test


def _overruled(line: ChecklistLine, disproved: Collection[Finding]) -> ChecklistLine:
    return replace(line, findings=tuple(_overrule(each) if each in disproved else each for each in line.findings))


def _cause_rank(finding: Finding) -> int:
    if finding.cause in _CAUSE_ORDER:
        return _CAUSE_ORDER.index(finding.cause)
    return len(_CAUSE_ORDER)


def _overrule(finding: Finding) -> Finding:
    """Turn a predicted error into a warning, now that the self-test has passed."""
    if finding.severity != "error" or finding.cause not in _PREDICTED_CAUSES:
        return finding
    return replace(finding, severity="warning", message=f"{finding.message} The self-test passed despite this.")


def _checklist_line(title: str, results: Iterable[str | Finding]) -> ChecklistLine:
    """Split a check's results into facts and findings, without repeats and without secrets."""
    unique = dict.fromkeys(results)
    facts = (scrubbed(each) for each in unique if isinstance(each, str))
    findings = (replace(each, message=scrubbed(each.message)) for each in unique if isinstance(each, Finding))
    return ChecklistLine(title, tuple(facts), tuple(findings))
