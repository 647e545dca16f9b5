"""PyTorch, JAX, CuPy, several at once, and GPU packages that are no framework."""

import pytest
from packaging.requirements import Requirement

from support.wheel_index import serve

PASCAL = {"gpu": "GTX 1080 Ti", "driver": "580.95.05"}


def stacks(plan):
    return [(each.name, each.version, each.manager, each.cuda, each.cudnn) for each in plan.lock.stacks]


def held(plan):
    return {package.name: package.build or package.version for package in plan.lock.packages}


@pytest.fixture(scope="module")
def vendor(world):
    with serve(world / "vendor") as index:
        yield {"settings": {"project_indexes": dict.fromkeys(["torch", "torchvision"], index.url)}}


@pytest.mark.parametrize(
    ("specs", "options", "expected"),
    [
        ("pytorch", {}, ("pytorch", "2.14.0", "pip", "13.0", "9.24.0.43")),
        ("Torch", PASCAL, ("pytorch", "2.10.0", "conda", "12.9", "9.10.2.21")),
        ("lightning", {}, ("pytorch", "2.10.0", "conda", "12.9", "9.12.0.46")),
        ("", {"pip": ["timm"]}, ("pytorch", "2.14.0", "pip", "13.0", "9.24.0.43")),
        ("pytorch<2.14", {"pip": ["torch"]}, ("pytorch", "2.8.0", "pip", "12.8", "9.10.2.21")),
        ("pytorch", {"gpu": "GTX 1080", "driver": "440.33.01"}, ("pytorch", "1.12.1", "pip", "10.2", "7.6")),
        ("pytorch pytorch-cuda=12.4", {}, ("pytorch", "2.5.1", "conda", "12.4", "9.1.0")),
        ("pytorch", {"gpu": "H100", "platform": "linux-aarch64"}, ("pytorch", "2.14.0", "pip", "13.0", "9.24.0.43")),
        ("jax", PASCAL, ("jax", "0.12.0", "pip", "12.9", "9.10.2.21")),
        ("jax=0.7", PASCAL, ("jax", "0.7.2", "conda", "12.9", "9.10.2.21")),
        ("", {"pip": ["jax[cuda12]"], **PASCAL}, ("jax", "0.12.0", "pip", "12.9", "9.10.2.21")),
        ("cupy", {}, ("cupy", "14.0.0", "pip", "13.0", None)),
        ("cupy", PASCAL, ("cupy", "14.0.0", "pip", "12.9", None)),
        ("cupy-cuda12x", {}, ("cupy", "14.0.0", "pip", "12.9", None)),
        ("cupy", {"driver": "550.54.15"}, ("cupy", "14.0.0", "pip", "12.4", None)),
        ("cupy", {"gpu": "GTX 1080", "driver": "418.39"}, ("cupy", "9.6.0", "pip", "10.1", None)),
    ],
)
def test_each_framework_gets_a_build_for_the_card(planner, specs, options, expected):
    plan = planner(specs, **options)
    assert stacks(plan) == [expected]
    assert plan.lock.stacks[0].kernels == "native"
    assert not [name for name, build in held(plan).items() if "cpu" in build or "tensorflow" in name]


def test_torchvision_is_the_twin_of_the_framework(planner, vendor):
    assert held(planner("torchvision"))["torchvision"] == "0.29.0"
    assert held(planner("pytorch torchvision", **PASCAL))["torchvision"] == "cuda129_0"
    assert held(planner("torchvision=0.23"))["torch"] == "2.8.0"
    plan = planner("pytorch torchvision", **PASCAL, **vendor)
    assert (held(plan)["torch"], held(plan)["torchvision"]) == ("2.14.0+cu126", "0.29.0+cu126")
    assert held(plan)["nvidia-cudnn-cu12"] == "9.10.2.21"


def test_windows_never_gets_the_cpu_wheel(planner, vendor):
    refusal = planner.refusal("pytorch", platform="win-64")
    assert (refusal.cause.value, "--vendor-index" in str(refusal)) == ("not-in-channels", True)
    assert held(planner("pytorch", "RTX 5070", platform="win-64", **vendor))["torch"] == "2.14.0+cu130"
    assert held(planner(platform="win-64", pip=["torch==2.14.0+cu126"], **vendor))["torch"] == "2.14.0+cu126"


def test_pips_constraints_are_honoured(planner):
    constraints = {"constraints": (Requirement("torch<2.14"),)}
    assert stacks(planner(pip=["torch"], settings=constraints))[0][1] == "2.8.0"
    assert "torch<2.14" in planner.refusal("pytorch=2.14", settings=constraints).message


def test_several_frameworks_share_one_cuda_and_one_cudnn(planner):
    plan = planner("pytorch tensorflow jax cupy", **PASCAL)
    assert [name for name, *_ in stacks(plan)] == ["tensorflow", "pytorch", "jax", "cupy"]
    assert {each[3:] for each in stacks(plan)} == {("12.9", "9.10.2.21")}
    assert [name for name in held(plan) if "cudnn" in name] == ["cudnn"]


@pytest.mark.parametrize(
    ("specs", "framework"), [("keras", "tensorflow"), ("keras jax", "jax"), ("keras torchvision", "pytorch")]
)
def test_keras_goes_on_the_back_end_that_is_named(planner, specs, framework):
    plan = planner(specs)
    assert ([each.name for each in plan.lock.stacks], "keras" in held(plan)) == ([framework], True)


def test_another_gpu_package_gets_its_gpu_build_and_no_framework(planner):
    plan = planner("xgboost", **PASCAL)
    assert (plan.lock.stacks, held(plan)["xgboost"]) == ((), "cuda_0")
    assert planner.refusal("xgboost", "Tesla K80").cause.value == "card-too-old"


def test_cuda_alone_is_fitted_to_the_card(planner):
    found = {package.name: package.version for package in planner("cudnn", **PASCAL).lock.packages}
    assert (found["cuda-version"], found["cudnn"]) == ("12.9", "9.10.2.21")
    assert planner.refusal("cuda-version=13.0", **PASCAL).cause.value == "card-too-old"


@pytest.mark.parametrize(
    ("specs", "options", "cause", "words", "nearest"),
    [
        ("pytorch=2.5", {"gpu": "RTX 5090"}, "card-too-new", "RTX 5090", ("pytorch=2.8",)),
        ("pytorch=2.13", {}, "not-in-channels", "--vendor-index", ("pytorch=2.14",)),
        ("pytorch cpuonly", {}, "conflict", "--cpu", ("pytorch",)),
        ("pytorch=1.12 keras", {"gpu": "GTX 1080"}, "conflict", "keras", ("pytorch=2.5", "keras")),
        (
            "pytorch=2.14 tensorflow",
            {},
            "conflict",
            "no CUDA, cuDNN and Python in common",
            ("pytorch=2.10", "tensorflow"),
        ),
        ("jax", {"platform": "win-64"}, "no-gpu-build", "WSL2", None),
        ("cupy=14", {"driver": "470.256.02"}, "driver-too-old", "525.60.13", None),
        ("cupy", {"cpu": True}, "conflict", "CuPy", None),
    ],
)
def test_refusals(planner, specs, options, cause, words, nearest):
    refusal = planner.refusal(specs, **options)
    assert (refusal.cause.value, words in str(refusal)) == (cause, True), refusal
    assert next((each.specs for each in refusal.alternatives if each.specs), None) == nearest


def test_a_skipped_index_is_among_the_plans_warnings(planner, tmp_path):
    with serve(tmp_path, lacking=403) as extra:
        plan = planner(pip=["torch"], settings={"extra_index_urls": (extra.url,)})
    assert [warning for warning in plan.warnings if extra.url in warning and "403" in warning]
