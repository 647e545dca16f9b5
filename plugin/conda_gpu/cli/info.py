"""conda gpu-info"""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from ..catalogue.frameworks import Framework, framework_of, frameworks
from ..documents import to_document
from ..errors import Cause, Refusal, as_typed
from ..explain import survey as wording
from ..facts import survey
from ..model import Machine
from ..workflows.machines import MachineOptions
from . import machines, output

_NO_NETWORK = (
    "This list is from conda-gpu's own catalogue. gpu-create also asks your channels and wheel index, which may have "
    "a newer release or lack this one."
)


def run(args: Namespace) -> int:
    named = _named(args.framework) if args.framework else None
    chosen = [named] if named else list(frameworks().values())
    options = machines.options(args)
    documents = []
    for machine in options.read():
        newest = [wording.newest(framework, machine) for framework in chosen]
        document = {**to_document(machine), "frameworks": list(map(_entry, newest)), "notes": list(machine.notes)}
        if machine.label:
            document["label"] = machine.label
        output.say(*output.table(_rows(machine)), "")
        if named:
            releases = [wording.release(survey.release_fit(named, each, machine)) for each in named.releases]
            document["releases"] = list(map(_entry, releases))
            output.say(f"{named.title}'s official wheels, release by release:", *_table(releases))
        else:
            output.say("The newest release that it can run:", *_table(newest))
        advice = [line for each in newest for line in each.advice]
        output.say("", *advice, _NO_NETWORK, *(f"Note: {note}" for note in machine.notes))
        if command := _next_command(newest, options):
            output.say("", f"Next: {command}")
        documents.append(document)
    output.document(documents[0] if len(documents) == 1 else {"machines": documents})
    return 0


def _named(name: str) -> Framework:
    if framework := framework_of(name.lower()):
        return framework
    raise Refusal(Cause.BAD_INPUT, f"There is no framework '{name}'. Choose one of {', '.join(frameworks())}.")


def _rows(machine: Machine) -> list[tuple[str, str]]:
    assert machine.driver
    system = [machines.system(machine)]
    if machine.glibc:
        system.append(f"glibc {machine.glibc}")
    if not machine.avx:
        system.append("no AVX")
    rows = [("machine", machine.label)] if machine.label else []
    rows.append(("system", ", ".join(system)))
    rows.append(("driver", f"{machine.driver.version or 'of unknown version'}, CUDA up to {machine.driver.cuda}"))
    for gpu in machine.gpus:
        memory = f", {gpu.memory_mib} MiB" if gpu.memory_mib else ""
        rows.append(("card", f"{gpu.name}, compute {gpu.capability}{memory}"))
    return rows


def _table(rows: list[wording.Row]) -> list[str]:
    return output.table((row.name, row.shown_version, row.reason) for row in rows)


def _entry(row: wording.Row) -> dict[str, Any]:
    return {
        "name": row.name,
        "version": row.version,
        "kernels": row.kernels,
        "cause": row.cause.value if row.cause else None,
        "note": row.note,
    }


def _next_command(rows: list[wording.Row], options: MachineOptions) -> str:
    """Return the command that installs the best-served framework, or one for the CPU if none runs."""
    runnable = [row for row in rows if row.version]
    words = ["conda", "gpu-create", "-n", "dl"]
    if not runnable:
        on_cpu = [row.name for row in rows if not frameworks()[row.name].gpu_only]
        return as_typed([*words, on_cpu[0], "--cpu"]) if on_cpu else ""
    best = min(runnable, key=lambda row: row.kernels != "native")
    words.append(best.name)
    if best.needs_vendor_index:
        words.append("--vendor-index")
    return as_typed([*words, *machines.as_arguments(options)])
