"""Check that an environment has what a project's code imports. None of the project's own code runs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from ..catalogue import packages, python_names
from ..catalogue.frameworks import framework_of
from ..doctor import subject
from ..doctor.diagnosis import ChecklistLine, Diagnosis
from ..doctor.exam import Exam
from ..environment.importing import Outcome, try_imports
from ..errors import Cause, Refusal
from ..model import Finding, Severity
from ..projects.code import Use, read_code
from ..projects.files import Project, read_project
from ..projects.inputs import Inputs
from ..scrubbing import scrubbed
from .apply import Applied
from .options import Options

_NEEDS_DRIVER = re.compile(r"libcuda\.so|nvcuda\.dll|libnvidia-ml|no NVIDIA driver", re.IGNORECASE)
_LONGEST_ERROR = 300
_SHOWN = 20


@dataclass(frozen=True)
class ImportCheck:
    findings: tuple[Finding, ...]
    #: The top-level modules from which every import worked.
    working: tuple[str, ...]
    #: The top-level modules that were not tried, or that need the driver of another machine.
    unproven: tuple[str, ...]


def after_install(applied: Applied, inputs: Inputs, options: Options) -> Applied:
    """Add the check to an install's verdict. A failure is a warning, since it may be in a script that nobody runs."""
    verdict = applied.verdict
    if not (verdict and options.self_test and inputs.project and inputs.project.code) or applied.failed:
        return applied
    options.console.progress("Importing what the code names")
    has_driver = any(machine.local and machine.gpus for machine in applied.plan.lock.machines)
    check = check_imports(inputs.project, subject.find(applied.target.prefix), "warning", has_driver=has_driver)
    proven = [f"importing {', '.join(check.working)}"] if check.working else []
    unproven = [f"importing {', '.join(check.unproven)}"] if check.unproven else []
    verdict = replace(
        verdict,
        findings=(*verdict.findings, *check.findings),
        proven=(*verdict.proven, *proven),
        unproven=(*verdict.unproven, *unproven),
    )
    return replace(applied, verdict=verdict)


def _project_in(folders: Sequence[str]) -> Project:
    """Read projects for the doctor. Only their code matters, so a file that cannot be read or chosen is passed over."""
    for folder in folders:
        if not Path(folder).is_dir():
            raise Refusal(Cause.BAD_INPUT, f"{folder} is not a folder. gpu-doctor -f takes the folder of a project.")
    try:
        return read_project(folders)
    except Refusal:
        return Project(code=read_code(map(Path, folders)))


def with_imports(diagnosis: Diagnosis, exam: Exam, folders: Sequence[str]) -> Diagnosis:
    """Add the check to the doctor's checklist."""
    project = _project_in(folders)
    assert project.code
    check = check_imports(project, exam.subject, "error", has_driver=exam.machine.local and bool(exam.machine.gpus))
    facts = [f"files read: {project.code.file_count}", f"imports that work: {', '.join(check.working) or 'none'}"]
    if check.unproven:
        facts.append(f"not proven here: {', '.join(check.unproven)}")
    line = ChecklistLine("project", (*facts, *project.code.notes), check.findings)
    return replace(diagnosis, lines=(*diagnosis.lines, line))


def check_imports(project: Project, found: subject.Subject, severity: Severity, *, has_driver: bool) -> ImportCheck:
    uses = _to_try(project)
    outcomes = try_imports(found.python, found.variables, [(use.name, use.modules) for use in uses])
    failures: dict[str, tuple[Use, Outcome]] = {}
    unproven = [use.top for use in uses[len(outcomes) :]]
    for use, outcome in zip(uses, outcomes, strict=False):
        if not has_driver and _NEEDS_DRIVER.search(outcome.error):
            unproven.append(use.top)
        elif outcome.error:
            failures.setdefault(use.top, (use, outcome))
    tops = dict.fromkeys(use.top for use in uses if not python_names.is_standard(use.top))
    working = [top for top in tops if top not in failures and top not in unproven]
    findings = _findings(project, list(failures.values()), severity, found.option if found.is_conda else "")
    return ImportCheck(tuple(findings), tuple(working), tuple(dict.fromkeys(unproven)))


def _to_try(project: Project) -> list[Use]:
    """Return the code's imports, and its names that some release lacks. Those of one package are kept together."""
    assert project.code
    uses = {(use.name, use.modules): use for use in project.code.imports()}
    for use in project.code.uses:
        row = python_names.row_of(use.name)
        if row:
            uses.setdefault((row.name, 0), Use(row.name, use.where))
    # A name that is also one of the project's folders counts as a package only where the files list it.
    foreign = [use for use in uses.values() if use.top not in project.code.own_names or _is_listed(project, use.top)]
    order = list(dict.fromkeys(use.top for use in foreign))
    return sorted(foreign, key=lambda use: order.index(use.top))


def _is_listed(project: Project, top: str) -> bool:
    names = python_names.packages_of(top)
    for entry in project.entries:
        if entry.kind == "constraint" or (entry.kind == "source" and "://" not in entry.text):
            continue
        if packages.project_name(entry.name, "conda" if entry.kind == "conda" else "pip") in names:
            return True
        if framework_of(top) and framework_of(top) is framework_of(entry.name):
            return True
    return False


def _findings(
    project: Project, failures: Sequence[tuple[Use, Outcome]], severity: Severity, option: str
) -> Iterator[Finding]:
    """Yield one finding for each package that fails, and one for each kind of absence."""
    absent: dict[tuple[str, str], list[Use]] = {}
    for use, outcome in failures:
        if outcome.missing == use.top and not python_names.is_standard(use.top):
            absent.setdefault(_absence(project, use.top, option), []).append(use)
            continue
        error = scrubbed(" ".join(outcome.error.strip().partition("\n")[0].split()))[:_LONGEST_ERROR]
        message = f"{use.where} needs {use.name}, which fails: {error}"
        if outcome.missing and outcome.missing.partition(".")[0] != use.top:
            yield Finding(Cause.MISSING_PACKAGE, severity, message, _how_to_add(option))
        else:
            yield Finding(Cause.INCOMPATIBLE_PACKAGE, severity, message, _how_to_change(use))
    for (lead, fix), uses in absent.items():
        yield Finding(Cause.MISSING_PACKAGE, severity, f"{lead}: {_by_place(uses)}.", fix)


def _by_place(uses: Sequence[Use]) -> str:
    places = groupby(uses[:_SHOWN], key=lambda use: use.where)
    text = "; ".join(f"{', '.join(use.top for use in group)} in {where}" for where, group in places)
    return f"{text}; and {len(uses) - _SHOWN} more" if len(uses) > _SHOWN else text


def _absence(project: Project, top: str, option: str) -> tuple[str, str]:
    """Return the words for a module that is not installed, and the advice."""
    if top in python_names.data().python_2:
        return "The code imports modules that only Python 2 has", "Port those files to Python 3."
    if _is_listed(project, top):
        fix = f"Run `conda gpu-install {option} -f FOLDER`." if option else "Install the project's requirements."
        return "The files list these, and they are not installed", fix
    if not project.entries:
        return "The code imports modules that are not installed", _how_to_add(option)
    return "The code imports modules that no file lists", _how_to_add(option)


def _how_to_add(option: str) -> str:
    command = f"conda gpu-install {option} --pip NAME" if option else "python -m pip install NAME"
    return f"If you run that code, find the module's package in the project's instructions, and add it: `{command}`."


def _how_to_change(use: Use) -> str:
    row = python_names.row_of(use.name)
    if row:
        return f"That line needs {row.package}{row.versions}. Install such a release, or change the line."
    return f"Install a release of {use.top}'s package from the time of the code, or change the line."
