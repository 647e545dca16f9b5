"""Divide machines into the fewest groups that one stack can serve, asking about as few groups as possible."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from ..catalogue.drivers import cuda_for_driver, version_tuple
from ..model import Machine

Group = tuple[Machine, ...]
#: Says whether one stack can serve a group. It must then hold for every part of that group too.
IsPossible = Callable[[Group], bool]


class Unserved(Exception):
    """No stack serves this machine, even alone."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine


def fewest(machines: Sequence[Machine], is_possible: IsPossible) -> list[Group]:
    """Return the fewest groups. Each machine is in the first group that can take it, and the newest cards come first.

    Trying every division takes exponential time, so only a few awkward machines are divided that way. The others join
    those groups. One that fits no group counts as awkward too, and the search starts again. The result is
    the least, because the awkward machines alone need that many groups.
    """
    ordered = sorted(machines, key=_driver_age)
    ordered.sort(key=lambda machine: min(gpu.capability for gpu in machine.gpus), reverse=True)
    position = {machine: number for number, machine in enumerate(ordered)}
    awkward: list[Machine] = []
    groups: list[Group] = []
    while left_over := _add_all([each for each in ordered if each not in awkward], groups, is_possible):
        if not is_possible((left_over,)):
            raise Unserved(left_over)
        awkward = sorted([*awkward, left_over], key=position.__getitem__)
        sizes = range(len(groups), len(awkward) + 1)
        groups = next(found for most in sizes for found in _divisions(awkward, [], most, is_possible))
    return [tuple(sorted(group, key=position.__getitem__)) for group in groups]


def hardest(machines: Sequence[Machine]) -> frozenset[Machine]:
    """Leave out each machine that runs whatever another runs, because it has the same cards and a newer driver."""
    alike: dict[object, list[Machine]] = {}
    for machine in machines:
        cards = frozenset(gpu.capability for gpu in machine.gpus)
        alike.setdefault((machine.platform, cards, machine.glibc, machine.avx, machine.wsl), []).append(machine)
    return frozenset(min(kind, key=_driver_age) for kind in alike.values())


def _driver_age(machine: Machine) -> tuple[object, ...]:
    """Return a key that sorts the driver that runs the least first."""
    driver = machine.driver
    if driver is None:
        return ()
    # As in `driver_runs`, a version counts only if it goes with the reported CUDA, and a bare branch is its latest.
    version: tuple[int, ...] = ()
    if driver.version and cuda_for_driver(driver.version, windows=machine.windows or machine.wsl) == driver.cuda:
        version = version_tuple(driver.version)
    return version_tuple(driver.cuda), (*version, math.inf)


def _add_all(machines: Sequence[Machine], groups: list[Group], is_possible: IsPossible) -> Machine | None:
    """Add each machine to the first group that can take it. Return the first machine that none can take."""
    for number, group in enumerate(groups):
        groups[number] = _with_most(group, machines, is_possible)
        taken = set(groups[number])
        machines = [each for each in machines if each not in taken]
    return machines[0] if machines else None


def _with_most(group: Group, machines: Sequence[Machine], is_possible: IsPossible) -> Group:
    """Return the group with each of the machines that it can take in turn. Many are tried at once."""
    if not machines or is_possible((*group, *machines)):
        return (*group, *machines)
    if len(machines) == 1:
        return group
    half = len(machines) // 2
    return _with_most(_with_most(group, machines[:half], is_possible), machines[half:], is_possible)


def _divisions(
    rest: Sequence[Machine], groups: list[Group], most: int, is_possible: IsPossible
) -> Iterator[list[Group]]:
    """Yield each way to add the rest of the machines to the groups, with at most `most` groups."""
    if not rest:
        yield groups
        return
    places = [*groups, ()] if len(groups) < most else groups
    for number, group in enumerate(places):
        joined = (*group, rest[0])
        if is_possible(joined):
            yield from _divisions(rest[1:], [*groups[:number], joined, *groups[number + 1 :]], most, is_possible)
