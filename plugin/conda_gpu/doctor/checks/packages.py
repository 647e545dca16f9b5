"""Check that the packages that a framework needs are installed, in versions that work with it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ...catalogue.packages import BACKPORTS
from ...catalogue.ranges import ANY, contains, from_pep440, to_pep440
from ...errors import Cause
from ...model import Finding, Severity
from ...wheels import Target
from ..exam import Exam, Results
from ..installed_frameworks import InstalledFramework
from ..wording import join_names

#: The checklist shows the versions of these packages.
_SHOWN = ("numpy", "protobuf", "h5py", "keras")


class _Limit(NamedTuple):
    name: str
    versions: str
    #: What goes wrong with other versions, if that is known.
    reason: str = ""


def check_requirements(exam: Exam) -> Results:
    versions = {name: exam.inventory.version(name) for name in _SHOWN}
    yield ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    yield from _check_versions(exam)
    for installed in exam.frameworks:
        yield from _check_missing(exam, installed)


def in_range(versions: str, version: str) -> bool:
    """Tell whether a version is in a range, either with or without a label such as `+cu118`."""
    return contains(versions, version.partition("+")[0]) or contains(versions, version)


def _check_versions(exam: Exam) -> Results:
    """Report each package at most once, for the first limit that it breaks."""
    settled: set[str] = set()
    for installed in exam.frameworks:
        for limit in _limits(exam, installed):
            if limit.name in settled:
                continue
            finding = _check_limit(exam, installed, limit)
            if finding:
                settled.add(limit.name)
                yield finding
        # A companion such as Keras has to suit only the first framework that uses it.
        settled.update(companion.name for companion in installed.framework.companions)


def _check_limit(exam: Exam, installed: InstalledFramework, limit: _Limit) -> Finding | None:
    """Return a finding if the environment's copy, or a copy that is imported instead, is outside the limit."""
    version = exam.inventory.version(limit.name)
    if not version:
        return None
    is_essential = limit.name in installed.essential_packages
    needs = f"{installed.build} needs {limit.name} {limit.versions}"
    if not in_range(limit.versions, version):
        message = f"{needs}, but {version} is installed"
        message += f": {limit.reason}." if limit.reason else "."
        pip = ["install", limit.name + to_pep440(limit.versions)]
        severity: Severity = "error" if is_essential else "warning"
        return exam.fixable(Cause.INCOMPATIBLE_PACKAGE, severity, message, pip, culprit=limit.name)
    if is_essential and limit.name in exam.inventory.copies:
        imported = exam.inventory.copies[limit.name][0]
        if not imported.in_environment and not in_range(limit.versions, imported.version):
            message = f"{needs}, but Python imports {imported.version} from {imported.folder}."
            return Finding(Cause.SHADOWED_PACKAGE, "error", message, "Remove that copy, or take it off Python's path.")
    return None


def _check_missing(exam: Exam, installed: InstalledFramework) -> Results:
    missing = [limit.name for limit in _declared_limits(exam, installed) if not exam.inventory.version(limit.name)]
    if missing:
        message = f"{installed.build} requires {join_names(missing)}, which the environment does not have."
        severity: Severity = "error" if "numpy" in missing or "protobuf" in missing else "warning"
        yield exam.fixable(Cause.INCOMPATIBLE_PACKAGE, severity, message, ["install", *missing])


def _limits(exam: Exam, installed: InstalledFramework) -> Iterator[_Limit]:
    """Yield the catalogue's tested limits, and then the ones that the framework's wheels declare."""
    build = installed.build
    for cap in build.caps:
        yield _Limit(cap.requirement.name, from_pep440(cap.requirement.specifier), cap.why)
    if build.release.known:
        for name, versions in build.release.companions.items():
            if versions:
                yield _Limit(name, versions, "other versions do not work with it")
    for limit in _declared_limits(exam, installed):
        if limit.versions != ANY:
            yield limit


def _declared_limits(exam: Exam, installed: InstalledFramework) -> Iterator[_Limit]:
    """Yield what the framework's wheels require on this machine."""
    target = Target(exam.machine.platform, exam.subject.view.version, exam.machine.glibc)
    for copy in exam.inventory.main_copies(installed.framework.all_names):
        # The metadata of conda's builds lists wheels that they do not need.
        if copy.from_conda:
            continue
        for requirement in copy.requirements:
            name = canonicalize_name(requirement.name)
            if target.needs(requirement) and name not in BACKPORTS:
                yield _Limit(name, from_pep440(requirement.specifier))
