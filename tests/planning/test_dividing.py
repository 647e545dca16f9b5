"""Dividing a fleet, held against trying every division, and against the judge."""

import random
from itertools import product

import pytest

from conda_gpu import fit
from conda_gpu.catalogue import cuda
from conda_gpu.catalogue.drivers import cuda_for_driver
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.facts.locks import CAPABILITIES
from conda_gpu.model import Capability, Driver, Gpu, Libraries, Machine
from conda_gpu.workflows import dividing

DRIVERS = ("450.36.06", "450.80.02", "470.82", "520.61", "525.60.13", "535", "535.54", "550.54.15", "570.26", "580.95")


def machine(name, capability, driver="580.95"):
    return Machine("linux-64", Driver(driver, cuda_for_driver(driver, windows=False)), (Gpu(name, capability),))


def sharing(stacks):
    """Return a test of whether some machines have a stack in common."""
    return lambda group: bool(set.intersection(*(stacks[each] for each in group)))


@pytest.mark.parametrize("seed", range(60))
def test_no_division_has_fewer_groups(seed):
    chance = random.Random(seed)
    machines = [machine(str(n), chance.choice(CAPABILITIES), chance.choice(DRIVERS)) for n in range(7)]
    stacks = {each: set(chance.sample(range(6), chance.randint(1, 3))) for each in machines}
    groups = dividing.fewest(machines, sharing(stacks))
    assert sorted(map(machines.index, sum(groups, ()))) == list(range(7))
    assert all(map(sharing(stacks), groups))
    for chosen in product(range(6), repeat=len(groups) - 1):
        assert not all(stacks[each].intersection(chosen) for each in machines)


def test_machines_that_fit_anywhere_do_not_multiply_the_questions():
    machines = [machine(str(n), Capability(9, 0) if n < 60 else Capability(3, 7)) for n in range(63)]
    stacks = {each: {0, 1, 2} if n < 60 else {n - 60} for n, each in enumerate(machines)}
    asked = set()

    def is_possible(group):
        asked.add(frozenset(group))
        assert len(asked) < 5 * len(machines)
        return sharing(stacks)(group)

    assert list(map(len, dividing.fewest(machines, is_possible))) == [61, 1, 1]


def test_a_machine_that_nothing_serves_is_named():
    machines = [machine(name, Capability(8, 6)) for name in "abc"]
    with pytest.raises(dividing.Unserved) as raised:
        dividing.fewest(machines, sharing(dict(zip(machines, ({1}, set(), {2}), strict=True))))
    assert raised.value.machine == machines[1]


@pytest.mark.parametrize("name", sorted(frameworks()))
def test_what_fits_the_hardest_machines_fits_them_all(name):
    chance, framework = random.Random(name), frameworks()[name]
    builds = [build for release in framework.releases for build in framework.release_wheels(release, "linux-64")]
    fitting = 0
    for _ in range(400):
        facts, card = chance.choice(builds).facts, chance.choice(CAPABILITIES)
        runtime = Libraries(chance.choice(cuda.toolkits(facts.needs.cuda or "*") or ["12.4"]))
        runtime = Libraries(runtime.cuda, next(iter(cuda.cudnn_samples(facts.needs.cudnn, runtime.cuda)), None))
        machines = [machine(driver, card, driver) for driver in chance.sample(DRIVERS, 3)]
        if not fit.conflict([facts], runtime, list(dividing.hardest(machines))):
            fitting += 1
            assert fit.conflict([facts], runtime, machines) is None
    assert fitting > 10
