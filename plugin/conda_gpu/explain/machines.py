"""Name machines in messages, and say which of them holds the others back."""

from __future__ import annotations

from collections.abc import Sequence

from ..catalogue.frameworks import Framework
from ..catalogue.ranges import order
from ..facts import survey
from ..model import Machine


def name(machine: Machine) -> str:
    cards = ", ".join(dict.fromkeys(gpu.name for gpu in machine.gpus))
    driver = f", driver {machine.driver.version}" if machine.driver and machine.driver.version else ""
    return f"{machine.label or 'a machine'} ({cards}{driver}, {machine.platform})"


def held_back(framework: Framework, machines: Sequence[Machine]) -> list[str]:
    """Say which machines keep the others from a newer release of a framework, if any do."""
    if len(machines) < 2:
        return []
    fits = {machine: survey.newest(framework, machine) for machine in machines if machine.gpus}
    newest = {machine: each.build.release.series for machine, each in fits.items() if not each.conflict}
    releases = sorted(set(newest.values()), key=order)
    if len(releases) < 2:
        return []
    slowest = " and ".join(name(machine) for machine, release in newest.items() if release == releases[0])
    return [f"{framework.title} is held back by {slowest}. The others could have {releases[1]}."]
