"""conda gpu-info"""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from ..catalogue import rules
from ..catalogue.frameworks import Framework, frameworks
from ..documents import to_document
from ..model import Machine
from . import machines, output


def run(args: Namespace) -> int:
    documents = []
    for machine in machines.from_options(args):
        newest = [_newest(framework, machine) for framework in frameworks().values()]
        documents.append({**to_document(machine), "frameworks": newest, "notes": list(machine.notes)})
        rows = [(each["name"], each["version"] or "none", each["note"]) for each in newest]
        output.say(*output.table(_rows(machine)), "", "The newest release that it can run:", *output.table(rows))
        output.say(*(f"Note: {note}" for note in machine.notes))
    output.document(documents[0] if len(documents) == 1 else {"machines": documents})
    return 0


def _rows(machine: Machine) -> list[tuple[str, str]]:
    assert machine.driver
    system = [machines.system(machine), *([f"glibc {machine.glibc}"] if machine.glibc else [])]
    rows = [
        ("system", ", ".join([*system, *([] if machine.avx else ["no AVX"])])),
        ("driver", f"{machine.driver.version or 'of unknown version'}, CUDA up to {machine.driver.cuda}"),
    ]
    for gpu in machine.gpus:
        memory = f", {gpu.memory_mib} MiB" if gpu.memory_mib else ""
        rows.append(("card", f"{gpu.name}, compute {gpu.capability}{memory}"))
    return rows


def _newest(framework: Framework, machine: Machine) -> dict[str, Any]:
    found = rules.newest_wheel(framework, machine)
    if isinstance(found, rules.Misfit):
        note = " ".join([f"{found.message}.", *framework.hints(machine, "cause", found.cause.value)])
        return {"name": framework.name, "version": None, "kernels": None, "cause": found.cause.value, "note": note}
    kernels = rules.kernels(found, [machine])
    notes = ["Has code for every card." if kernels == "native" else "The driver must compile its PTX at first use."]
    notes += framework.hints(machine, "kernels", kernels)
    following = framework.following(found.release)
    stop = following and rules.best_case(framework.wheel(following, following.series, machine.platform), [machine])
    if stop:
        notes += [f"Beyond it, {stop.message}.", *framework.hints(machine, "cause", stop.cause.value)]
    return {
        "name": framework.name,
        "version": found.version,
        "kernels": kernels,
        "cause": None,
        "note": " ".join(notes),
    }
