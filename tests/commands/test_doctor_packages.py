"""gpu-doctor --fix on GPU packages that plain pip installed."""

import pytest

from support.gpu_wheel_venv import named_library
from support.tensorflow_venv import library
from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
TAG = "py3-none-manylinux2014_x86_64"
MACHINE = ("--gpu", "GTX 1080", "--driver", "560.35.05")
LOADS = "import ctypes\nctypes.CDLL(__path__[0] + '/libcore.so')\n"
#: With a RUNPATH, a library does not search the folder that conda's Python lends.
RUNPATH = ("-Wl,--enable-new-dtags,-rpath,$ORIGIN",)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")

    def publish(name, version, module, binary):
        files = {f"{module}/__init__.py": f"BUILD = '{name} {version}'\n{LOADS}", f"{module}/libcore.so": binary}
        make_wheel(folder, name, version, files=files, tag=TAG)

    publish("kernels", "1.0", "kernels", library("60 70 75 80", options=RUNPATH, needs="libcublas.so.12"))
    publish("kernels", "2.0", "kernels", library("75 80 90", options=RUNPATH, needs="libcublas.so.12"))
    publish("onnxruntime-gpu", "1.23.2", "onnxruntime", library("60 70 75 80"))
    publish("onnxruntime", "1.23.2", "onnxruntime", named_library("libcore.so"))
    publish("paddlepaddle", "2.6.2", "paddle", named_library("libcore.so"))
    make_wheel(folder, "speech", "1.0", requires=["onnxruntime"])
    with serve(folder) as served:
        yield {"PIP_EXTRA_INDEX_URL": served.url}


@pytest.fixture
def broken(conda, builds):
    conda.variables |= builds

    def make(*requirements):
        assert conda("create", "-yn", "dl", f"python={PYTHON}", "pip").status == 0
        for requirement in requirements:
            assert conda.run([str(conda.envs / "dl/bin/python"), "-m", "pip", "install", requirement]).status == 0

    return make


def fix(conda):
    done = conda("gpu-doctor", "-n", "dl", "--fix", "-y", "--no-check", "--json", *MACHINE)
    assert done.status == 0, done.out
    return [each["cause"] for each in done.json["before"]], [each["cause"] for each in done.json["findings"]]


def test_a_wheel_with_no_row_gets_the_release_for_the_card_and_its_cuda(conda, broken):
    broken("kernels")
    assert fix(conda) == (["card-too-old"], [])
    assert conda.python("dl", "import kernels; print(kernels.BUILD)").out.strip() == "kernels 1.0"


@pytest.mark.parametrize("requirements", [("onnxruntime-gpu", "speech"), ("onnxruntime",)])
def test_the_gpu_wheel_takes_the_place_of_the_cpu_one(conda, broken, requirements):
    broken(*requirements)
    assert fix(conda) == (["cpu-build"], [])
    assert conda.python("dl", "import onnxruntime; print(onnxruntime.BUILD)").out.startswith("onnxruntime-gpu")


def test_a_gpu_build_that_cannot_be_had_does_not_stop_another_repair(conda, broken):
    broken("kernels", "paddlepaddle")
    assert fix(conda) == (["card-too-old", "cpu-build"], ["cpu-build"])
