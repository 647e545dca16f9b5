"""A bare name gets the project that was built for the machine's CUDA. Some rows count only for a requested package."""

import pytest

from conda_gpu.errors import Cause
from conda_gpu.explain import warnings
from conda_gpu.solver.diagnosis import main_conflict
from conda_gpu.solver.problem import Preferred
from support.memory_world import World, versions

OLD_DRIVER = "535.104.05"


@pytest.fixture
def world():
    world = World()
    world.channels.add("cuda-version", "13.0")
    for name, version in (("xgboost", "3.2.0"), ("xgboost", "3.3.0"), ("xgboost", "3.5.0"), ("xgboost-cu12", "3.4.1")):
        world.wheels.add(name, version)
    world.wheels.add("numba-cuda", "0.30.4")
    for name in ("mxnet", "mxnet-cu117"):
        world.wheels.add(name, "1.9.1")
    world.wheels.add("triton", "3.4.0")
    world.wheels.add("speech", "1.0", ["triton", "mxnet"])
    return world


@pytest.mark.parametrize(
    ("requirement", "card", "driver", "expected"),
    [
        ("xgboost", "8.6", "580.95.05", {"xgboost": "3.5.0"}),
        ("xgboost", "8.6", OLD_DRIVER, {"xgboost-cu12": "3.4.1"}),
        ("xgboost", "6.1", OLD_DRIVER, {"xgboost": "3.2.0"}),
        ("xgboost<3.4", "8.6", OLD_DRIVER, {"xgboost": "3.3.0"}),
        ("mxnet==1.9.1", "8.6", OLD_DRIVER, {"mxnet-cu117": "1.9.1"}),
    ],
)
def test_the_variant_with_the_newest_release_that_fits_is_taken(world, requirement, card, driver, expected):
    outcome = world.solve(pip=[requirement], card=card, driver=driver)
    assert {name: version for name, version in versions(outcome).items() if name[:3] in ("xgb", "mxn")} == expected
    assert outcome.problem.request.source.pip == (requirement,)


def test_the_installed_variant_stays_after_a_driver_upgrade(world):
    outcome = world.solve(pip=["xgboost"], preferred=Preferred(wheels={"xgboost-cu12": "3.4.1"}))
    assert "xgboost-cu12" in versions(outcome)


@pytest.mark.parametrize(
    ("specs", "requirement", "card", "variant"),
    [
        ((), "numba-cuda", "8.6", "numba-cuda[cu13]"),
        ((), "numba-cuda", "6.1", "numba-cuda[cu12]"),
        ((), "numba-cuda[cu12]", "8.6", "numba-cuda[cu12]"),
        (["tensorflow"], "numba-cuda", "8.6", "numba-cuda[cu12]"),
    ],
)
def test_the_extra_and_the_runtime_are_of_one_cuda(world, specs, requirement, card, variant):
    outcome = world.solve(specs, [requirement], card=card)
    assert [str(each) for each in outcome.problem.request.requirements("other")] == [variant]
    assert outcome.solution.runtime.cuda[:2] == variant[-3:-1]


def test_a_name_with_no_variant_for_the_card_is_refused_and_does_not_get_its_cpu_build(world):
    outcome = world.solve(pip=["mxnet"], card="12.0")
    assert outcome.solution is None and main_conflict(outcome).cause is Cause.CARD_TOO_NEW


def test_triton_limits_the_cards_only_where_it_is_requested(world):
    assert main_conflict(world.solve(pip=["triton"], card="6.1")).cause is Cause.CARD_TOO_OLD
    assert versions(world.solve(pip=["speech"], card="6.1"))["triton"] == "3.4.0"


def test_a_cpu_build_that_comes_as_a_dependency_is_warned_of_with_the_way_out(world):
    outcome = world.solve(pip=["speech"])
    assert [each for each in warnings.of_solution(outcome, outcome.solution) if "--pip mxnet" in each]
