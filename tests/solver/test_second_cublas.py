"""A wheel that loads only cuBLAS gets its own beside another CUDA, where one CUDA would cost a release."""

import pytest

from support.memory_world import World, versions


@pytest.fixture
def world():
    world = World()
    world.wheels.add("nvidia-cublas-cu12", "12.9.1.4")
    world.wheels.add("ctranslate2", "4.9.5")
    world.wheels.add("speech", "1.0", ["ctranslate2"])
    return world


def test_beside_another_cuda_the_framework_keeps_its_release(world):
    outcome = world.solve(["tensorflow=2.14"], ["speech"])
    assert outcome.solution.runtime.cuda == "11.8"
    assert {"ctranslate2": "4.9.5", "nvidia-cublas-cu12": "12.9.1.4"}.items() <= versions(outcome).items()


def test_on_its_own_cuda_it_gets_no_second_cublas(world):
    assert "nvidia-cublas-cu12" not in versions(world.solve(["tensorflow"], ["speech"]))


def test_a_second_cublas_is_no_way_round_an_old_driver(world):
    assert world.solve(["tensorflow=2.14"], ["speech"], driver="470.256.02").solution is None
