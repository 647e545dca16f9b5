"""Run the self-test of each framework and each GPU package, and report what it measures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ... import fit, logs
from ...environment.checking import TIME_LIMITS, as_warning, settings_for
from ...environment.layout import SCRIPTS
from ...environment.package_checks import one_for_each_module
from ...environment.running import Report, SelfTest
from ...environment.verdicts import Verdict, has_own_advice, judge
from ...errors import Cause
from ...explain.findings import summary
from ...model import Finding
from ..exam import Exam, Results
from ..installed_frameworks import InstalledFramework
from ..installed_packages import Examined
from ..package_advice import package_finding
from .gpu_packages import libraries_opened

#: The causes that a change of packages can repair.
_OF_PACKAGES = (Cause.INCOMPATIBLE_PACKAGE, Cause.MISSING_LIBRARY, Cause.WRONG_LIBRARY)


class PackageOutcome(NamedTuple):
    name: str
    results: list[str | Finding]
    used_every_card: bool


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
    if (finding.cause in _OF_PACKAGES and exam.changeable) or logs.EXAMINE in finding.fix:
        return exam.fixable(finding.cause, finding.severity, finding.message)
    return finding


def run_package_tests(exam: Exam) -> Iterator[PackageOutcome]:
    """Test each GPU package in a process of its own. A CPU build is only imported."""
    packages = {each.package.name: each for each in exam.whole_packages if each.check.facts.modules}
    for check in one_for_each_module([each.check for each in packages.values()]):
        yield _test_package(exam, packages[check.name])


def _test_package(exam: Exam, examined: Examined) -> PackageOutcome:
    check, machine = examined.check, exam.machine
    use_gpu = machine.local and bool(machine.gpus) and not exam.for_cpu
    settings = _package_settings(exam, examined) | {"use_gpu": use_gpu, "cards": len(machine.gpus), "any_copy": True}
    limit = TIME_LIMITS[fit.kernels(check.facts, [machine])]
    report = SelfTest(exam.layout, SCRIPTS / "selftest.py", settings, limit, exam.subject.variables).run_here()
    verdict = judge(report, None, machine.gpus if use_gpu else ())
    work = [step for step in verdict.proven if step.startswith("running ")]
    results: list[str | Finding] = [f"{step} passed" for step in work]
    if verdict.status == "failed":
        results.append(f"{check.facts.title} failed")
        finding = (verdict if check.is_essential else as_warning(verdict)).findings[0]
        if check.is_essential and _is_mended_by_installing(finding):
            finding = package_finding(exam, examined, finding.cause, "error", finding.message)
        results.append(finding)
    elif not work:
        results += [f"{check.facts.title} {_how_far(verdict)}", *verdict.findings]
    else:
        results += [*(f"not proven: {step}" for step in verdict.unproven), *verdict.findings]
    return PackageOutcome(check.name, results, verdict.status == "passed" and 0 < len(machine.gpus) <= len(work))


def _is_mended_by_installing(finding: Finding) -> bool:
    """Tell whether to advise installing a package again, and not the advice that came with its failure."""
    return logs.EXAMINE in finding.fix or (finding.cause in _OF_PACKAGES and not has_own_advice(finding))


def _how_far(verdict: Verdict) -> str:
    """Say what was proved of a package that did no work on a card."""
    done = "was imported" if any(" from " in step for step in verdict.proven) else "was not imported"
    return f"{done}. Not proven: {summary(verdict.unproven)}" if verdict.unproven else f"{done}, and not run on a card"


def _package_settings(exam: Exam, examined: Examined) -> dict[str, Any]:
    check = examined.check
    site_packages = examined.copy.folder if examined.copy else exam.layout.site_packages
    opens = [] if exam.for_cpu else libraries_opened(examined)
    settings = {"module": None, "wheel": check.settings(site_packages, on_gpu=not exam.for_cpu, opens=opens)}
    for installed in exam.frameworks:
        if check.facts.built_for and check.facts.built_for.framework == installed.framework.name:
            build = installed.build
            settings |= settings_for(build.framework, build.version, on_gpu=installed.is_gpu_build, named=False)
    return settings
