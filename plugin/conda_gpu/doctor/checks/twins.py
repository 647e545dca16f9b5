"""Check for the CPU builds of GPU packages, whether they are alone or share their files with the GPU build."""

from __future__ import annotations

from dataclasses import replace

from ...catalogue.gpu_packages import gpu_package
from ...catalogue.tested_packages import tested_package
from ...errors import Cause, as_typed
from ...model import Finding, RequestEntry, Severity
from ..exam import Exam, PackageFinding, Results
from ..installed_packages import Examined
from ..package_advice import arguments_for, gpu_build_of, package_finding


def check_twins(exam: Exam) -> Results:
    """Report each GPU package whose files another package owns too. Neither pip nor conda prevents that."""
    for examined in exam.packages:
        rivals = [other for other in exam.packages if other.package in examined.rivals]
        if not (examined.is_gpu_build and rivals):
            continue
        title = _with_manager(examined, rivals[0])
        twin = next((other for other in rivals if not other.is_gpu_build), None)
        if twin and examined.is_overwritten:
            message = f"{_with_manager(twin, examined)}, a CPU build, has overwritten {title}."
            yield _sharing(exam, examined, twin, Cause.CPU_BUILD, "error", message)
        elif twin:
            message = f"{twin.package.title}, a CPU build, shares its files with {title}. Updating it breaks that."
            yield _sharing(exam, examined, twin, Cause.CPU_BUILD, "warning", message)
        elif examined.is_overwritten:
            message = f"{_with_manager(rivals[0], examined)} has overwritten {title}, so their files are mixed."
            yield _sharing(exam, rivals[0], examined, Cause.INCOMPATIBLE_PACKAGE, "warning", message)


def _with_manager(examined: Examined, other: Examined) -> str:
    manager = examined.package.manager
    return examined.package.title if manager == other.package.manager else f"{manager}'s {examined.package.title}"


def _sharing(exam: Exam, kept: Examined, twin: Examined, cause: Cause, severity: Severity, message: str) -> Finding:
    """Return a finding that is repaired by removing `twin` and installing `kept` again."""
    package = kept.package
    rows = gpu_package(package.name)
    is_known_pair = twin.package.name == package.name or bool(rows and twin.package.name in rows.replaces)
    if exam.changeable and is_known_pair:
        found = package_finding(exam, kept, cause, severity, message, RequestEntry(package.names[0], package.manager))
        return replace(found, culprits=(*found.culprits, *twin.package.names))
    commands = [_remove(exam, twin), _reinstall(exam, kept)]
    return PackageFinding(cause, severity, message, "Run `{}`, then `{}`.".format(*commands), package.names)


def _remove(exam: Exam, examined: Examined) -> str:
    if examined.copy:
        return exam.pip_command("uninstall", examined.package.name)
    return f"conda remove {exam.subject.option} --force {as_typed(examined.package.names)}"


def _reinstall(exam: Exam, examined: Examined) -> str:
    copy = examined.copy
    if copy is None:
        return f"conda install {exam.subject.option} --force-reinstall {as_typed(examined.package.names)}"
    requirement = copy.source.requirement if copy.source else f"{copy.name}=={copy.version}"
    return exam.pip_command("install", "--force-reinstall", "--no-deps", requirement)


def check_cpu_builds(exam: Exam) -> Results:
    """Report the CPU builds of packages that are known to have a GPU build."""
    if exam.for_cpu:
        return
    for examined in exam.whole_packages:
        shares_with_gpu_build = any(other.is_gpu_build for other in exam.packages if other.package in examined.rivals)
        wanted = gpu_build_of(examined, exam.machine)
        if wanted and examined.check.facts.cpu_build and not shares_with_gpu_build:
            yield f"{examined.package.title}, for the CPU"
            yield _cpu_build(exam, examined, wanted)


def _cpu_build(exam: Exam, examined: Examined, wanted: RequestEntry) -> Finding:
    package = examined.package
    message = f"This {package.title} is a CPU build: it has no GPU code."
    uses_gpu = bool(exam.gpu_frameworks) or any(each.is_gpu_build for each in exam.packages)
    # These extensions raise on a tensor that is on the card. Other packages may be meant to run on the CPU.
    raises = examined.check.facts.built_for and tested_package(package.name) and not package.name.endswith("-lite")
    if raises or (examined.is_wanted and not uses_gpu):
        return package_finding(exam, examined, Cause.CPU_BUILD, "error", message, wanted)
    if examined.is_wanted and exam.changeable and not _was_chosen(exam, examined):
        return package_finding(exam, examined, Cause.CPU_BUILD, "warning", message, wanted)
    command = f"gpu-install {exam.subject.option}" if exam.changeable else "gpu-create -n dl"
    fix = f"If it should use the GPU, run `conda {command} {as_typed(arguments_for(wanted))}`."
    return Finding(Cause.CPU_BUILD, "warning" if examined.is_wanted else "info", message, fix)


def _was_chosen(exam: Exam, examined: Examined) -> bool:
    """Tell whether the user took a CPU build knowingly: its name says so, or a plan that they accepted has it."""
    package = examined.package
    locked = {(each.name, each.version) for each in exam.lock.packages} if exam.lock else set()
    return (
        any(name.endswith(("-cpu", "-lite")) for name in package.names) or (package.names[0], package.version) in locked
    )
