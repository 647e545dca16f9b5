"""Check that compiled packages can load beside the installed framework and NumPy."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from ... import fit
from ...catalogue.gpu_packages import gpu_package
from ...catalogue.packages import NUMPY_1
from ...catalogue.ranges import contains, from_pep440
from ...errors import Cause, Refusal
from ...facts.linkage import Files, libraries_among, missing_symbols
from ...model import Finding, Severity
from ..exam import Exam, Results
from ..installed_frameworks import InstalledFramework
from ..installed_packages import Examined
from ..package_advice import package_finding
from .packages import in_range


def check_symbols(exam: Exam) -> Results:
    for installed in exam.frameworks:
        own = _files_of(exam, installed)
        if not own:
            continue
        extensions = [each for each in exam.whole_packages if _links_to(each, installed)]
        for examined in extensions:
            package = examined.package
            if examined.has_row and fit.framework_conflict(examined.check.facts, [installed.build]):
                continue  # Its row says so already, and names the releases.
            others = [_present(other.package.files) for other in extensions if other is not examined]
            try:
                missing = missing_symbols(_present(package.files), installed.framework, [own, *others])
            except Refusal:  # A binary of the framework is damaged, which its self-test reports.
                return
            if missing:
                message = (
                    f"{package.title} was built for another {installed.framework.title}. "
                    f"{installed.build} lacks {len(missing)} of the functions that it calls, such as {missing[0][:80]}."
                )
                yield package_finding(exam, examined, Cause.INCOMPATIBLE_PACKAGE, examined.severity, message)


def _links_to(examined: Examined, installed: InstalledFramework) -> bool:
    built_for = examined.check.facts.built_for
    # Beside a CPU build of the framework, a GPU extension fails because of that build.
    if examined.is_gpu_build and not installed.is_gpu_build:
        return False
    return built_for is not None and built_for.links and built_for.framework == installed.framework.name


def _files_of(exam: Exam, installed: InstalledFramework) -> Files:
    """Return the files of a framework, from both package managers."""
    names = installed.framework.all_names
    files: dict[str, Path] = {}
    for name, record in exam.inventory.installed.records.items():
        if name in names or name.removeprefix("lib").removesuffix("-base").removesuffix("_cc") in names:
            files |= {path: exam.subject.prefix / path for path in record.files}
    for copy in exam.inventory.main_copies(names):
        if not copy.from_conda:
            files |= copy.contents
    return _present(files)


def _present(files: Files) -> Files:
    return {name: path for name, path in libraries_among(files).items() if path.is_file()}


def check_caps(exam: Exam) -> Results:
    """Check the limits on other packages that a wheel's row knows, and that the wheel does not declare."""
    for examined in exam.whole_packages:
        package = examined.package
        rows = gpu_package(package.name) if examined.has_row else None
        row = rows.release(package.version, exam.machine.platform) if rows else None
        for cap in map(Requirement, row.caps if row else ()):
            version = exam.inventory.version(cap.name)
            if cap.name == "numpy" and examined.needs_numpy_1 and not contains(NUMPY_1, version or "1"):
                continue  # Its binaries show the same.
            if version and not in_range(from_pep440(cap.specifier), version):
                message = f"{package.title} needs {cap}, but {version} is installed."
                yield _with_other(exam, examined, examined.severity, message, cap)


def check_numpy(exam: Exam) -> Results:
    numpy = exam.inventory.version("numpy")
    if numpy is None or contains(NUMPY_1, numpy):
        return
    for examined in exam.packages:
        if examined.needs_numpy_1:
            message = f"{examined.package.title} was built for NumPy 1, and does not import beside NumPy {numpy}."
            severity: Severity = examined.severity if examined.facts else "warning"
            yield _with_other(exam, examined, severity, message, Requirement(f"numpy{NUMPY_1}"))


def _with_other(exam: Exam, examined: Examined, severity: Severity, message: str, limit: Requirement) -> Finding:
    """Return a finding that is repaired by changing a package, or another one on which it sets a limit."""
    found = package_finding(exam, examined, Cause.INCOMPATIBLE_PACKAGE, severity, message)
    if exam.changeable:
        return replace(found, culprits=(*found.culprits, limit.name))
    return replace(found, fix=f"Update that package, or run `{exam.pip_command('install', str(limit))}`.")
