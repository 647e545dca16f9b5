"""Many machines: which of them differ, and which holds the others back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..catalogue import survey
from ..catalogue.frameworks import Framework
from ..catalogue.ranges import order
from ..documents import to_document
from ..model import Machine


def kinds(machines: Sequence[Machine]) -> tuple[Machine, ...]:
    """One of each kind, in an order that does not depend on the order given."""
    groups: dict[Machine, list[Machine]] = {}
    for machine in machines:
        groups.setdefault(replace(machine, notes=()), []).append(machine)
    chosen = [
        # One that can be reached stands for the others, so that the self-test can go there.
        replace(
            max(group, key=lambda each: bool(each.launcher)),
            notes=tuple(dict.fromkeys(n for m in group for n in m.notes)),
        )
        for group in groups.values()
    ]
    return tuple(sorted(chosen, key=lambda machine: str(to_document(machine))))


def name(machine: Machine) -> str:
    cards = ", ".join(dict.fromkeys(gpu.name for gpu in machine.gpus))
    driver = f", driver {machine.driver.version}" if machine.driver and machine.driver.version else ""
    return f"{machine.label or 'a machine'} ({cards}{driver}, {machine.platform})"


def laggards(framework: Framework, machines: Sequence[Machine]) -> Iterator[str]:
    """A clause on the machines that keep the others from a newer release, if any do."""
    standings = {machine: survey.newest(framework, machine) for machine in machines if machine.gpus}
    newest = {machine: each.build.release.series for machine, each in standings.items() if not each.stop}
    if len(set(newest.values())) > 1:
        lowest, following = sorted(set(newest.values()), key=order)[:2]
        slow = " and ".join(name(machine) for machine, release in newest.items() if release == lowest)
        yield f"held back by {slow}; the others could have {framework.title} {following}"
