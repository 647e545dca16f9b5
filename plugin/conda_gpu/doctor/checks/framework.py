"""Check that Python imports the installed framework, and that the framework is a GPU build."""

from __future__ import annotations

from pathlib import Path

from ... import fit
from ...catalogue import cuda
from ...catalogue.frameworks import frameworks
from ...catalogue.gpu_packages import gpu_package
from ...errors import Cause, as_typed
from ...explain.conflicts import sentence
from ...facts.locks import gpu_wheels
from ...model import Finding, Severity
from ..exam import Exam, Results
from ..installed_frameworks import InstalledFramework
from ..wording import join_names
from .copies import shadowed_finding


def describe_python(exam: Exam) -> Results:
    subject = exam.subject
    fact = f"{subject.view.version} at {subject.python}"
    if exam.lock:
        fact += ", made by conda-gpu"
    elif subject.is_conda:
        fact += ", made by conda"
    yield fact


def check_frameworks(exam: Exam) -> Results:
    if not exam.frameworks:
        yield from _no_framework(exam)
    for installed in exam.frameworks:
        yield from _check_import(exam, installed)
        yield from _check_cpu_build(exam, installed)
        yield from _check_overwritten(exam, installed)


def _check_import(exam: Exam, installed: InstalledFramework) -> Results:
    """Check that importing the framework's module runs the installed copy."""
    build = installed.build
    module = installed.framework.module
    site_packages = installed.layout.site_packages
    origin = exam.subject.view.origins.get(module)
    source = "conda's build" if build.manager == "conda" else "a wheel"
    fact = f"{build}, {source} for the {'GPU' if installed.is_gpu_build else 'CPU'}"
    if not origin:
        yield fact
        message = f"{build} is recorded as installed, but its files are gone."
        yield exam.fixable(Cause.NO_FRAMEWORK, "error", message, _reinstall_arguments(installed))
    else:
        yield f"{fact}, from {origin.parent}"
        # An editable install leaves only its metadata in site-packages, so it is rightly imported from elsewhere.
        is_editable = not (site_packages / module).is_dir()
        if not is_editable and not origin.resolve().is_relative_to(site_packages.resolve()):
            message = f"Python imports {module} from {origin} instead of the installed {build}."
            yield shadowed_finding(exam, "error", message, origin)
    if Path(f"{module}.py").is_file() or Path(module, "__init__.py").is_file():
        message = f"The current folder has its own {module}. A script there imports that instead of {build}."
        yield Finding(Cause.SHADOWED_PACKAGE, "warning", message, f"Rename {module} in {Path.cwd()}.")


def _check_cpu_build(exam: Exam, installed: InstalledFramework) -> Results:
    """Report a CPU build, whether it is alone or shares its files with a GPU build."""
    build = installed.build
    twin = _cpu_twin(exam, installed)
    if installed.is_gpu_build:
        if twin:
            message = f"{twin}, a CPU build, shares its files with {build}. Updating or removing it breaks {build}."
            yield exam.fixable(Cause.CPU_BUILD, "warning", message)
    elif exam.for_cpu:
        yield Finding(Cause.CPU_BUILD, "info", f"{build} is a CPU build, as --cpu asked.", "Nothing needs doing.")
    else:
        yield _unwanted_cpu_build(exam, installed, twin)


def _cpu_twin(exam: Exam, installed: InstalledFramework) -> str | None:
    """Return the name of a CPU-only wheel, such as tensorflow-cpu, that is installed beside the GPU package."""
    build = installed.build
    cpu_name = build.framework.cpu_build(build.release, build.version, "pip").distribution
    wheels = [copy.name for copy in exam.inventory.main_copies(build.framework.all_names) if not copy.from_conda]
    if cpu_name in wheels and build.code and cpu_name != build.distribution:
        return cpu_name
    return None


def _unwanted_cpu_build(exam: Exam, installed: InstalledFramework, twin: str | None) -> Finding:
    build = installed.build
    framework = installed.framework
    severity: Severity = "error"
    if exam.lock and exam.gpu_frameworks and framework.name not in {each.name for each in exam.lock.stacks}:
        # It was installed only as another package's dependency, and the plan said so.
        severity = "warning"
    official = framework.wheels(build.release, build.version, exam.machine.platform)
    if not any(wheel.code for wheel in official):
        conflict = fit.conflict_on_any_runtime(official[0].facts, [exam.machine])
        if conflict:
            message = " ".join([sentence(conflict), *framework.hints(exam.machine, conflict.cause)])
            return exam.fixable(conflict.cause, severity, message)
    if twin:
        message = f"{twin}, a CPU build, has overwritten {build}."
        return exam.fixable(Cause.CPU_BUILD, severity, message, _reinstall_arguments(installed))
    return exam.fixable(Cause.CPU_BUILD, severity, f"This {build} is a CPU build: it has no GPU code.")


def _check_overwritten(exam: Exam, installed: InstalledFramework) -> Results:
    """Report wheels that installed the same module.

    pip treats tensorflow and tensorflow-gpu as unrelated packages, and likewise CuPy's wheels for two CUDA versions.
    """
    framework = installed.framework
    copies = [copy for copy in exam.inventory.main_copies(framework.all_names) if copy.in_environment]
    if len(copies) < 2:
        return
    init_file = installed.layout.site_packages / framework.module / "__init__.py"
    owners = [copy for copy in copies if not copy.from_conda and init_file in copy.files]
    if len({copy.name if framework.gpu_only else copy.version for copy in owners}) > 1:
        names = join_names([f"{copy.name} {copy.version}" for copy in owners])
        yield exam.fixable(Cause.INCOMPATIBLE_PACKAGE, "error", f"{names} have overwritten each other's files.")


def _no_framework(exam: Exam) -> Results:
    yield "none"
    origin = next(iter(exam.subject.view.origins.values()), None)
    if origin:
        message = f"conda-gpu does not know the package or release in {origin.parent}, so it is not examined."
        yield Finding(Cause.UNSUPPORTED_FRAMEWORK, "warning", message, "`conda gpu-info` shows the known releases.")
        return
    of_packages = [each.facts for each in exam.packages if each.facts and each.is_essential]
    lacking = [facts.built_for.framework for facts in of_packages if facts.built_for]
    if of_packages and not lacking:
        return
    command = f"gpu-install {exam.subject.option}" if exam.changeable else "gpu-create -n dl"
    example = as_typed([next(iter(lacking or frameworks()))])
    yield Finding(
        Cause.NO_FRAMEWORK,
        "info" if len(lacking) < len(of_packages) or _needs_no_framework(exam) else "error",
        f"{exam.subject.python} has none of {join_names([each.title for each in frameworks().values()])}.",
        f"Name another environment with -n, or run `conda {command} {example}`.",
    )


def _needs_no_framework(exam: Exam) -> bool:
    """Tell whether the environment is for CUDA alone, or for GPU packages that run on no framework."""
    names = {*exam.inventory.copies, *exam.inventory.installed.records}
    if any(known and not known.framework for known in map(gpu_package, names)):
        return True
    if exam.lock is None or exam.lock.stacks:
        return False
    return not names.isdisjoint([*cuda.CUDA_PACKAGES, *(package.name for package in gpu_wheels(exam.lock))])


def _reinstall_arguments(installed: InstalledFramework) -> list[str]:
    return ["install", "--force-reinstall", "--no-deps", f"{installed.build.distribution}=={installed.build.version}"]
