"""The machines that a command line describes, and how they are shown."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import Counter

from ..errors import Cause, Refusal
from ..inputs.text import read_text
from ..machine import DEFAULT_WAIT, MACHINE_FILE_LIMIT, Cluster, choose_machines, require_gpu
from ..model import Machine


def from_options(args: Namespace, *, need_gpu: bool = True) -> tuple[Machine, ...]:
    machines = choose_machines(
        files=[(name, read_text(name, limit=MACHINE_FILE_LIMIT)) for name in args.machine],
        gpus=args.gpu,
        driver=args.driver,
        platform=args.gpu_platform,
        glibc=args.glibc,
        need_gpu=need_gpu,
        cluster=_cluster(args),
    )
    for machine in machines if need_gpu else ():
        require_gpu(machine)
    return machines


def described(args: Namespace) -> bool:
    return bool(args.machine or args.gpu or args.driver or args.gpu_platform or args.glibc or _cluster(args))


def _cluster(args: Namespace) -> Cluster | None:
    forms = (
        ("--account", [args.slurm_account], r"\S.*", "the name of an account"),
        ("--time", [args.slurm_time], r"(\d+-)?\d+(:\d+){0,2}|infinite|unlimited", "minutes, or [DAYS-]HH:MM:SS"),
        ("--slurm-wait", [args.slurm_wait], r"0*[1-9]\d{0,4}", "a whole number of seconds, from 1 to 99999"),
        ("--srun-option", args.slurm_options, r"--?\w.*", "one option with its value, as in --srun-option=--qos=debug"),
    )
    for option, values, pattern, wanted in forms:
        for value in (value for value in values if value is not None):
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
