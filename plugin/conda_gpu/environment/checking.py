"""Decides what the self-test must prove, and has it run on each machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from ..catalogue import cuda
from ..catalogue.frameworks import Framework, applies, framework_of, frameworks
from ..errors import Cause
from ..model import Finding, Lock, Machine, Stack
from .layout import SCRIPTS, Layout
from .package_checks import PackageCheck, package_checks
from .running import Report, SelfTest
from .verdicts import Status, Verdict, judge

#: The time limit in seconds for each kind of GPU code. Compiling a framework's PTX can take over half an hour.
TIME_LIMITS = {"native": 900, "none": 900, "jit": 3600}

_ASK_FOR_MORE = "Try again with a longer --slurm-wait or --time, or with more memory: --srun-option=--mem=8G."


def check(layout: Layout, time_limit: float | None = None) -> Verdict:
    """Run the self-test on each machine that has a launcher, or here if none has, and judge the results.

    Each framework and each GPU package gets its own process. With neither, the test only loads the CUDA libraries.
    """
    lock = layout.lock
    packages = package_checks(layout)
    if cuda.runtime_of(lock)[0] is None:
        return _combine(_run(layout, packages, [], time_limit, use_gpu=False), [], use_gpu=False, all_tried=False)
    nodes = [machine for machine in lock.machines if machine.launcher]
    use_gpu = bool(nodes) or all(machine.local for machine in lock.machines)
    verdicts = _run(layout, packages, nodes, time_limit, use_gpu=use_gpu)
    untried = []
    if not (use_gpu and (lock.stacks or _ran_on_every_card(verdicts, nodes or lock.machines))):
        untried = list(lock.machines)
    elif nodes:
        untried = [machine for machine in lock.machines if not machine.launcher]
    skipped = [step for machine in untried for step in _gpu_steps(_work(lock, packages), machine, named=bool(nodes))]
    return _combine(verdicts, skipped, use_gpu=use_gpu, all_tried=not untried)


def _run(
    layout: Layout,
    packages: Sequence[PackageCheck],
    nodes: Sequence[Machine],
    time_limit: float | None,
    *,
    use_gpu: bool,
) -> list[Verdict]:
    """Return a verdict for each process on each of the `nodes`. With no nodes, the test runs here."""
    gpus = [gpu for machine in layout.lock.machines for gpu in machine.gpus]
    verdicts: list[Verdict] = []
    for stack, settings, is_essential in _processes(layout, packages, use_gpu):
        limit = time_limit or TIME_LIMITS[stack.kernels if stack else "none"]
        test = SelfTest(layout, SCRIPTS / "selftest.py", settings, limit)
        if nodes:
            reports = zip(nodes, test.run_on(nodes), strict=True)
            judged = [_judge_node(_work(layout.lock, packages), node, report, stack) for node, report in reports]
        else:
            judged = [judge(test.run_here(), stack, gpus if use_gpu else ())]
        verdicts += judged if is_essential else map(as_warning, judged)
    return verdicts


def as_warning(verdict: Verdict) -> Verdict:
    """Turn the failure of a minor dependency into a warning."""
    if verdict.status != "failed":
        return verdict
    fix = "Another package brought it in, and may work without it. Try that package before you rely on it."
    findings = tuple(replace(finding, severity="warning", fix=fix) for finding in verdict.findings)
    return replace(verdict, status="inconclusive", findings=findings)


def _processes(
    layout: Layout, packages: Sequence[PackageCheck], use_gpu: bool
) -> Iterator[tuple[Stack | None, dict[str, Any], bool]]:
    """Yield for each process the stack that it tests if any, its settings, and whether its failure fails the check."""
    for stack in layout.lock.stacks:
        yield stack, _settings(layout, stack, use_gpu), True
    if not (layout.lock.stacks or any(any(package.facts.needs) for package in packages)):
        yield None, _settings(layout, None, use_gpu), True
    for package in packages:
        yield None, _package_settings(layout, package, use_gpu), package.is_essential


def _ran_on_every_card(verdicts: Sequence[Verdict], machines: Sequence[Machine]) -> bool:
    """Tell whether some GPU package did real work on each card. Such a step's title ends with the card and its node."""
    work = [step for verdict in verdicts for step in verdict.proven if step.startswith("running ")]
    cards = {step.partition(" on ")[2] for step in work}
    return bool(cards) and len(cards) >= sum(len(machine.gpus) for machine in machines)


def _combine(verdicts: Sequence[Verdict], skipped: Sequence[str], *, use_gpu: bool, all_tried: bool) -> Verdict:
    """Merge the verdicts of all runs. `skipped` are the steps that no run tried."""
    findings = [finding for each in verdicts for finding in each.findings]
    proven = [step for each in verdicts for step in each.proven]
    unproven = [step for each in verdicts for step in each.unproven]
    return Verdict(
        _status({each.status for each in verdicts}, use_gpu=use_gpu, all_tried=all_tried),
        findings=tuple(dict.fromkeys(findings)),
        proven=tuple(dict.fromkeys(proven)),
        unproven=tuple(dict.fromkeys([*unproven, *skipped])),
    )


def _status(statuses: set[Status], *, use_gpu: bool, all_tried: bool) -> Status:
    if "failed" in statuses:
        return "failed"
    if "inconclusive" in statuses:
        return "inconclusive"
    if not use_gpu:
        return "no-gpu-here"
    return "passed" if all_tried else "inconclusive"


def _work(lock: Lock, packages: Sequence[PackageCheck]) -> str:
    """Name the work that would prove a card."""
    names = [package.name for package in packages if package.is_essential and not package.facts.cpu_build]
    return f"running {', '.join(names)}" if names and not lock.stacks else "training"


def _gpu_steps(work: str, machine: Machine, *, named: bool) -> list[str]:
    """Return the titles of the work that would prove a machine's cards."""
    where = f" of {machine.label}" if named and machine.label else ""
    return [f"{work} on the {gpu.name}{where}" for gpu in machine.gpus]


def _judge_node(work: str, machine: Machine, report: Report, stack: Stack | None) -> Verdict:
    """Judge a run on a compute node. A run that Slurm did not start or cut short is inconclusive, and no failure."""
    verdict = judge(report, stack, machine.gpus) if report.events or not report.obstacle else Verdict("inconclusive")
    if not report.obstacle:
        return verdict
    message = f"The self-test for node {report.node or machine.label} could not run to its end: {report.obstacle}."
    findings = (*verdict.findings, Finding(Cause.NO_GPU, "warning", message, _ASK_FOR_MORE))
    status: Status = "failed" if verdict.status == "failed" else "inconclusive"
    return Verdict(status, findings, verdict.proven, (*verdict.unproven, *_gpu_steps(work, machine, named=True)))


def settings_for(framework: Framework, version: str, *, on_gpu: bool, named: bool) -> dict[str, Any]:
    """Return the self-test's settings for a framework. With `named`, the title of each step names the framework."""
    label = f" with {framework.title}" if named else ""
    return {
        "module": framework.module,
        "titles": {"gpu": framework.self_test.gpu + label, "cpu": framework.self_test.cpu + label},
        "links_driver": on_gpu and applies(framework.links_driver, version),
    }


def _settings(layout: Layout, stack: Stack | None, use_gpu: bool) -> dict[str, Any]:
    gpus = [gpu for machine in layout.lock.machines for gpu in machine.gpus]
    toolkit = cuda.runtime_of(layout.lock)[0]
    settings: dict[str, Any] = {"module": None, "use_gpu": use_gpu, "cards": len(gpus)}
    needs_every_library = False
    if stack:
        framework = frameworks()[stack.name]
        # A package that brings its own runtime has only the libraries that it needs, and cannot load without those.
        names = {package.name for package in layout.lock.packages}
        brings_runtime = framework.wheel_brings_runtime and (stack.manager == "pip" or "cudnn" not in names)
        needs_every_library = not brings_runtime
        compiles = stack.kernels != "none" and applies(framework.needs_ptxas, stack.version)
        settings |= settings_for(framework, stack.version, on_gpu=bool(toolkit), named=len(layout.lock.stacks) > 1)
        settings["ptxas_for"] = sorted({str(gpu.capability) for gpu in gpus}) if compiles else []
        settings["libdevice"] = stack.kernels != "none" and applies(framework.needs_libdevice, stack.version)
    return settings | {"libraries": _libraries_to_load(layout, include_missing=needs_every_library)}


def _package_settings(layout: Layout, package: PackageCheck, use_gpu: bool) -> dict[str, Any]:
    """Return the settings for a GPU package's process, which imports the package's framework first."""
    lock, facts = layout.lock, package.facts
    settings = _settings(layout, None, use_gpu)
    if package.files or not any(facts.needs):  # Only the import of a wheel that needs CUDA preloads it.
        settings["libraries"] = []
    on_gpu = bool(cuda.runtime_of(lock)[0])
    framework = frameworks().get(facts.built_for.framework) if facts.built_for else None
    stack = next((each for each in lock.stacks if frameworks()[each.name] is framework), None)
    if framework and stack:
        settings |= settings_for(framework, stack.version, on_gpu=on_gpu, named=False)
    elif framework and any(framework_of(package.name) is framework for package in lock.packages):
        settings["module"] = framework.module
    return settings | {"wheel": package.settings(layout.site_packages, on_gpu=on_gpu)}


def _libraries_to_load(layout: Layout, *, include_missing: bool) -> list[dict[str, Any]]:
    """Describe the libraries that the self-test must load. A missing one has an empty path, and fails its step."""
    libraries = []
    for library, path in layout.runtime_libraries().items():
        # Even an optional part of cuDNN must be loaded from the environment, because versions cannot be mixed.
        wanted = not library.optional or library.name.startswith("cudnn")
        if wanted and (path or include_missing):
            libraries.append(asdict(library) | {"path": str(path or "")})
    return libraries
