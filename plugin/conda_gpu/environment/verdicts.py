"""What a self-test's report proves, and the cause of each step that failed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import Cause
from ..model import Finding, Stack
from .running import Report

_SIGNS = (
    (r"out of memory|OUT_OF_MEMORY|ALLOC_FAILED|ResourceExhausted", Cause.OUT_OF_MEMORY),
    (r"no kernel image|NO_BINARY_FOR_GPU|INVALID_PTX", Cause.CARD_TOO_NEW),
    (r"driver version is insufficient|UNSUPPORTED_PTX_VERSION|unsupported toolchain", Cause.DRIVER_TOO_OLD),
    (r"Illegal instruction|compiled to use AVX", Cause.CPU_TOO_OLD),
    (
        r"cannot open shared object|DLL load failed|Could not (load|locate) (library )?(libcudnn|cudnn|zlib)",
        Cause.MISSING_LIBRARY,
    ),
)
_FIXES = {
    Cause.SHADOWED_PACKAGE: "Take that folder out of PYTHONPATH, or remove the copy in it.",
    Cause.OUT_OF_MEMORY: "Stop what is using the card (nvidia-smi lists it), and try the environment again.",
    Cause.CARD_TOO_NEW: "Ask for a newer release of the framework.",
    Cause.DRIVER_TOO_OLD: "Update the NVIDIA driver.",
    Cause.CPU_TOO_OLD: "Ask for conda's build of the framework, which needs no AVX.",
    Cause.MISSING_LIBRARY: "Run `conda clean --packages`, and create the environment again.",
    Cause.WRONG_LIBRARY: "Take the other CUDA out of LD_PRELOAD and of Python's own folder.",
    Cause.INCOMPATIBLE_PACKAGE: "Create the environment with fewer packages, to find the one at fault.",
    Cause.GPU_FAILED: "Check that nvidia-smi shows the card healthy, and that other CUDA programs run on it.",
    Cause.SLOW_PATH: "Train a small model yourself, and let it run until it ends.",
}

Status = Literal["passed", "no-gpu-here", "inconclusive", "skipped", "failed"]


@dataclass(frozen=True)
class Verdict:
    status: Status
    findings: tuple[Finding, ...] = ()
    #: What ran well and what could not be tried, as phrases such as "loading cudnn".
    proven: tuple[str, ...] = ()
    unproven: tuple[str, ...] = ()


def judge(report: Report, stack: Stack | None) -> Verdict:
    where = f" on node {report.node}" if report.node else ""
    events = [event | {"step": event["step"] + where} for event in report.events]
    last = {event["step"]: event for event in events}.values()
    faults = [event for event in last if event["result"] in ("failed", "started")]
    if not faults and not any(event["kind"] == "end" for event in events):
        faults.append({"kind": "import", "step": f"running Python{where}", "result": "started"})
    faults = [event for event in faults if event["result"] == "failed" or not report.obstacle]
    findings = [_finding(event, report.output, report.ending) for event in faults]
    proven = tuple(event["step"] for event in last if event["result"] == "passed" and event["kind"] != "end")
    unproven = [event["step"] for event in last if event["result"] == "unproven"]
    if stack and not any(event["kind"] in ("cpu", "gpu") for event in events):
        unproven.append("everything after the import")
    return Verdict("inconclusive", tuple(findings), proven, tuple(unproven))


def _finding(event: dict[str, Any], output: str, ending: str | None) -> Finding:
    if event["result"] == "failed":
        text = event["message"]
    elif ending is None:
        message = f"The self-test ran out of time while {event['step']}."
        return Finding(Cause.SLOW_PATH, "warning", message, _FIXES[Cause.SLOW_PATH])
    else:
        text = "\n".join([f"Python stopped ({ending}).", *output.strip().splitlines()[-3:]])
    usual = {"gpu": Cause.GPU_FAILED, "library": Cause.MISSING_LIBRARY}.get(event["kind"], Cause.INCOMPATIBLE_PACKAGE)
    # A full card shows as a failure to start cuDNN or cuBLAS, with the real cause only in the log.
    signs = (
        cause
        for pattern, cause in _SIGNS
        if re.search(pattern, output if cause is Cause.OUT_OF_MEMORY and event["kind"] == "gpu" else text)
    )
    cause = Cause(event["cause"]) if event.get("cause") else next(signs, usual)
    severity: Literal["warning", "error"] = "warning" if cause is Cause.OUT_OF_MEMORY else "error"
    return Finding(cause, severity, f"While {event['step']}: {text.strip()[-1500:]}", _FIXES[cause])
