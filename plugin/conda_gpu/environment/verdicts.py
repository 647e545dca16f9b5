"""Judges a self-test's report: what it proves, and the cause of each step that failed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .. import logs
from ..errors import Cause
from ..model import Finding, Gpu, Stack
from .running import Report

#: The default advice for each cause, where neither the self-test nor a known error signature gives any.
_FIXES = {
    Cause.SHADOWED_PACKAGE: "Take that folder out of PYTHONPATH, or remove the copy in it.",
    Cause.MISSING_LIBRARY: "Run `conda clean --packages`, and create the environment again.",
    Cause.WRONG_LIBRARY: "Take the other CUDA out of LD_PRELOAD and of Python's own folder.",
    Cause.INCOMPATIBLE_PACKAGE: "Create the environment with fewer packages, to find the one at fault.",
    Cause.CPU_BUILD: "Install its GPU build: `conda gpu-doctor -n NAME` names it.",
    Cause.GPU_FAILED: "Check that nvidia-smi shows the card healthy, and that other CUDA programs run on it.",
    Cause.SLOW_PATH: "Train a small model yourself, and let it run until it ends.",
}

_USUAL_CAUSES = {"gpu": Cause.GPU_FAILED, "library": Cause.MISSING_LIBRARY}
#: A run on the CPU is meant to find no card, so what it prints about that explains nothing.
_ABOUT_THE_CARD = (Cause.NO_GPU, Cause.HIDDEN_GPU, Cause.DRIVER_BROKEN, Cause.DRIVER_TOO_OLD)
#: With less free memory than this, a library may fail to start and not say why.
_ENOUGH_FREE_MIB = 2048
_LONGEST_QUOTE = 1500

Status = Literal["passed", "no-gpu-here", "inconclusive", "skipped", "failed"]


@dataclass(frozen=True)
class Verdict:
    status: Status
    findings: tuple[Finding, ...] = ()
    #: The steps that passed, as phrases such as "loading cudnn".
    proven: tuple[str, ...] = ()
    #: The steps that could not be tried.
    unproven: tuple[str, ...] = ()


@dataclass(frozen=True)
class Caveat(Finding):
    """A failure of something that a program can train without, such as torch.compile."""


def judge(report: Report, stack: Stack | None, gpus: Sequence[Gpu]) -> Verdict:
    """Judge one run as passed, inconclusive or failed. `gpus` are the cards that it was to use."""
    where = f" on node {report.node}" if report.node else ""
    events = [event | {"step": event["step"] + where} for event in report.events]
    # A step reports when it starts and when it ends, so its last event is its result.
    results = list({event["step"]: event for event in events}.values())
    failures = _failures(results, report, where)
    findings = [_finding(event, report, gpus) for event in failures if event["kind"] != "extra"]
    caveats = [_caveat(event, report, gpus) for event in failures if event["kind"] == "extra"]
    proven = tuple(event["step"] for event in results if event["result"] == "passed" and event["kind"] != "end")
    return Verdict(_status(findings), (*findings, *caveats), proven, _unproven(results, stack))


def has_own_advice(finding: Finding) -> bool:
    """Tell whether a failure's fix is particular to it, and is more than installing a package."""
    return finding.fix not in _FIXES.values() and "conda gpu-install" not in finding.fix


def _failures(results: Sequence[dict[str, Any]], report: Report, where: str) -> list[dict[str, Any]]:
    """Return the steps that failed, and the step in which the process died."""
    if report.obstacle:  # Slurm ended the run, so an unfinished step is no fault of the environment.
        return [event for event in results if event["result"] == "failed"]
    failures = [event for event in results if event["result"] in ("failed", "started")]
    if not failures and not any(event["kind"] == "end" for event in results):
        return [{"kind": "import", "step": f"running Python{where}", "result": "started"}]
    return failures


def _status(findings: Sequence[Finding]) -> Status:
    if any(finding.severity == "error" for finding in findings):
        return "failed"
    return "inconclusive" if findings else "passed"


def _unproven(results: Sequence[dict[str, Any]], stack: Stack | None) -> tuple[str, ...]:
    unproven = [f"{event['step']} ({event['reason']})" for event in results if event["result"] == "unproven"]
    if stack and not any(event["kind"] in ("cpu", "gpu") for event in results):
        unproven.append("everything after the import")
    return tuple(unproven)


def _caveat(event: dict[str, Any], report: Report, gpus: Sequence[Gpu]) -> Caveat:
    finding = _finding(event, report, gpus)
    return Caveat(finding.cause, "warning", finding.message, finding.fix)


def _finding(event: dict[str, Any], report: Report, gpus: Sequence[Gpu]) -> Finding:
    if event["result"] == "failed":
        text = event["message"].strip()
    elif report.ending is None:
        message = f"The self-test ran out of time while {event['step']}."
        return Finding(Cause.SLOW_PATH, "warning", message, _FIXES[Cause.SLOW_PATH])
    else:
        text = "\n".join([f"Python stopped ({report.ending}).", *report.output.strip().splitlines()[-3:]])
    quote = text[-_LONGEST_QUOTE:]

    known = None if event.get("cause") else _explanation(event["step"], text, report.output, gpus)
    if known:
        # It is no fault of the environment that other programs have filled the card or taken it.
        severity: Literal["warning", "error"] = "warning" if known.cause is Cause.OUT_OF_MEMORY else "error"
        return Finding(known.cause, severity, f"While {event['step']}: {known.message}\n{quote}", known.fix)
    cause = Cause(event.get("cause") or _USUAL_CAUSES.get(event["kind"], Cause.INCOMPATIBLE_PACKAGE))
    return Finding(cause, "error", f"While {event['step']}: {quote}", event.get("fix") or _FIXES[cause])


def _explanation(step: str, error: str, output: str, gpus: Sequence[Gpu]) -> Finding | None:
    """Match a failure against the known error signatures. The real cause is often only in what the process printed."""
    ruled_out = ["program"]
    if gpus and step.startswith("running ") and not step.startswith("running Python"):
        # A package gets work only once CUDA has listed the card, and its binaries have been judged.
        ruled_out += ["absent", "hidden", "cpu-build", "old-driver"]
    if not any(map(_is_crowded, gpus)):
        ruled_out.append("full-card")
    # The signatures need the card to tell one that is too new from one that is too old.
    capabilities = {str(gpu.capability) for gpu in gpus}
    facts = {"capability": capabilities.pop()} if len(capabilities) == 1 else {}
    if gpus:
        return _first_error(logs.explain([output, "\n", error], ruled_out, facts))
    printed = [each for each in logs.explain([output], ruled_out) if each.cause not in _ABOUT_THE_CARD]
    return _first_error([*logs.explain([error], ruled_out), *printed])


def _first_error(findings: Iterable[Finding]) -> Finding | None:
    return next((finding for finding in findings if finding.severity == "error"), None)


def _is_crowded(gpu: Gpu) -> bool:
    """Tell whether other programs have left little of the card's memory."""
    if gpu.free_mib is None or gpu.memory_mib is None:
        return False
    return gpu.free_mib < min(_ENOUGH_FREE_MIB, gpu.memory_mib / 2)
