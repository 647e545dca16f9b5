"""Decides what the self-test must prove, and has it run on each machine."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..catalogue import cuda
from ..catalogue.frameworks import Framework, applies, frameworks
from ..errors import Cause
from ..model import Finding, Machine, Stack
from .layout import SCRIPTS, Layout
from .running import Report, SelfTest
from .verdicts import Status, Verdict, judge

#: Seconds, by the plan's kernels. Compiling a whole framework's PTX can take more than half an hour.
TIME_LIMITS = {"native": 900, "none": 900, "jit": 3600}

_ASK_FOR_MORE = "Try again with a longer --slurm-wait or --time, or with more memory: --srun-option=--mem=8G."


def check(layout: Layout, time_limit: float | None = None) -> Verdict:
    """Each framework gets a process of its own. With none, the libraries are still loaded.

    It runs on each machine that has a launcher, and here if none has.
    """
    lock = layout.lock
    has_cuda = cuda.runtime_of(lock)[0] is not None
    nodes = [machine for machine in lock.machines if machine.launcher and has_cuda]
    use_gpu = bool(nodes) or (has_cuda and all(machine.local for machine in lock.machines))
    gpus = [gpu for machine in lock.machines for gpu in machine.gpus]
    verdicts: list[Verdict] = []
    for stack in lock.stacks or [None]:
        limit = time_limit or TIME_LIMITS[stack.kernels if stack else "none"]
        test = SelfTest(layout, SCRIPTS / "selftest.py", _settings(layout, stack, use_gpu), limit)
        if nodes:
            verdicts += [_judge_node(*each, stack) for each in zip(nodes, test.run_on(nodes), strict=True)]
        else:
            verdicts.append(judge(test.run_here(), stack, gpus if use_gpu else ()))
    findings = tuple(dict.fromkeys(finding for each in verdicts for finding in each.findings))
    proven = tuple(dict.fromkeys(step for each in verdicts for step in each.proven))
    unproven = [step for each in verdicts for step in each.unproven]
    untried = [each for each in lock.machines if not (use_gpu and lock.stacks) or (nodes and not each.launcher)]
    if has_cuda:
        unproven += [step for machine in untried for step in _training(machine, named=bool(nodes))]
    status = _status({each.status for each in verdicts}, use_gpu=use_gpu, all_tried=not untried)
    return Verdict(status, findings, proven, tuple(dict.fromkeys(unproven)))


def _status(of_runs: set[Status], *, use_gpu: bool, all_tried: bool) -> Status:
    if "failed" in of_runs:
        return "failed"
    if "inconclusive" in of_runs:
        return "inconclusive"
    if not use_gpu:
        return "no-gpu-here"
    return "passed" if all_tried else "inconclusive"


def _training(machine: Machine, *, named: bool) -> list[str]:
    where = f" of {machine.label}" if named and machine.label else ""
    return [f"training on the {gpu.name}{where}" for gpu in machine.gpus]


def _judge_node(machine: Machine, report: Report, stack: Stack | None) -> Verdict:
    """What Slurm kept from running says nothing against the environment."""
    verdict = judge(report, stack, machine.gpus) if report.events or not report.obstacle else Verdict("inconclusive")
    if not report.obstacle:
        return verdict
    message = f"The self-test for node {report.node or machine.label} could not run to its end: {report.obstacle}."
    findings = (*verdict.findings, Finding(Cause.NO_GPU, "warning", message, _ASK_FOR_MORE))
    status: Status = "failed" if verdict.status == "failed" else "inconclusive"
    return Verdict(status, findings, verdict.proven, (*verdict.unproven, *_training(machine, named=True)))


def settings_for(framework: Framework, version: str, *, on_gpu: bool, named: bool) -> dict[str, Any]:
    """What the self-test is told of a framework. With `named`, each step says which it is of."""
    label = f" with {framework.title}" * named
    return {
        "module": framework.module,
        "titles": {"gpu": framework.self_test.gpu + label, "cpu": framework.self_test.cpu + label},
        "links_driver": on_gpu and applies(framework.links_driver, version),
    }


def _settings(layout: Layout, stack: Stack | None, use_gpu: bool) -> dict[str, Any]:
    gpus = [gpu for machine in layout.lock.machines for gpu in machine.gpus]
    toolkit = cuda.runtime_of(layout.lock)[0]
    settings: dict[str, Any] = {"module": None, "use_gpu": use_gpu, "cards": len(gpus)}
    whole = False
    if stack:
        framework = frameworks()[stack.name]
        # A package that brings its own runtime has only the libraries that it needs, and cannot load without those.
        names = {package.name for package in layout.lock.packages}
        brings = framework.wheel_brings_runtime and (stack.manager == "pip" or "cudnn" not in names)
        whole = not brings
        compiles = stack.kernels != "none" and applies(framework.needs_ptxas, stack.version)
        settings |= settings_for(framework, stack.version, on_gpu=bool(toolkit), named=len(layout.lock.stacks) > 1)
        settings["ptxas_for"] = sorted({str(gpu.capability) for gpu in gpus}) if compiles else []
        settings["libdevice"] = stack.kernels != "none" and applies(framework.needs_libdevice, stack.version)
    libraries = []
    for library, path in layout.runtime_libraries().items():
        # The copy of every part of cuDNN must be the environment's, even of one that it can do without.
        wanted = not library.optional or library.name.startswith("cudnn")
        if wanted and (path or whole):
            libraries.append(asdict(library) | {"path": str(path or "")})
    return settings | {"libraries": libraries}
