"""Which Python runs, which copy of each package it imports, and whether the framework is a GPU build."""

from __future__ import annotations

from pathlib import Path

from ... import fit
from ...catalogue import cuda, packages
from ...catalogue.frameworks import frameworks
from ...catalogue.ranges import order
from ...errors import Cause, as_typed
from ...explain.conflicts import sentence
from ...model import Finding, Severity
from ..exam import Exam, Results, some
from ..stacks import Stack


def python(exam: Exam) -> Results:
    subject = exam.subject
    maker = ", made by conda-gpu" if exam.lock else ", made by conda" if subject.conda else ""
    yield f"{subject.view.version} at {subject.python}{maker}"


def framework(exam: Exam) -> Results:
    for stack in exam.stacks:
        module = stack.framework.module
        origin = exam.subject.view.origins.get(module)
        source = "conda's build" if stack.build.manager == "conda" else "a wheel"
        yield f"{stack.build}, {source} for the {'GPU' if stack.on_gpu else 'CPU'}, from {origin and origin.parent}"
        if not origin:
            message = f"{stack.build} is recorded as installed, and its files are gone."
            yield exam.mendable(Cause.NO_FRAMEWORK, "error", message, _reinstall(stack))
        elif not origin.resolve().is_relative_to(stack.layout.site_packages.resolve()) and _has_own(stack):
            yield _shadowed(exam, "error", f"Python imports {module} from {origin}, and not {stack.build}", origin)
        if Path(f"{module}.py").is_file() or Path(module, "__init__.py").is_file():
            message = f"A script in the current folder imports the {module} that lies there, and not {stack.build}."
            yield Finding(Cause.SHADOWED_PACKAGE, "warning", message, f"Rename {module} in {Path.cwd()}.")
        yield from _for_the_cpu(exam, stack)
        yield from _overlaid(exam, stack)
    if not exam.stacks:
        yield from _no_framework(exam)


def doubles(exam: Exam) -> Results:
    """Packages that are there twice. Only those that a framework rests on can be an error."""
    inventory = exam.inventory
    vital = {*packages.SHARED, *(n for s in exam.stacks for n in s.framework.all_names)}
    vital |= {companion.name for stack in exam.stacks for companion in stack.framework.companions}
    records = {packages.wheel_name(name): record for name, record in inventory.installed.records.items()}
    for name, copies in inventory.copies.items():
        own, versions = inventory.own(name), [copy.version for copy in inventory.side_by_side(name)]
        if not (own and own.inside):
            continue
        if not (first := copies[0]).inside and first.version != own.version and name in vital - _frameworks(exam):
            message = f"Python imports {name} {first.version} from {first.info.parent}, and not the environment's"
            yield _shadowed(exam, "warning", f"{message} {own.version}", first.info)
        if len(versions) > 1 and name in vital:
            message = f"{name} {some(versions)} were installed on top of one another, and their files are mixed."
            yield exam.mendable(Cause.INCOMPATIBLE_PACKAGE, "error", message, ["install", "--force-reinstall", name])
        elif (record := records.get(name)) and not own.from_conda and any("-info" in file for file in record.files):
            same = order(record.version) == order(own.version.partition("+")[0])
            message = f"Both conda ({record.version}) and pip ({own.version}) own {name}"
            message += ", which does no harm." if same else ". conda's next change to it may mix the two."
            yield exam.mendable(Cause.INCOMPATIBLE_PACKAGE, "info" if same or name not in vital else "warning", message)


def _frameworks(exam: Exam) -> set[str]:
    return {name for stack in exam.stacks for name in stack.framework.all_names}


def _has_own(stack: Stack) -> bool:
    """An editable install leaves only its record among the packages."""
    return Path(stack.layout.site_packages, stack.framework.module).is_dir()


def _reinstall(stack: Stack) -> list[str]:
    return ["install", "--force-reinstall", "--no-deps", f"{stack.build.distribution}=={stack.build.version}"]


def _shadowed(exam: Exam, severity: Severity, message: str, path: Path) -> Finding:
    user = exam.subject.view.user_site
    if user and path.resolve().is_relative_to(user.resolve()):
        message += ". That copy is from `pip install --user`."
        if exam.changeable and str(user) not in exam.subject.variables.get("PYTHONPATH", ""):
            return exam.mendable(Cause.SHADOWED_PACKAGE, severity, message)
        return Finding(Cause.SHADOWED_PACKAGE, severity, message, "Set PYTHONNOUSERSITE=1, or remove that copy.")
    return Finding(Cause.SHADOWED_PACKAGE, severity, f"{message}.", "Take that folder out of PYTHONPATH.")


def _for_the_cpu(exam: Exam, stack: Stack) -> Results:
    build, framework = stack.build, stack.framework
    cpu_name = framework.cpu_build(build.release, build.version, "pip").distribution
    wheels = [c.name for c in map(exam.inventory.own, framework.all_names) if c and not c.from_conda]
    rival = cpu_name if cpu_name in wheels and build.code and cpu_name != build.distribution else None
    if stack.on_gpu:
        if rival:
            message = f"{rival}, a CPU build, shares its files with {build}. Updating or removing it breaks the other."
            yield exam.mendable(Cause.CPU_BUILD, "warning", message)
        return
    if exam.for_cpu:
        yield Finding(Cause.CPU_BUILD, "info", f"{build} is a CPU build, as --cpu asked.", "Nothing needs doing.")
        return
    # It came in as some package's dependency, and the plan said so.
    incidental = exam.lock and exam.gpu_stacks and framework.name not in {each.name for each in exam.lock.stacks}
    severity: Severity = "warning" if incidental else "error"
    official = framework.wheels(build.release, build.version, exam.machine.platform)
    if not any(each.code for each in official) and (
        stop := fit.conflict_on_any_runtime(official[0].facts, [exam.machine])
    ):
        message = " ".join([sentence(stop), *framework.hints(exam.machine, stop.cause)])
        yield exam.mendable(stop.cause, severity, message)
    elif rival:
        yield exam.mendable(
            Cause.CPU_BUILD, severity, f"{rival}, a CPU build, has overwritten {build}.", _reinstall(stack)
        )
    else:
        yield exam.mendable(Cause.CPU_BUILD, severity, f"This {build} is a CPU build: it holds no GPU code.")


def _overlaid(exam: Exam, stack: Stack) -> Results:
    """pip takes tensorflow and tensorflow-gpu, or CuPy for two CUDAs, for different packages, and installs both."""
    framework = stack.framework
    copies = [copy for copy in map(exam.inventory.own, framework.all_names) if copy and copy.inside]
    main = stack.layout.site_packages / framework.module / "__init__.py"
    owners = [copy for copy in copies if len(copies) > 1 and not copy.from_conda and main in copy.files]
    if len({copy.name if framework.gpu_only else copy.version for copy in owners}) > 1:
        message = f"{some([f'{copy.name} {copy.version}' for copy in owners])} have overwritten each other's files."
        yield exam.mendable(Cause.INCOMPATIBLE_PACKAGE, "error", message)


def _no_framework(exam: Exam) -> Results:
    yield "none"
    names = [*exam.inventory.copies, *exam.inventory.installed.records]
    if origin := next(iter(exam.subject.view.origins.values()), None):
        message = f"{origin.parent} is of no package and release that conda-gpu knows, so it is not examined."
        yield Finding(Cause.UNSUPPORTED_FRAMEWORK, "warning", message, "`conda gpu-info` shows the known releases.")
        return
    command = f"gpu-install {exam.subject.option}" if exam.changeable else "gpu-create -n dl"
    yield Finding(
        Cause.NO_FRAMEWORK,
        "info" if set(names) & set(cuda.CUDA_PACKAGES) and exam.lock and not exam.lock.stacks else "error",
        f"{exam.subject.python} has none of {some([each.title for each in frameworks().values()])}.",
        f"Name another environment with -n, or run `conda {command} {as_typed([next(iter(frameworks()))])}`.",
    )
