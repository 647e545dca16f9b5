"""Real environments, built by the product over the stand-in driver. `python dev.py builds [-k 2.10]`."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from conda_gpu import lockfile
from conda_gpu.catalogue.cuda import libraries
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.environment.checking import check
from conda_gpu.environment.layout import Layout
from conda_gpu.model import Capability
from conda_gpu.scanner import exempt, scan_files, support
from support import standin

pytestmark = [pytest.mark.real, pytest.mark.skipif(sys.platform != "linux", reason="uses the Linux stand-in driver")]

GTX_1080_TI = ("NVIDIA GeForce GTX 1080 Ti", "6.1", 11264)
LIST_CARDS = """
import tensorflow as tf
print(len(tf.config.experimental.list_physical_devices("GPU")))
paths = {line.split()[-1] for line in open("/proc/self/maps") if "/libcu" in line}
print(*(path for path in paths if "libcuda." not in path and "libcurl" not in path))
"""


def create(prefix, variables, *arguments):
    options = ["-p", prefix, "--json", "--override-channels", "-c", "conda-forge"]
    command = [sys.executable, "-m", "conda", "gpu-create", *arguments, *options]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout)


def assert_works(prefix, variables, tmp_path):
    layout = Layout(prefix, lockfile.loads((prefix / lockfile.LOCK_PATH).read_text(), "the lock")[0])
    # A system CUDA on the library path, as `module load cuda` leaves it, must lose.
    rival = tmp_path / "system-cuda"
    rival.mkdir(exist_ok=True)
    cudart = layout.library("cudart")
    shutil.copy(cudart, rival / cudart.name)
    variables = variables | {"LD_LIBRARY_PATH": f"{rival}:{variables['LD_LIBRARY_PATH']}"}
    done = subprocess.run([layout.python, "-c", LIST_CARDS], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    count, loaded = done.stdout.splitlines()[-2:]
    assert count == "1", done.stderr
    assert "libcudnn" in loaded
    assert all(path.startswith(str(prefix)) for path in loaded.split()), loaded

    # A lock that was read from a file describes another machine, so this is the self-test on the CPU.
    verdict = check(layout)
    assert (verdict.status, verdict.findings) == ("no-gpu-here", ())
    assert "training and reloading a model on the CPU" in verdict.proven


@pytest.mark.parametrize(
    ("arguments", "version", "manager", "runtime"),
    [
        pytest.param(["tensorflow-gpu=1.15", "keras"], "1.15.5", "pip", "cudatoolkit", id="1.15"),
        pytest.param(["tensorflow-gpu=2.8.0"], "2.8.0", "pip", "cudatoolkit", id="2.8.0"),
        pytest.param(["tensorflow=2.13"], "2.13.1", "pip", "nvidia-cuda-nvcc-cu11", id="2.13"),
        pytest.param(["tensorflow=2.14.0"], "2.14.0", "conda", "cudatoolkit", id="conda-2.14"),
        pytest.param(["tensorflow=2.16"], "2.16.2", "pip", "cuda-nvcc-tools", id="2.16"),
        pytest.param([], "2.", "pip", "cuda-cudart", id="newest"),
        pytest.param(["--pip", "tensorflow[and-cuda]"], "2.", "pip", "nvidia-cudnn-cu12", id="newest-on-wheels"),
    ],
)
def test_builds_and_lists_the_card(arguments, version, manager, runtime, prefix, driver, tmp_path):
    variables = os.environ | standin.variables(driver, gpus=[GTX_1080_TI], driver="580.95.05", cuda="13.0")
    status, plan = create(prefix, variables, "--no-check", *arguments)
    assert status == 0, plan
    (stack,) = plan["frameworks"]
    assert stack["version"].startswith(version)
    assert (stack["manager"], stack["kernels"]) == (manager, "native")
    assert runtime in {package["name"] for package in plan["packages"]}
    assert_works(prefix, variables, tmp_path)


@pytest.mark.parametrize("spec", [pytest.param("tensorflow=2.10", id="2.10")])
def test_a_listed_card_that_runs_no_kernels_fails_the_self_test(spec, prefix, driver, tmp_path):
    shadow = tmp_path / "user" / "lib" / "python3.10" / "site-packages" / "tensorflow"
    shadow.mkdir(parents=True)
    (shadow / "__init__.py").write_text("raise SystemExit('the copy from pip install --user was imported')")
    variables = os.environ | standin.variables(driver) | {"PYTHONUSERBASE": str(tmp_path / "user")}
    status, plan = create(prefix, variables, spec)
    assert (status, plan["python"][:4], plan["check"]["status"]) == (1, "3.10", "failed"), plan
    assert "listing the cards" in plan["check"]["proven"]
    # The stand-in lacks most of a driver's functions, as an old driver would lack some.
    (finding,) = plan["check"]["findings"]
    assert finding["cause"] == "driver-too-old" and "not supported in the installed CUDA driver" in finding["message"]
    assert_works(prefix, variables, tmp_path)

    # A week later.
    for command in (["install", "pandas"], ["update", "--all"]):
        options = ["-qy", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        subprocess.run([sys.executable, "-m", "conda", *command, *options], env=variables, check=True)
    assert list(prefix.glob("conda-meta/pandas-*.json"))
    assert_works(prefix, variables, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "manager", "step"),
    [
        pytest.param(["pytorch"], "conda", "training and reloading a model on the CPU", id="pytorch-conda"),
        pytest.param(["torchvision", "keras", "--pip", "torch"], "pip", "loading cudnn_cnn", id="pytorch-wheel"),
        pytest.param(["jax", "keras"], "pip", "training a compiled model on the CPU", id="jax"),
        pytest.param(["cupy"], "pip", "compiling a kernel", id="cupy"),
    ],
)
def test_builds_another_framework_with_code_for_the_card(arguments, manager, step, prefix):
    status, plan = create(prefix, os.environ, *arguments, "--gpu", "GTX 1080 Ti", "--driver", "580.95.05")
    assert (status, plan["check"]["status"], plan["check"]["findings"]) == (0, "no-gpu-here", []), plan
    assert step in plan["check"]["proven"]
    (stack,) = plan["frameworks"]
    assert (stack["manager"], stack["kernels"]) == (manager, "native")

    layout = Layout(prefix, lockfile.loads((prefix / lockfile.LOCK_PATH).read_text(), "the lock")[0])
    own = scan_files(layout.binaries(frameworks()[stack["name"]].binaries))
    runtime = scan_files(filter(None, (layout.library(each.name) for each in libraries(stack["cuda"], stack["cudnn"]))))
    for found in (own, runtime):
        verdicts = {
            each.filename: support(each, Capability(6, 1)) for each in found if each.fatbins and not exempt(each)
        }
        assert set(verdicts.values()) == {"native"}, verdicts
