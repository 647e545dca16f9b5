"""conda gpu-doctor"""

from __future__ import annotations

import os
import shutil
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from conda.base.context import context

from ..conda_api import progress
from ..doctor import diagnosis as diagnosing
from ..doctor import report, subject
from ..doctor.diagnosis import Diagnosis
from ..doctor.exam import Exam
from ..errors import Cause, Refusal
from ..workflows import doctor
from . import diagnoses, machines, output


def run(args: Namespace) -> int:
    if args.doctor_folders and args.fix:
        message = "--fix does not take -f. To fit an environment to a project, run `conda gpu-install -f FOLDER`."
        raise Refusal(Cause.BAD_INPUT, message)
    place = _place(args)
    if args.report and args.report != "-":
        doctor.check_report_path(args.report)
    logged = doctor.explain_log(args.doctor_log) if args.doctor_log is not None else ()
    exam = doctor.exam_of(subject.find(place), machines.options(args)) if place else None
    diagnosis = _examine(exam, args) if exam else Diagnosis()
    if exam:
        logged = tuple(doctor.for_environment(each, exam, diagnosis) for each in logged)
    if exam and args.doctor_folders:
        diagnosis = _with_project(exam, diagnosis, args.doctor_folders)
    diagnosis = replace(diagnosis, logged=logged)
    lines = diagnoses.text(diagnosis)
    document = diagnoses.document(diagnosis)
    if args.report != "-":
        output.say(*lines)
    if args.report:
        document |= _report(args.report, report.compose(lines, exam))
    if exam and args.fix:
        document |= _mend(args, exam, diagnosis)
    output.document(document)
    mend_failed = document.get("mend") and not document["mend"]["success"]
    return 1 if mend_failed or not document["healthy"] else 0


def health_check(prefix: Path, verbose: bool) -> None:
    """Report for `conda doctor`. That looks at every kind of environment and must be quick, so no self-test runs."""
    output.escape_unencodable_characters()
    try:
        found = subject.find(prefix)
    except Refusal:
        return
    if found.view.origins or found.view.preloaded:
        diagnosis = diagnosing.examine(doctor.exam_of(found))
        findings = [finding for finding in diagnosis.findings if finding.severity != "info"]
        verdict = "no error was found" if diagnosis.healthy else "this environment cannot use it"
        print(f"GPU: {verdict}. `conda gpu-doctor {found.option}` runs the self-test too.")
        print(*(diagnoses.text(diagnosis) if verbose else diagnoses.format_findings(findings)), "", sep="\n")


def _place(args: Namespace) -> Path | None:
    """Return the environment or the Python to examine. Return None if only a log is to be read."""
    if args.doctor_python is not None:
        if args.name or args.prefix:
            raise Refusal(Cause.BAD_INPUT, "Give either --python, or -n or -p.")
        return Path(shutil.which(args.doctor_python) or args.doctor_python)
    if args.name or args.prefix:
        return Path(context.target_prefix)
    if args.doctor_log is not None and not (args.fix or args.doctor_folders):
        return None
    return Path(os.environ.get("VIRTUAL_ENV") or context.target_prefix)


def _examine(exam: Exam, args: Namespace) -> Diagnosis:
    diagnosis = diagnosing.examine(exam)
    will_mend = args.fix and diagnosis.mendable  # A mend runs the self-test itself.
    if args.no_check or will_mend:
        return diagnosis
    with progress.spinner("Running the self-test"):
        return diagnosing.with_self_test(exam, diagnosis)


def _with_project(exam: Exam, diagnosis: Diagnosis, folders: list[str]) -> Diagnosis:
    from ..workflows import imports  # This imports the solver, which a plain examination does not need.

    with progress.spinner("Importing what the code names"):
        return imports.with_imports(diagnosis, exam, folders)


def _report(name: str, text: str) -> dict[str, str]:
    if name == "-":
        output.say(text)
    else:
        doctor.write_report(name, text)
        output.say("", f"Wrote {name}. Read it before you post it.")
    return {"report": text}


def _mend(args: Namespace, exam: Exam, diagnosis: Diagnosis) -> dict[str, Any]:
    # These import the solver and the installer, which a plain examination does not need.
    from ..workflows.apply import Applied
    from ..workflows.install import mend
    from . import arguments, installs

    if not diagnosis.mendable:
        _say_why_nothing_is_mended(exam, diagnosis)
        return {"mend": None}
    options = arguments.options(args)

    def mend_all(found: Diagnosis) -> Applied:
        damaged = exam.inventory.damaged() | found.culprits
        return mend(exam.subject.prefix, options, damaged, found.wanted, cpu=exam.for_cpu)

    try:
        applied = mend_all(diagnosis)
    except Refusal as refusal:
        needed = diagnosis.without_options
        if needed.wanted == diagnosis.wanted or not needed.mendable:
            raise
        output.say("", refusal.message, "Trying again without the GPU builds that only a warning asks for.")
        applied = mend_all(needed)
    installs.show(applied)
    result = {"mend": installs.document(applied)}
    if context.dry_run or applied.failed:
        return result
    after = diagnosing.examine(doctor.exam_of(subject.find(exam.subject.prefix), options.machines))
    left = [finding for finding in after.findings if finding.severity != "info"]
    if left:
        output.say("", "Left for you to do:", *diagnoses.format_findings(left))
    else:
        output.say("", "The doctor finds nothing more.")
    return diagnoses.document(after) | result | {"before": diagnoses.document(diagnosis)["findings"]}


def _say_why_nothing_is_mended(exam: Exam, diagnosis: Diagnosis) -> None:
    why = "Nothing inside the environment needs a change."
    if not exam.changeable:
        why = "--fix changes only conda environments other than base."
    output.say("", why if diagnosis.healthy else f"{why} What is left to do is above.")
