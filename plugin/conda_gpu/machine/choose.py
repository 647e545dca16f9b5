"""Chooses the machines to plan for: this computer, or those that files, options and a cluster describe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import Refusal
from ..model import Machine
from .files import read_computers
from .local import detect, detect_host
from .options import Options, apply_options, assume_platform, parse_options, require_supported
from .slurm import Cluster, survey
from .smi import Listing
from .smi_machine import machine_from_listing

#: The largest --machine file, in bytes. `nvidia-smi -q -x` writes about 30 kB for each card.
MACHINE_FILE_LIMIT = 2 * 1024 * 1024

# A text is parsed under this name, which is replaced afterwards. So files with the same text are parsed only once.
_NAME_PLACEHOLDER = "\0file\0"


def choose_machines(
    *,
    files: Sequence[tuple[str, str]],
    gpus: Sequence[str],
    driver: str | None,
    platform: str | None,
    glibc: str | None,
    need_gpu: bool = True,
    cluster: Cluster | None = None,
) -> tuple[Machine, ...]:
    """Return a machine for each computer in `files` and for each kind of node in `cluster`.

    With neither, return one machine: the one that `gpus` describes, or else this computer.
    Each of `files` is a name and a text. `gpus`, `driver`, `platform` and `glibc` override what is read or detected.
    A machine may have no cards, which `require_gpu` refuses. If `need_gpu` is false, none has cards or a driver.
    """
    options = parse_options(gpus=gpus, driver=driver, platform=platform, glibc=glibc, need_gpu=need_gpu)
    if files or cluster:
        machines = list(_from_files(files, options))
        if cluster:
            machines += _from_cluster(cluster, options)
        return tuple(machines)
    if gpus:
        return (apply_options(assume_platform(options, options.gpus), options),)
    here = detect() if need_gpu else detect_host()
    if options.driver or options.platform or options.glibc:
        return (apply_options(here, options),)
    if not need_gpu:
        require_supported(here.platform)
    return (here,)


def _from_cluster(cluster: Cluster, options: Options) -> Iterator[Machine]:
    for node in survey(cluster, need_gpu=options.need_gpu, assume_driver=not options.driver):
        machine = apply_options(node, options)
        # A self-test on the node would prove nothing if the options changed the cards or the platform.
        testable = bool(node.gpus) and machine.gpus == node.gpus and machine.platform == node.platform
        yield replace(machine, label=node.label, launcher=node.launcher if testable else ())


def _from_files(files: Sequence[tuple[str, str]], options: Options) -> Iterator[Machine]:
    parsed: dict[str, list[Machine]] = {}
    for name, text in files:
        if text not in parsed:
            try:
                parsed[text] = _from_file(_NAME_PLACEHOLDER, text, options)
            except Refusal as refusal:
                message = refusal.message.replace(_NAME_PLACEHOLDER, name)
                raise Refusal(refusal.cause, message, refusal.alternatives) from None
        for machine in parsed[text]:
            notes = tuple(note.replace(_NAME_PLACEHOLDER, name) for note in machine.notes)
            yield replace(machine, label=machine.label.replace(_NAME_PLACEHOLDER, name), notes=notes)


def _from_file(name: str, text: str, options: Options) -> list[Machine]:
    """Return the machines in one file. The first also carries the notes about the file as a whole."""
    computers, notes = read_computers(name, text)
    machines = []
    for computer in computers:
        machine = computer.description
        if isinstance(machine, Listing):
            machine = machine_from_listing(computer.name, machine, options)
        machines.append(replace(apply_options(machine, options), label=computer.name))
    # A command that ran on a whole cluster also reached the nodes that have no card.
    if any(machine.gpus for machine in machines):
        notes += [f"{machine.label} is left out, as it shows no card." for machine in machines if not machine.gpus]
        machines = [machine for machine in machines if machine.gpus]
    machines[0] = replace(machines[0], notes=(*machines[0].notes, *notes))
    return machines
