"""conda gpu-info"""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from packaging.utils import InvalidName, canonicalize_name

from ..catalogue.frameworks import Framework, framework_of, frameworks
from ..catalogue.packages import wheel_name
from ..conda_api import prefixes
from ..documents import to_document
from ..errors import Cause, Refusal, as_typed
from ..explain import survey as wording
from ..facts import survey
from ..model import Machine
from ..workflows import older_locks
from ..workflows.machines import MachineOptions
from . import machines, output

_NO_NETWORK = (
    "This list is from conda-gpu's own catalogue. gpu-create also asks your channels and wheel index, which may have "
    "a newer release or lack this one."
)


def run(args: Namespace) -> int:
    name = _normalized(args.framework) if args.framework is not None else None
    options = machines.options(args)
    documents = []
    for machine in options.read():
        document = {**to_document(machine), "frameworks": [], "notes": list(machine.notes)}
        if machine.label:
            document["label"] = machine.label
        output.say(*output.table(_rows(machine)), "")
        if name and not framework_of(name):
            document |= _show_package(name, machine, options)
        else:
            document |= _show_frameworks(framework_of(name) if name else None, machine, options)
        if machine.local:
            document["updates"] = _show_updates(machine)
        documents.append(document)
    output.document(documents[0] if len(documents) == 1 else {"machines": documents})
    return 0


def _normalized(name: str) -> str:
    """Return the name of a framework, or a package's name on the wheel index."""
    if framework_of(name.lower()):
        return name.lower()
    try:
        canonicalize_name(name, validate=True)
    except InvalidName:
        message = (
            f"'{name[:80]}' is not the name of a package. Give a name with no version, such as pytorch or xgboost."
        )
        raise Refusal(Cause.BAD_INPUT, message) from None
    return wheel_name(name.lower())


def _show_frameworks(named: Framework | None, machine: Machine, options: MachineOptions) -> dict[str, Any]:
    newest = [wording.newest(framework, machine) for framework in ([named] if named else frameworks().values())]
    document = {"frameworks": list(map(_entry, newest))}
    if named:
        releases = [wording.release(survey.release_fit(named, each, machine)) for each in named.releases]
        document["releases"] = list(map(_entry, releases))
        output.say(f"{named.title}'s official wheels, release by release:", *_table(releases))
    else:
        output.say("The newest release that it can run:", *_table(newest))
    advice = [line for each in newest for line in each.advice]
    _show_ending(machine, [*advice, _NO_NETWORK], _next_command(newest, options))
    return document


def _show_package(name: str, machine: Machine, options: MachineOptions) -> dict[str, Any]:
    fits = [found for each in survey.package_names(name) for found in survey.row_fits(each, machine)]
    releases = wording.package_releases(fits)
    runnable = [found for found in fits if found.conflict is None]
    arguments = wording.package_arguments(name, runnable) if runnable or not fits else []
    if releases:
        output.say(f"The wheels of {name}, release by release:", *_table(releases))
        note = _NO_NETWORK if runnable else f"None of these runs on this machine. {_NO_NETWORK}"
    else:
        note = wording.without_rows(name, machine)
    words = ["conda", "gpu-create", "-n", "dl", *arguments, *machines.as_arguments(options)]
    _show_ending(machine, [note], as_typed(words if releases else [*words, "--dry-run"]) if arguments else "")
    return {"package": name, "note": note, "releases": list(map(_entry, releases))}


def _show_ending(machine: Machine, lines: list[str], command: str) -> None:
    output.say("", *lines, *(f"Note: {note}" for note in machine.notes))
    if command:
        output.say("", f"Next: {command}")


def _show_updates(machine: Machine) -> list[dict[str, str]]:
    """Name the environments that can have newer releases, now that the driver is newer than their locks'."""
    found = []
    for prefix, lock in older_locks.planned_for_another_driver(machine):
        if note := wording.newer_driver(lock, machine):
            command = f"conda gpu-update {prefixes.as_option(prefix)}"
            output.say("", f"{prefixes.activation_name(prefix)}: {note}", f"  To take them, run `{command}`.")
            found.append({"prefix": str(prefix), "note": note, "command": command})
    return found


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
