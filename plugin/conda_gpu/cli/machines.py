"""The machines that a command line describes, and how they are shown."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter

from ..inputs.text import read_text
from ..machine import MACHINE_FILE_LIMIT, choose_machines, require_gpu
from ..model import Machine


def from_options(args: Namespace, *, need_gpu: bool = True) -> tuple[Machine, ...]:
    machines = choose_machines(
        files=[(name, read_text(name, limit=MACHINE_FILE_LIMIT)) for name in args.machine],
        gpus=args.gpu,
        driver=args.driver,
        platform=args.gpu_platform,
        glibc=args.glibc,
        need_gpu=need_gpu,
    )
    for machine in machines if need_gpu else ():
        require_gpu(machine)
    return machines


def described(args: Namespace) -> bool:
    return bool(args.machine or args.gpu or args.driver or args.gpu_platform or args.glibc)


def headline(machine: Machine) -> str:
    cards = Counter(f"{gpu.name} (compute {gpu.capability})" for gpu in machine.gpus)
    parts = [card if count == 1 else f"{count} x {card}" for card, count in cards.items()]
    if machine.driver:
        parts.append(f"driver {machine.driver.version or 'of unknown version'} (CUDA up to {machine.driver.cuda})")
    return ", ".join([*parts, system(machine)])


def system(machine: Machine) -> str:
    return machine.platform + (" under WSL2" if machine.wsl else "")
