"""What a beginner reads: the reasons in a plan, refusals, and gpu-info."""

import pytest

from conda_gpu import conflicts
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.catalogue.ranges import pythons_in
from conda_gpu.errors import Cause
from conda_gpu.explain import conflicts as wording
from conda_gpu.explain import survey
from conda_gpu.explain.warnings import of_kernel_compilers
from conda_gpu.machine import choose_machines
from conda_gpu.model import Capability, Driver, Gpu, Machine, Package


def test_every_kind_of_conflict_has_words():
    assert set(conflicts.Detail.__subclasses__()) == set(wording._words.registry) - {object}


@pytest.mark.parametrize(
    ("specs", "gpu", "driver"),
    [
        ("", "GTX 960M", None),
        ("pytorch torchvision", "RTX 3060", "535.104.05"),
        ("old-tool", "RTX 3060", None),
        ("tensorflow xgboost", ["GTX 750 Ti", "RTX 4090"], "570.124.06"),
    ],
)
def test_each_row_has_one_short_reason(planner, specs, gpu, driver):
    for reason in planner(specs, gpu, driver).reasons:
        assert len(reason.why) <= 70 and not {";", "+"} & set(reason.why), reason


def test_the_plan_says_why_the_default_framework_is_there(planner):
    assert any("TensorFlow is the default" in line for line in planner("tqdm").advice)
    assert not any("default" in line for line in planner("tensorflow tqdm").advice)


def test_the_plan_and_gpu_info_name_the_same_releases(planner):
    (machine,) = choose_machines(files=[], gpus=["RTX 3060"], driver="535.104.05", platform="linux-64", glibc=None)
    plan, row = planner("pytorch", machines=[machine]), survey.newest(frameworks()["pytorch"], machine)
    assert plan.lock.stacks[0].version.startswith(f"{row.shown_version}.")
    assert plan.reasons[0].why == row.reason == "2.11 needs driver 580.65.06"
    assert plan.advice == row.advice
    assert row.advice == (f"PyTorch {row.version} is available from PyTorch's own index: add --vendor-index.",)


@pytest.mark.parametrize(
    ("specs", "pip", "expected"),
    [
        ("pytroch tqdm", [], (("pytorch", "tqdm"), None)),
        ("tensorflwo=2.20", [], (("tensorflow=2.20",), None)),
        ("einops", [], ((), ("einops",))),
        ("tensorflow", ["old-tool"], (("tensorflow", "old-tool"), ())),
    ],
)
def test_an_unknown_name_gets_a_request_that_works(planner, specs, pip, expected):
    first = planner.refusal(specs, pip=pip).alternatives[0]
    assert (first.specs, first.pip) == expected
    assert first.document()["specs"] == list(expected[0])
    assert planner(first.specs, pip=first.pip or ()).lock.stacks


@pytest.mark.parametrize("name", ["pytroch", "no-such-thing"])
def test_a_wheel_that_does_not_exist_is_not_advised(planner, name):
    assert "--pip" not in str(planner.refusal(name))


def test_a_package_with_only_source_is_named_with_what_builds_it(planner):
    refusal = planner.refusal(pip=["docopt"])
    assert refusal.message == "docopt has no wheel for linux-64, only source code."
    assert '--pip "docopt --no-binary :all:"' in refusal.alternatives[0].note


@pytest.mark.parametrize(("versions", "words"), [(">=3.9", "3.9 and newer"), (">=3.9,<3.12", "3.9 to 3.11")])
def test_the_pythons_of_a_package_are_given_without_ones_that_do_not_exist(versions, words):
    conflict = conflicts.Conflict(Cause.CONFLICT, conflicts.NoBuildForPython("tool", pythons_in(versions)))
    assert wording._words(conflict.detail, conflict).startswith(f"tool has builds for Python {words},")


def test_a_refusal_says_that_tensorflow_was_not_asked_for_and_offers_a_request_without_it(planner):
    refusal = planner.refusal("old-tool", "RTX 5090")
    assert refusal.message.startswith("old-tool cannot be installed beside TensorFlow, which is added when")
    first = refusal.alternatives[0]
    assert not planner(first.specs, "RTX 5090").lock.stacks and "old-tool" in first.specs


def test_a_gpu_package_that_the_driver_rules_out_is_blamed_on_the_driver(planner):
    refusal = planner.refusal("tensorflow xgboost", driver="470.256.02")
    assert (refusal.cause.value, refusal.message.split()[0]) == ("driver-too-old", "xgboost")
    assert "Python" not in refusal.message and "--cpu" not in str(refusal)


def test_a_conda_package_for_another_cuda_than_the_frameworks_is_named(planner):
    refusal = planner.refusal("pytorch=2.10 xgboost", "RTX 3060", "580.95.05")
    assert "xgboost needs CUDA 12.6.*, and PyTorch 2.10.0 allows only CUDA 12.9" in refusal.message


@pytest.mark.parametrize(("card", "warned"), [("6.1", ["fused"]), ("8.6", [])])
def test_a_package_that_depends_on_triton_is_named_on_a_card_that_triton_does_not_know(card, warned):
    users = [Package(name, "1", "pip", "", dependencies={"triton": "*"}) for name in ("torch", "fused")]
    machine = Machine("linux-64", Driver("580.95.05", "13.0"), (Gpu(card, Capability.parse(card)),))
    said = of_kernel_compilers([*users, Package("triton", "3.6.0", "conda", "")], [machine])
    assert [text.partition(" depends on triton, which cannot compile for")[0] for text in said] == warned
