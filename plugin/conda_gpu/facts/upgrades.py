"""Finds the framework releases that a new driver or card allows, by the catalogue alone."""

from __future__ import annotations

from typing import NamedTuple

from ..catalogue.frameworks import Framework, frameworks
from ..catalogue.ranges import order, series
from ..model import Lock, Machine
from . import survey


class Upgrade(NamedTuple):
    framework: Framework
    installed: str
    #: The newest release that the machine runs, as `major.minor`.
    release: str


def newly_allowed(lock: Lock, machine: Machine) -> list[Upgrade]:
    """Return each of a lock's frameworks of which `machine` runs a newer release than the lock's own machines did."""
    earlier = [each for each in lock.machines if each.gpus and each.platform == machine.platform]
    if not (earlier and machine.gpus):
        return []
    found = []
    for stack in lock.stacks:
        framework = frameworks()[stack.name]
        now = _newest(framework, machine)
        before = min((_newest(framework, each) for each in earlier), key=order)
        if stack.cuda and order(now) > max(order(before), order(series(stack.version))):
            found.append(Upgrade(framework, stack.version, now))
    return found


def _newest(framework: Framework, machine: Machine) -> str:
    best = survey.newest(framework, machine, vendor_index=False)
    return "0" if best.conflict else best.build.release.series
