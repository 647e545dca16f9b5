"""Check for packages that are installed more than once."""

from __future__ import annotations

from pathlib import Path

from ...catalogue import packages
from ...catalogue.ranges import order
from ...errors import Cause
from ...model import Finding, Severity
from ..exam import Exam, Results
from ..visible_packages import PackageCopy
from ..wording import join_names


def check_duplicates(exam: Exam) -> Results:
    """Report second copies. One is an error or a warning only if a framework depends on the package."""
    inventory = exam.inventory
    framework_names = {name for installed in exam.frameworks for name in installed.framework.all_names}
    essential = {name for installed in exam.frameworks for name in installed.essential_packages} | set(packages.SHARED)
    conda_versions = _conda_python_packages(exam)
    for name in inventory.copies:
        own = inventory.main_copy(name)
        if not own or not own.in_environment:
            continue
        # The check of frameworks reports a framework that is shadowed.
        if name in essential and name not in framework_names:
            yield from _check_shadowed(exam, own)
        versions = [copy.version for copy in inventory.versions_in_environment(name)]
        if len(versions) > 1 and name in essential:
            message = f"{name} {join_names(versions)} were installed on top of one another, so their files are mixed."
            yield exam.fixable(Cause.INCOMPATIBLE_PACKAGE, "error", message, ["install", "--force-reinstall", name])
        elif name in conda_versions and not own.from_conda:
            yield _installed_by_both(exam, own, conda_versions[name], is_essential=name in essential)


def shadowed_finding(exam: Exam, severity: Severity, message: str, path: Path) -> Finding:
    """Return the finding for a copy at `path` that Python imports instead of the environment's own."""
    user_site = exam.subject.view.user_site
    if not user_site or not path.resolve().is_relative_to(user_site.resolve()):
        return Finding(Cause.SHADOWED_PACKAGE, severity, message, "Take that folder out of PYTHONPATH.")
    message += " That copy is from `pip install --user`."
    if exam.changeable and str(user_site) not in exam.subject.variables.get("PYTHONPATH", ""):
        return exam.fixable(Cause.SHADOWED_PACKAGE, severity, message)
    return Finding(Cause.SHADOWED_PACKAGE, severity, message, "Set PYTHONNOUSERSITE=1, or remove that copy.")


def _conda_python_packages(exam: Exam) -> dict[str, str]:
    """Map the wheel name of each Python package that conda installed to its version.

    Packages without Python metadata are left out. Otherwise the C library zstd would hide its binding python-zstd,
    since both map to the wheel name zstd.
    """
    versions = {}
    for conda_name, record in exam.inventory.installed.records.items():
        if any(".dist-info" in file or ".egg-info" in file for file in record.files):
            versions[packages.wheel_name(conda_name)] = record.version
    return versions


def _check_shadowed(exam: Exam, own: PackageCopy) -> Results:
    imported = exam.inventory.copies[own.name][0]
    if not imported.in_environment and imported.version != own.version:
        message = (
            f"Python imports {own.name} {imported.version} from {imported.folder} "
            f"instead of the environment's {own.version}."
        )
        yield shadowed_finding(exam, "warning", message, imported.metadata_path)


def _installed_by_both(exam: Exam, wheel: PackageCopy, conda_version: str, *, is_essential: bool) -> Finding:
    message = f"Both conda ({conda_version}) and pip ({wheel.version}) have installed {wheel.name}."
    if order(conda_version) == order(wheel.version.partition("+")[0]):
        return exam.fixable(Cause.INCOMPATIBLE_PACKAGE, "info", f"{message} That does no harm.")
    message += " The next time that conda changes it, their files may get mixed."
    return exam.fixable(Cause.INCOMPATIBLE_PACKAGE, "warning" if is_essential else "info", message)
