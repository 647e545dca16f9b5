"""Describes a Slurm cluster as one machine for each kind of node.

One node of each kind is probed through srun.
If that fails, the card is inferred from its GRES name, such as `gpu:a100`.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..catalogue.cards import identify, needs_arm
from ..catalogue.drivers import version_tuple, why_unsupported
from ..documents import from_document
from ..errors import Alternative, Cause, Refusal
from ..model import Gpu, Machine
from .child import configured_time_limit
from .local import this_platform
from .sinfo import NodeKind, ask_kinds
from .srun import Job, Outcome, run_all

#: The seconds to wait for a node to become free.
DEFAULT_WAIT = 60
#: The extra seconds that the probe gets for loading from a shared file system.
PROBE_ALLOWANCE = 30


@dataclass(frozen=True)
class Cluster:
    """The user's options for requesting nodes."""

    #: Partition names, separated by commas. If this is empty, SLURM_PARTITION applies, or else all partitions.
    partition: str = ""
    account: str | None = None
    time: str | None = None
    options: tuple[str, ...] = ()
    wait: int = DEFAULT_WAIT

    def launcher(self, kind: NodeKind) -> tuple[str, ...]:
        """Return the start of an srun command that runs a program on one node of this kind."""
        settings = {
            "job-name": "conda-gpu",
            "nodes": 1,
            "ntasks": 1,
            "partition": ",".join(kind.partitions),
            "gres": f"{kind.gres}:1" if kind.gres else None,
            # --constraint would not do, since it also admits a node that has these features and more.
            "exclude": ",".join(kind.excluded),
            "immediate": self.wait,
            "account": self.account,
            "time": self.time,
        }
        return ("srun", *(f"--{name}={value}" for name, value in settings.items() if value), *self.options, "--")


def survey(cluster: Cluster, *, need_gpu: bool = True, assume_driver: bool = True) -> tuple[Machine, ...]:
    """Return a machine for each kind of node, and refuse if there is none.

    A machine that could not be probed may lack a driver and a glibc version, which the caller must then assume.
    With `assume_driver`, such a machine gets the lowest suitable driver among the probed nodes.
    """
    partitions = cluster.partition or os.environ.get("SLURM_PARTITION", "")
    kinds = ask_kinds([name for name in partitions.split(",") if name])
    outcomes = _run_probes(cluster, kinds, need_gpu=need_gpu)
    answers = {kind: _parse_answer(outcome) for kind, outcome in outcomes.items()}
    probed = {kind: answer for kind, answer in answers.items() if answer and (answer.gpus or not need_gpu)}

    machines = []
    left_out = []
    for kind in kinds:
        if kind in probed:
            notes = (*probed[kind].notes, *_same_card_notes(kind, probed[kind]))
            machines.append(replace(probed[kind], launcher=cluster.launcher(kind), notes=notes))
            continue
        answer = answers.get(kind)
        problem = _why_not_probed(kind, outcomes.get(kind), answer, cluster.wait)
        gpu = card_in_gres(kind.gres)
        if gpu is None:
            left_out.append(f"{problem} It is left out, as Slurm's GRES does not name a card that conda-gpu knows.")
            continue
        machine = _inferred_machine(kind, gpu, [answer] if answer else list(probed.values()))
        machine = replace(machine, notes=(f"{problem} Assuming that its card is {gpu.name}, as Slurm's GRES says.",))
        if assume_driver and need_gpu:
            machine = _with_lowest_driver(machine, list(probed.values()))
        machines.append(machine)
    if not machines:
        alternatives = [
            Alternative("Name a partition that has NVIDIA cards, or wait longer for a node with --slurm-wait."),
            Alternative('Or describe the nodes without --slurm: --gpu "A100" --driver 535, or --machine FILE.'),
        ]
        raise Refusal(
            Cause.NO_GPU, " ".join(["No usable NVIDIA GPU was found through Slurm.", *left_out]), alternatives
        )
    return (replace(machines[0], notes=(*machines[0].notes, *left_out)), *machines[1:])


def _run_probes(cluster: Cluster, kinds: Sequence[NodeKind], *, need_gpu: bool) -> dict[NodeKind, Outcome]:
    """Run the probe on one node of each kind that accepts jobs."""
    driver_wait = configured_time_limit()
    command = [sys.executable, "-m", f"{__package__}.node", str(driver_wait)]
    if not need_gpu:
        command.append("--cpu")
    limit = driver_wait + PROBE_ALLOWANCE
    # The jobs run in the root folder. Every node has it, and no file of the user's there can shadow a module.
    jobs = {kind: Job(cluster.launcher(kind), tuple(command), limit, Path("/")) for kind in kinds if not kind.outage}
    outcomes = run_all(list(jobs.values()))
    _require_accepted(outcomes)
    return dict(zip(jobs, outcomes, strict=True))


def card_in_gres(gres: str) -> Gpu | None:
    """Return the card that a GRES such as `gpu:tesla_v100` names, or None if there is any doubt."""
    name = gres.partition(":")[2].replace("_", " ")
    # Sites add a MIG profile, or the memory with no unit.
    for spelling in (name, re.sub(r"[ -](\dg\.\d+gb|\d\d)$", "", name)):
        # A name with no number, such as `titan` or `pascal`, means a family, even if one card has that name.
        if re.search(r"\d|titan.", spelling, re.IGNORECASE):
            with suppress(Refusal):
                return identify(spelling)
    return None


def _same_card_notes(kind: NodeKind, probed: Machine) -> list[str]:
    if len(kind.nodes) == 1 or not probed.gpus:
        return []
    return [
        f"Assuming that all {len(kind.nodes)} nodes like {probed.label} have its card and driver. "
        "Use --machine to add any that differ."
    ]


def _require_accepted(outcomes: Sequence[Outcome]) -> None:
    """Refuse if Slurm rejected every job. Falling back on GRES names would hide a misspelt account."""
    if outcomes and not any(outcome.node or outcome.busy for outcome in outcomes):
        alternatives = [
            Alternative("Check --account, --time and --srun-option, and name a partition that you may use."),
            Alternative(f"The nodes must see this conda, in {sys.prefix}."),
        ]
        raise Refusal(Cause.BAD_INPUT, f"srun could not start the probe: {outcomes[0].output_tail}.", alternatives)


def _parse_answer(outcome: Outcome) -> Machine | None:
    """Return the machine that the probe printed on the node, if it printed one."""
    if not outcome.node:
        return None
    for line in re.findall(r'\{"machine": .*', outcome.output):
        with suppress(ValueError, Refusal):
            report = json.loads(line)
            notes = tuple(f"On node {outcome.node}: {note}" for note in report["notes"])
            return replace(from_document(report["machine"], "the node"), label=outcome.node, notes=notes)
    return None


def _why_not_probed(kind: NodeKind, outcome: Outcome | None, answer: Machine | None, wait: int) -> str:
    if answer:
        return " ".join([f"{kind.title} shows no usable card.", *answer.notes])
    if outcome is None:
        reason = f"it is {kind.outage}"
    elif outcome.busy:
        reason = f"it is busy, and did not come free in {wait} s (--slurm-wait sets that time)"
    else:
        reason = outcome.interruption or outcome.output_tail
    return f"{kind.title} was not probed: {reason}."


def _inferred_machine(kind: NodeKind, gpu: Gpu, similar: Sequence[Machine]) -> Machine:
    """Describe a node that has this card, assuming the oldest glibc and processor among the `similar` nodes."""
    platform = "linux-aarch64" if needs_arm(gpu) else this_platform()
    glibc = min((machine.glibc for machine in similar if machine.glibc), key=version_tuple, default=None)
    return Machine(platform, None, (gpu,), glibc, all(machine.avx for machine in similar), label=kind.nodes[0])


def _with_lowest_driver(machine: Machine, others: Sequence[Machine]) -> Machine:
    """Give the machine the lowest driver of the other nodes that supports its card, if there is one."""
    capability = machine.gpus[0].capability
    drivers = {}
    for other in others:
        driver = other.driver
        if driver and driver.version and not why_unsupported(driver.version, capability, windows=False):
            drivers[driver.version] = driver
    if not drivers:
        return machine
    lowest = min(drivers, key=version_tuple)
    note = (
        f"Assuming driver {lowest} for node {machine.label}, the lowest seen on other nodes. Use --driver to change it."
    )
    return replace(machine, driver=drivers[lowest], notes=(*machine.notes, note))
