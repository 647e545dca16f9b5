from dataclasses import replace

import pytest

from conda_gpu.machine import choose_machines
from support.wheel_index import make_wheel, serve
from support.world import PYTHONS


def versions(plan, manager=None):
    return {p.name: p.version for p in plan.lock.packages if manager in (None, p.manager)}


def stack(plan):
    (found,) = plan.lock.stacks
    return found.version, found.manager, found.cuda, found.cudnn, found.kernels


@pytest.mark.parametrize(
    ("specs", "gpu", "driver", "expected"),
    [
        ("", "RTX 3060", "580.95.05", ("2.22.0", "pip", "12.9", "9.12.0.46", "native")),
        ("", "RTX 3060", "560.35.05", ("2.22.0", "pip", "12.6", "9.12.0.46", "native")),
        ("", "RTX 3060", "535.104.05", ("2.22.0", "pip", "12.6", "9.12.0.46", "native")),
        ("", "GTX 1080 Ti", "580.95.05", ("2.22.0", "pip", "12.9", "9.10.2.21", "native")),
        ("", "GTX 960M", "580.95.05", ("2.16.2", "pip", "12.9", "8.9.7.29", "native")),
        ("", "H100", "535.104.05", ("2.16.2", "pip", "12.4", "8.9.7.29", "native")),
        ("", "RTX 3060", "470.256.02", ("2.14.0", "conda", "11.8", "8.9.7.29", "native")),
        ("", "Tesla K80", "470.256.02", ("2.13.1", "pip", "11.8", "8.6.0.163", "native")),
        ("", "GTX 1080", "440.33.01", ("2.3.4", "pip", "10.1", "7.6.5.32", "native")),
        ("", "RTX 5090", "580.95.05", ("2.22.0", "pip", "12.9", "9.12.0.46", "jit")),
        ("", ["GTX 750 Ti", "RTX 4090"], "570.124.06", ("2.16.2", "pip", "12.6", "8.9.7.29", "native")),
        ("TensorFlow-GPU=2.8", "RTX 3060", "495.29.05", ("2.8.0", "pip", "11.2", "8.9.7.29", "native")),
        ("tensorflow=2.4", "RTX 2080", None, ("2.4.4", "pip", "11.0", "8.9.7.29", "native")),
        ("tensorflow=2.10 cudatoolkit=11.2 cudnn=8.1", "a100", None, ("2.10.1", "pip", "11.2", "8.1.0.77", "native")),
        ("tensorflow=2.10", "H100", None, ("2.10.1", "pip", "11.8", "8.9.7.29", "jit")),
        ("python=3.7", "RTX 2060", None, ("2.10.1", "pip", "11.8", "8.9.7.29", "native")),
        ("keras=2.2.4", "GTX 1080", None, ("1.15.5", "pip", "10.0", "7.6.5.32", "native")),
        ("tensorflow=*=cuda*", "RTX 3060", None, ("2.14.0", "conda", "11.8", "8.9.7.29", "native")),
        ("tensorflow-hub", "RTX 3060", None, ("2.14.0", "conda", "11.8", "8.9.7.29", "native")),
        ("tensorflow xgboost", "RTX 3060", None, ("2.22.0", "pip", "12.6", "9.12.0.46", "native")),
    ],
)
def test_the_stack_fits_the_machine_and_the_request(planner, specs, gpu, driver, expected):
    plan = planner(specs, gpu, driver)
    assert stack(plan) == expected
    # A wheel under TensorFlow 2.10 has a limit on protobuf, which conda learns only after its first solve.
    assert len(planner.solves) == (2 if expected[0] == "2.10.1" else 1)
    assert any("PTX" in warning for warning in plan.warnings) == (expected[-1] == "jit")


def test_an_old_release_gets_its_caps_its_keras_and_a_source_package(planner):
    plan = planner("tensorflow-gpu=1.15", "GTX 1080 Ti")
    assert versions(plan, "pip") == {"tensorflow-gpu": "1.15.5", "keras": "2.3.1", "gast": "0.2.2"}
    assert versions(plan, "conda").items() >= {"python": "3.7.8", "protobuf": "3.20.3", "h5py": "2.10.0"}.items()


def test_other_dependencies_are_of_the_wheels_time_and_the_users_own_are_not(planner):
    assert versions(planner("tensorflow=2.8"))["absl-py"] == "1.0.0"
    assert versions(planner("tensorflow=2.8", pip=["absl-py"]))["absl-py"] == "2.3.0"


def test_conda_packages_stay_inside_the_wheels_limits(planner):
    assert versions(planner("tensorflow=2.8 pandas"), "conda").items() >= {"numpy": "1.26.4", "pandas": "1.5.3"}.items()


def test_conda_learns_the_limit_of_a_wheel_further_down(planner):
    assert versions(planner("tensorflow=2.10"), "conda")["protobuf"] == "3.19.6"


def test_python_steps_down_to_what_a_distant_dependency_has(planner):
    plan = planner("old-tool")
    assert (plan.lock.python, stack(plan)[0]) == ("3.8.8", "2.13.1")


def test_the_newest_python_is_taken(planner):
    assert planner().lock.python == max(PYTHONS, key=lambda python: int(python[2:])) + ".8"


@pytest.mark.parametrize(
    ("specs", "ptxas"),
    [
        ("tensorflow=2.13", "nvidia-cuda-nvcc-cu11"),
        ("tensorflow=2.14", "nvidia-cuda-nvcc-cu11"),
        ("", "cuda-nvcc-tools"),
        ("tensorflow=2.10", None),
    ],
)
def test_ptxas_comes_from_2_11_on(planner, specs, ptxas):
    assert [name for name in versions(planner(specs)) if "nvcc" in name] == ([ptxas] if ptxas else [])


def test_the_extra_takes_nvidias_wheels_with_a_cudnn_for_the_card(planner):
    plan = planner(gpu="Tesla V100", pip=["tensorflow[and-cuda]"])
    assert versions(plan, "pip")["nvidia-cudnn-cu12"] == "9.10.2.21"
    assert not {"cudnn", "cuda-version"} & set(versions(plan, "conda"))


def test_a_wheel_that_asks_for_tensorflow_brings_no_second_copy(planner):
    plan = planner("tensorflow=1.15", "GTX 1080", pip=["tensorflow-extras"])
    assert [name for name in versions(plan) if name.startswith("tensorflow")] == ["tensorflow-extras", "tensorflow-gpu"]


def test_windows_gets_2_10_with_its_dlls_and_a_word_on_wsl(planner):
    plan = planner(gpu="RTX 4060", platform="win-64")
    assert stack(plan)[0] == "2.10.1"
    assert {"libzlib-wapi", "vs2015_runtime"} <= set(versions(plan, "conda"))
    assert all("win" in p.url for p in plan.lock.packages if p.name in ("tensorflow", "python"))
    assert plan.reasons[0].why == "the last with a GPU build for win-64"
    assert any("WSL2" in line for line in plan.advice)


def test_each_choice_has_its_reason(planner):
    reasons = {reason.name: reason.why for reason in planner(gpu="GTX 960M").reasons}
    assert "2.17 has no code for the GeForce GTX 960M" in reasons["tensorflow"]
    assert {"CUDA", "cuDNN", "ptxas", "keras", "python", "numpy"} <= set(reasons)
    assert "9.11" in next(reason.why for reason in planner(gpu="GTX 1080").reasons if reason.name == "cuDNN")


def test_an_old_glibc_and_a_processor_without_avx_change_the_choice(planner):
    assert stack(planner(glibc="2.17"))[0] == "2.20.0"
    (machine,) = choose_machines(files=[], gpus=["RTX 3060"], driver=None, platform="linux-64", glibc=None)
    assert stack(planner(machines=[replace(machine, avx=False)]))[:2] == ("2.14.0", "conda")


def test_cpu_is_given_only_when_asked_for(planner):
    plan = planner(cpu=True)
    assert stack(plan) == ("2.22.0", "pip", None, None, "none")
    assert "tensorflow-cpu" in versions(plan)
    assert not [name for name in versions(plan) if "cud" in name]


def test_allow_unsupported_turns_the_refusal_into_a_warning(planner):
    plan = planner("tensorflow=1.15", "RTX 3090", allow_unsupported=True)
    assert stack(plan)[:3] == ("1.15.5", "pip", "10.0")
    assert "CUDA 10.0" in plan.warnings[0]
    assert stack(planner("tensorflow=2.22", driver="470.256.02", allow_unsupported=True))[0] == "2.22.0"


def test_a_release_newer_than_the_catalogue_is_judged_by_its_metadata(planner, tmp_path):
    extra = ["nvidia-cuda-runtime-cu12>=12.9", "nvidia-cudnn-cu12>=9.12,<10"]
    make_wheel(tmp_path, "tensorflow", "2.99.0", requires=[f"{each}; extra == 'and-cuda'" for each in extra])
    make_wheel(tmp_path, "keras", "3.12.0")
    with serve(tmp_path) as index:
        plan = planner(driver="560.35.05", index=index.url)
        assert stack(plan)[:4] == ("2.99.0", "pip", "12.9", "9.12.0.46")
        assert any("unverified" in warning for warning in plan.warnings)
        assert planner.refusal("tensorflow=2.99", "GTX 1080", index=index.url).cause.value == "card-too-old"


def test_condas_builds_serve_with_a_warning_when_the_index_is_down(planner, tmp_path):
    with serve(tmp_path, status=500) as index:
        plan = planner(cpu=True, index=index.url)
        assert stack(plan)[:2] == ("2.19.1", "conda")
        assert any("Only conda's builds" in warning for warning in plan.warnings)
        assert planner.refusal("tensorflow=2.8", index=index.url).cause.value == "download-failed"
