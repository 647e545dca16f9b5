"""Plain conda in an environment that conda-gpu did not make."""

import pytest

from support import standin

K80, GTX_1080 = ("Tesla K80", "3.7", 11441), ("GeForce GTX 1080", "6.1", 8192)


@pytest.fixture
def solve(conda, driver):
    def run(*specs, **machine):
        over = standin.variables(driver, **machine) | {"STANDIN_TRACE": "1", "CONDA_OVERRIDE_CUDA": None}
        done = conda("create", "-n", "plain", "--dry-run", "--json", *specs, **over)
        assert (done.status, done.json["success"]) == (0, True), done
        return done.err

    return run


@pytest.mark.parametrize(
    ("specs", "machine", "words"),
    [
        (["tensorflow=2.19"], {}, "a CPU build of TensorFlow 2.19.1"),
        (["tensorflow=2.14"], {"gpus": [K80], "driver": "470.256.02", "cuda": "11.4"}, "cuDNN 8.9"),
        (["cudnn=9.12"], {"gpus": [GTX_1080]}, "GTX 1080"),
        (["cudatoolkit=10.0"], {}, "CUDA 10.0 has no code"),
        (["cudatoolkit"], {"gpus": []}, "no NVIDIA card"),
        (["cudatoolkit"], {"fault": "mismatch"}, "driver"),
    ],
)
def test_a_stack_that_cannot_use_the_card_gets_one_warning(solve, specs, machine, words):
    said = solve(*specs, **machine)
    assert said.count("conda-gpu warning") == 1
    assert words in said
    assert "conda gpu-create -n plain" in said


def test_a_stack_that_fits_gets_none(solve):
    assert "conda-gpu" not in solve("tensorflow=2.14")


def test_a_solve_with_no_gpu_package_never_asks_the_driver(solve):
    assert "nvml" not in solve("pandas")


def test_a_setting_turns_the_warning_off(conda, solve):
    conda.configure(plugins={"gpu_warnings": False})
    assert "conda-gpu" not in solve("tensorflow=2.19")
