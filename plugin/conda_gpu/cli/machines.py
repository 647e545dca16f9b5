"""The machines that a command line describes, and how they are shown."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import Counter

from ..errors import Cause, Refusal
from ..machine import DEFAULT_WAIT, Cluster
from ..model import Machine
from ..workflows.machines import MachineOptions


def options(args: Namespace) -> MachineOptions:
    return MachineOptions(
        tuple(args.machine), tuple(args.gpu), args.driver, args.gpu_platform, args.glibc, _cluster(args)
    )


def as_arguments(options: MachineOptions) -> list[str]:
    """Return the arguments that describe the same machines to another command."""
    pairs: list[tuple[str, str | None]] = [("--machine", name) for name in options.files]
    pairs += [("--gpu", name) for name in options.gpus]
    pairs += [("--driver", options.driver), ("--platform", options.platform), ("--glibc", options.glibc)]
    words = []
    for option, value in pairs:
        if value:
            words += [option, value]
    if cluster := options.cluster:
        words.append(f"--slurm={cluster.partition}" if cluster.partition else "--slurm")
        words += [
            f"{option}={value}" for option, value in (("--account", cluster.account), ("--time", cluster.time)) if value
        ]
        words += [f"--srun-option={option}" for option in cluster.options]
    return words


def _cluster(args: Namespace) -> Cluster | None:
    forms = (
        ("--account", [args.slurm_account], r"\S.*", "the name of an account"),
        ("--time", [args.slurm_time], r"(\d+-)?\d+(:\d+){0,2}|infinite|unlimited", "minutes, or [DAYS-]HH:MM:SS"),
        ("--slurm-wait", [args.slurm_wait], r"0*[1-9]\d{0,4}", "a whole number of seconds, from 1 to 99999"),
        ("--srun-option", args.slurm_options, r"--?\w.*", "one option with its value, as in --srun-option=--qos=debug"),
    )
    for option, values, pattern, wanted in forms:
        for value in values:
            if value is None:
                continue
            if args.slurm_partition is None:
                raise Refusal(Cause.BAD_INPUT, f"{option} is for a Slurm cluster. Add --slurm.")
            if not re.fullmatch(pattern, value, re.ASCII | re.IGNORECASE):
                raise Refusal(Cause.BAD_INPUT, f"{option} is {value!r}, and must be {wanted}.")
    if args.slurm_partition is None:
        return None
    wait = int(args.slurm_wait or DEFAULT_WAIT)
    return Cluster(args.slurm_partition, args.slurm_account, args.slurm_time, tuple(args.slurm_options), wait)


def headline(machine: Machine) -> str:
    cards = Counter(f"{gpu.name} (compute {gpu.capability})" for gpu in machine.gpus)
    parts = [card if count == 1 else f"{count} x {card}" for card, count in cards.items()]
    if machine.driver:
        parts.append(f"driver {machine.driver.version or 'of unknown version'} (CUDA up to {machine.driver.cuda})")
    return ", ".join([*parts, system(machine)])


def system(machine: Machine) -> str:
    return machine.platform + (" under WSL2" if machine.wsl else "")
