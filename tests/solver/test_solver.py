"""The solver over sources in memory. Any use of a socket or a child process fails the test."""

import socket
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu import conflicts, fit
from conda_gpu.catalogue.gpu_packages import gpu_package
from conda_gpu.catalogue.ranges import contains
from conda_gpu.errors import Cause
from conda_gpu.explain import refusals
from conda_gpu.explain.alternatives import nearest_request
from conda_gpu.model import Capability, Libraries
from conda_gpu.solver.diagnosis import main_conflict
from conda_gpu.solver.problem import Preferred
from support.memory_world import World, versions


@pytest.fixture(autouse=True, scope="module")
def no_io():
    def refuse(*arguments, **options):
        raise AssertionError("the solver did I/O of its own")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", refuse)
        patch.setattr(subprocess, "Popen", refuse)
        yield


@pytest.fixture
def world():
    return World()


def test_the_newest_stack_takes_one_solve(world):
    outcome = world.solve()
    assert (versions(outcome)["tensorflow"], outcome.solution.runtime.versions) == ("2.20.0", ("12.9", "9.10.2.21"))
    assert (world.channels.solves, outcome.problem.request.by_default) == (1, True)


def test_a_failure_comes_back_as_data(world):
    outcome = world.solve(["tensorflow=2.20"], driver="470.256.02")
    conflict = main_conflict(outcome)
    assert (outcome.solution, conflict.cause, conflict.driver) == (None, Cause.DRIVER_TOO_OLD, "525.60.13")
    assert ([str(build) for build in conflict.builds], world.channels.solves) == (["TensorFlow 2.20.0"], 0)


def test_a_dependency_with_no_code_for_the_card_steps_back(world):
    world.wheels.add("app", "1.0", ["kernels"])
    world.add("kernels", "1.0", sass="60 70")
    world.add("kernels", "2.0", sass="75 80")
    assert versions(world.solve(pip=["app"], card="6.1"))["kernels"] == "1.0"
    assert versions(world.solve(pip=["app"], card="8.6"))["kernels"] == "2.0"


def test_a_packages_need_goes_back_into_the_choice_of_cuda(world):
    world.add("kernels", "2.0", sass="80", needs_cuda="12.6.*")
    outcome = world.solve(pip=["kernels"])
    assert (outcome.solution.runtime.cuda, versions(outcome)["kernels"], world.channels.solves) == ("12.6", "2.0", 2)


def test_a_release_for_another_cuda_gives_way_to_one_for_the_frameworks(world):
    world.add("kernels", "1.0", sass="80", needs_cuda="12.*")
    world.add("kernels", "2.0", sass="80", needs_cuda="13.*")
    found = versions(world.solve(pip=["kernels"]))
    assert (found["tensorflow"], found["kernels"]) == ("2.20.0", "1.0")


def test_the_framework_steps_back_for_a_package_that_has_only_an_older_cuda(world):
    world.add("kernels", "1.0", sass="80", needs_cuda="11.*")
    outcome = world.solve(pip=["kernels"])
    assert (versions(outcome)["tensorflow"], outcome.solution.runtime.cuda) == ("2.14.0", "11.8")


def test_a_pin_that_cannot_fit_is_refused_by_name_with_the_nearest_request(world):
    world.add("kernels", "1.0", sass="60 70")
    world.add("kernels", "2.0", sass="75 80")
    outcome = world.solve(pip=["kernels==2.0"], card="6.1")
    conflict = main_conflict(outcome)
    assert (conflict.cause, conflict.packages) == (Cause.CARD_TOO_OLD, ("kernels",))
    assert isinstance(conflict.detail, conflicts.NoCode)
    refusal = refusals.refusal(outcome, conflict, nearest_request(outcome, conflict))
    assert refusal.message == "kernels 2.0 has no code for the Card (compute 6.1)."
    assert [each.pip for each in refusal.alternatives] == [("kernels",)]
    assert versions(world.solve(pip=["kernels==2.0"], card="6.1", allow_unsupported=True))["kernels"] == "2.0"


def test_a_wheel_with_rows_takes_one_solve_and_no_framework(world):
    for each in ("1.23.2", "1.26.0", "1.29.0"):
        world.wheels.add("onnxruntime-gpu", each)
    outcome = world.solve(pip=["onnxruntime-gpu"], card="6.1")
    assert (versions(outcome)["onnxruntime-gpu"], outcome.solution.runtime.cuda) == ("1.26.0", "12.9")
    assert (outcome.solution.builds, world.channels.solves) == ((), 1)


def test_a_wheels_pin_of_the_framework_is_where_the_search_starts(world):
    world.wheels.add("server", "1.0")
    world.wheels.add("server", "2.0", ["tensorflow==2.14.0"])
    found = versions(world.solve(pip=["server"]))
    assert (found["server"], found["tensorflow"], world.channels.solves) == ("2.0", "2.14.0", 1)


def test_an_older_release_is_not_held_to_the_gpu_wheels_of_the_newest(world):
    world.wheels.add("onnxruntime-gpu", "1.29.0")
    world.wheels.add("server", "1.0", ["tensorflow==2.14.0"])
    world.wheels.add("server", "2.0", ["tensorflow==2.20.0", "onnxruntime-gpu>=1.29"])
    assert versions(world.solve(pip=["server"], card="6.1"))["server"] == "1.0"


def test_a_release_older_than_the_rows_is_not_taken_in_place_of_one_that_fits(world, monkeypatch):
    for each in ("0.0.1", "1.26.0"):
        world.wheels.add("onnxruntime-gpu", each)
    newest_first = world.wheels.versions
    resolve = world.wheels.resolve

    def oldest_first(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(world.wheels, "versions", lambda name: newest_first(name)[::-1])
            return resolve(*arguments, **options)

    world.wheels.resolve = oldest_first
    assert versions(world.solve(pip=["onnxruntime-gpu"]))["onnxruntime-gpu"] == "1.26.0"


def test_the_framework_steps_back_to_a_release_that_a_row_allows(world):
    world.wheels.add("tensorflow-addons", "0.23.0")
    found = versions(world.solve(["tensorflow"], pip=["tensorflow-addons"]))
    assert (found["tensorflow"], world.channels.solves) == ("2.14.0", 1)


def test_an_extension_that_pins_another_release_of_its_framework_costs_no_solve(world):
    world.wheels.add("tensorflow-text", "2.14.0", ["tensorflow>=2.14,<2.15"])
    world.wheels.add("app", "1.0", ["tensorflow-text"])
    found = versions(world.solve(["tensorflow"], pip=["app"]))
    assert (found["tensorflow"], world.channels.solves) == ("2.14.0", 1)


@pytest.mark.parametrize(("card", "has_code"), [("6.1", False), ("7.0", True)])
def test_bitsandbytes_on_cuda_12_9_is_only_for_cards_that_its_library_serves(card, has_code):
    known = gpu_package("bitsandbytes")
    facts = known.facts("bitsandbytes", "0.50.0", known.release("0.50.0", "linux-64"), [Capability.parse(card)])
    assert (contains(facts.needs.cuda, "12.9"), contains(facts.needs.cuda, "12.6")) == (has_code, True)


def test_preferred_versions_stay_and_only_retained_orphans_do(world):
    world.channels.add("orphan", "1.0")
    records = {each.name: each for name in ("orphan", "cuda-version=12.6") for each in world.channels.matching(name)}
    solve_as_conda_does = world.channels.solve
    world.channels.solve = lambda *given, **options: (*solve_as_conda_does(*given, **options), records["orphan"])
    for retained in (frozenset(), frozenset({"orphan"})):
        found = versions(world.solve(preferred=Preferred(records, retained=retained)))
        assert (found["cuda-version"], "orphan" in found) == ("12.6", bool(retained))


architectures = st.sets(st.sampled_from(["60", "70", "75", "80", "90"]), min_size=1).map(sorted).map(" ".join)
releases = st.lists(st.tuples(architectures, st.sampled_from([None, "11.*", "12.*", "12.6.*", "13.*"])), max_size=3)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(releases.filter(bool), st.sampled_from(["6.1", "7.5", "8.6"]), st.sampled_from(["535.104.05", "580.95.05"]))
def test_every_package_of_a_solution_fits_and_a_release_that_fits_is_found(releases, card, driver):
    world = World()
    for number, (sass, needs_cuda) in enumerate(releases):
        world.add("kernels", f"{number}.0", sass, needs_cuda)
    outcome = world.solve(pip=["kernels"], card=card, driver=driver)
    machines = outcome.problem.machines
    runtimes = [Libraries(version) for version in ("11.8", "12.6", "12.9")]
    can_fit = any(
        not fit.conflict([facts], runtime, machines) for facts in world.facts.values() for runtime in runtimes
    )
    assert bool(outcome.solution) == can_fit
    if outcome.solution:
        facts = [package.facts for package in outcome.solution.packages if package.facts]
        assert facts and not fit.conflict(facts, outcome.solution.runtime.versions, machines)
    else:
        assert main_conflict(outcome).packages == ("kernels",)
