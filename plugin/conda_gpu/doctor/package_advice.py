"""Say what to do about a fault in a GPU package. That depends on who installed it, and into what."""

from __future__ import annotations

from ..catalogue.gpu_packages import gpu_package, variant_names
from ..catalogue.tested_packages import tested_package
from ..errors import Cause, as_typed
from ..model import Machine, RequestEntry, Severity
from .exam import Exam, FixableFinding, PackageFinding
from .installed_packages import Examined


def package_finding(
    exam: Exam, examined: Examined, cause: Cause, severity: Severity, message: str, wanted: RequestEntry | None = None
) -> PackageFinding:
    """Return a finding that installing the package again repairs. `wanted` is the build to put in its place."""
    package = examined.package
    culprits = tuple(dict.fromkeys([package.name, *package.names]))
    source = examined.copy.source if examined.copy else None
    if source:
        wanted = RequestEntry(source.requirement, "pip")
    if not exam.changeable:
        frameworks = [installed.framework.name for installed in exam.frameworks]
        words = ["conda", "gpu-create", "-n", "dl", *frameworks, *arguments_for(wanted or _own_entry(examined))]
        return PackageFinding(
            cause, severity, message, f"Make an environment that fits: `{as_typed(words)}`.", culprits
        )
    if source and wanted:
        # --fix never replaces the user's own build.
        command = f"conda gpu-install {exam.subject.option} {as_typed(arguments_for(wanted))}"
        return PackageFinding(cause, severity, message, f"Install it again: `{command}`.", culprits)
    return FixableFinding(cause, severity, message, exam.fix_advice, culprits, wanted)


def gpu_build_of(examined: Examined, machine: Machine) -> RequestEntry | None:
    """Return what to ask for in order to get the GPU build of a package. Return None if it is not known to have one."""
    package = examined.package
    row = tested_package(package.name)
    if row is None:
        # conda-forge says `cpu` in a build string only where there is a CUDA build too.
        return _own_entry(examined) if any("cpu" in (part.build or "") for part in package.parts) else None
    if row.gpu_wheel is None:
        return None
    lacks_wheel = machine.windows and not row.source and not _has_rows_for(row.gpu_wheel, machine.platform)
    if row.conda and (row.conda_only or lacks_wheel or package.manager == "conda"):
        return RequestEntry(row.conda, "conda")
    return None if lacks_wheel else RequestEntry(row.gpu_wheel, "pip")


def _has_rows_for(name: str, platform: str) -> bool:
    """Tell whether a wheel, or one of the wheels that its bare name stands for, has a GPU release for a platform."""
    known = filter(None, map(gpu_package, [name, *variant_names(name)]))
    return any(platform in row.platforms and not row.cpu_only for each in known for row in each.releases)


def _own_entry(examined: Examined) -> RequestEntry:
    package = examined.package
    return RequestEntry(package.names[0], package.manager)


def arguments_for(entry: RequestEntry) -> list[str]:
    return ["--pip", entry.text] if entry.manager == "pip" else [entry.text]
