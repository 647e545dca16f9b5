"""Find the machines that a command plans for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..conda_api import prefixes
from ..documents import to_document
from ..errors import Alternative, Cause, Refusal
from ..inputs.text import read_text
from ..machine import MACHINE_FILE_LIMIT, Cluster, choose_machines, detect, require_gpu
from ..model import Lock, Machine


@dataclass(frozen=True)
class MachineOptions:
    """The options that describe machines. With none of them, a command reads this machine."""

    files: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    driver: str | None = None
    platform: str | None = None
    glibc: str | None = None
    cluster: Cluster | None = None

    @property
    def are_given(self) -> bool:
        return bool(self.files or self.gpus or self.driver or self.platform or self.glibc or self.cluster)

    def read(self, *, need_gpu: bool = True) -> tuple[Machine, ...]:
        machines = choose_machines(
            files=[(name, read_text(name, limit=MACHINE_FILE_LIMIT)) for name in self.files],
            gpus=self.gpus,
            driver=self.driver,
            platform=self.platform,
            glibc=self.glibc,
            need_gpu=need_gpu,
            cluster=self.cluster,
        )
        if need_gpu:
            for machine in machines:
                require_gpu(machine)
        return machines


def distinct(machines: Sequence[Machine]) -> tuple[Machine, ...]:
    """Keep one machine of each kind, in an order that does not depend on the order given."""
    kinds: dict[Machine, list[Machine]] = {}
    for machine in machines:
        kinds.setdefault(replace(machine, notes=()), []).append(machine)
    chosen = []
    for alike in kinds.values():
        # One that can be reached stands for the others, so that the self-test can go there.
        reachable = max(alike, key=lambda machine: bool(machine.launcher))
        chosen.append(replace(reachable, notes=tuple(dict.fromkeys(note for each in alike for note in each.notes))))
    return tuple(sorted(chosen, key=lambda machine: str(to_document(machine))))


def recorded(lock: Lock) -> tuple[Machine, ...]:
    """Return a lock's machines. If this computer has the same cards, return it, so that the self-test can use them."""
    if len(lock.machines) == 1 and lock.machines[0].gpus:
        try:
            here = detect()
        except Refusal:
            here = None
        if here and _cards(here) == _cards(lock.machines[0]):
            return (here,)
    note = "Planned for the hardware that the environment was made for. With no specs, gpu-install refits it to this."
    return tuple(replace(machine, notes=(note,) if machine.gpus else ()) for machine in lock.machines)


def for_lockfiles(options: MachineOptions, files: Sequence[Sequence[Lock]], *, need_gpu: bool) -> tuple[Machine, ...]:
    """Return the machines to install a lockfile for. On a computer with no GPU, those are the ones that it records."""
    if options.are_given or not need_gpu or len(files) != 1:
        return options.read(need_gpu=need_gpu)
    (here,) = choose_machines(files=(), gpus=(), driver=None, platform=None, glibc=None)
    locks = files[0]
    lock = next((each for each in locks if each.platform == here.platform), locks[0])
    has_recorded_cards = any(machine.gpus for machine in lock.machines)
    try:
        require_gpu(here)
    except Refusal as refusal:
        # A container that was given no card has no driver either. Any other obstacle is a fault to be mended.
        has_no_gpu = refusal.cause is Cause.NO_GPU or (refusal.cause is Cause.HIDDEN_GPU and not here.driver)
        if not (has_no_gpu and has_recorded_cards):
            raise
        note = " ".join(["This computer shows no NVIDIA GPU, so the lock's own machines are served.", *here.notes])
        return tuple(replace(machine, local=False, launcher=(), notes=(note,)) for machine in lock.machines)
    return (here,)


def check_installable_here(machines: Sequence[Machine]) -> None:
    here = prefixes.native_platform()
    for machine in machines:
        if machine.platform != here:
            message = f"An environment for {machine.platform} cannot be installed on {here}."
            raise Refusal(Cause.BAD_INPUT, message, [Alternative("Add --dry-run to see the plan.")])


def _cards(machine: Machine) -> object:
    return sorted((gpu.name, gpu.capability) for gpu in machine.gpus)
