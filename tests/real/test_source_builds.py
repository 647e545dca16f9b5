"""Real builds with conda-forge's nvcc, for a card that is not there. CI runs the first, which takes about a minute."""

import json
import os
import subprocess
import sys

import pytest

from conda_gpu.model import Capability
from conda_gpu.scanner import scan_files, support
from support.binaries import Make

pytestmark = [pytest.mark.real, pytest.mark.skipif(sys.platform != "linux", reason="needs conda's C++ compiler")]

KERNEL = """
#include <Python.h>
__global__ void fill(float *values) { values[threadIdx.x] = 1; }
static PyObject *start(PyObject *, PyObject *) {
  fill<<<1, 1>>>(nullptr);
  return PyLong_FromLong(cudaGetLastError());
}
static PyMethodDef methods[] = {{"start", start, METH_NOARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fill", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_fill() { return PyModule_Create(&definition); }
"""
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(fill LANGUAGES CUDA)
find_package(Python REQUIRED COMPONENTS Development.Module)
Python_add_library(fill MODULE WITH_SOABI fill.cu)
install(TARGETS fill DESTINATION .)
"""
PYPROJECT = """
build-system = { requires = ["scikit-build-core"], build-backend = "scikit_build_core.build" }
project = { name = "fill", version = "1.0" }
"""


def check_build(prefix, card, arguments, module, binary):
    """Create an environment, import a module in it with no activation, and scan the binary that was built."""
    options = ["-p", prefix, "--gpu", card, "--driver", "570.86.10", "--override-channels", "-c", "conda-forge"]
    command = [sys.executable, "-m", "conda", "gpu-create", *arguments, *options, "--json"]
    made = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)
    assert made["success"], made
    assert "cuda-nvcc" in [each["name"] for each in made["toolchain"]] and not (prefix / "bin/nvcc").exists()
    subprocess.run([prefix / "bin/python", "-c", f"import {module}"], env={"PATH": os.defpath}, check=True)
    (library,) = scan_files(sorted({path.resolve() for path in prefix.rglob(binary)}))
    assert support(library, Capability.parse(card)) == "native"


def test_small_nvcc_build(prefix, tmp_path):
    files = {"fill.cu": KERNEL, "CMakeLists.txt": CMAKE, "pyproject.toml": PYPROJECT}
    folder = Make.folder(tmp_path / "fill", {name: text.encode() for name, text in files.items()})
    check_build(prefix, "6.1", ["--pip", folder], "fill", "fill.*.so")


def test_a_build_that_links_to_nccl_gets_it(prefix, tmp_path):
    kernel = f"#include <nccl.h>\n{KERNEL}\nint version(int *number) {{ return ncclGetVersion(number); }}"
    cmake = f"{CMAKE}find_library(NCCL nccl REQUIRED)\ntarget_link_libraries(fill PRIVATE ${{NCCL}})"
    files = {"fill.cu": kernel, "CMakeLists.txt": cmake, "pyproject.toml": PYPROJECT}
    folder = Make.folder(tmp_path / "fill", {name: text.encode() for name, text in files.items()})
    check_build(prefix, "6.1", ["--pip", folder], "fill", "fill.*.so")


def test_an_editable_c_extension_for_python_3_6_builds_with_condas_compiler(prefix, tmp_path):
    setup = b"from setuptools import *; setup(name='tiny', version='1', ext_modules=[Extension('tiny', ['tiny.c'])])"
    code = b"""#include <Python.h>
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tiny", 0, -1};
        PyMODINIT_FUNC PyInit_tiny(void) { return PyModule_Create(&definition); }"""
    folder = Make.folder(tmp_path / "tiny", {"setup.py": setup, "tiny.c": code})
    options = ["-p", prefix, "--cpu", "--no-check", "-y", "--override-channels", "-c", "conda-forge"]
    (tmp_path / "requirements.txt").write_text("-e ./tiny")
    command = [sys.executable, "-m", "conda", "gpu-create", "python=3.6", "-f", tmp_path / "requirements.txt", *options]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (said.count("Building tiny"), (folder / "build").exists()) == (1, False), said
    subprocess.run([prefix / "bin/python", "-c", "import tiny"], cwd="/", check=True)


def test_an_editable_project_with_no_init_files_imports_as_it_did_with_setup_py_develop(prefix, tmp_path):
    setup = b"from setuptools import *; setup(name='plain', version='1', packages=find_packages())"
    folder = Make.folder(tmp_path / "plain", {"setup.py": setup, "taming/models.py": b""})
    options = ["-p", prefix, "--cpu", "--no-check", "-y", "--override-channels", "-c", "conda-forge"]
    subprocess.run([sys.executable, "-m", "conda", "gpu-create", "--pip", f"-e {folder}", *options], check=True)
    subprocess.run([prefix / "bin/python", "-c", "import taming.models"], cwd="/", check=True)


@pytest.mark.parametrize(
    ("name", "module", "binary"),
    [
        ("torch-scatter", "torch_scatter", "_scatter_cuda*.so"),
        ("causal-conv1d", "causal_conv1d", "causal_conv1d_cuda*.so"),
    ],
)
def test_long_build_of_an_extension(prefix, name, module, binary):
    check_build(prefix, "8.6", ["pytorch=2.7.1", "--pip", f"{name} --no-binary {name}"], module, binary)
