"""The scanner against what NVIDIA's compiler really writes."""

import re
import shutil
import subprocess
import sys

import pytest

from conda_gpu.model import Capability
from conda_gpu.scanner import needed_ptx, scan, support

SOURCE = "__global__ void twice(float *x) { x[threadIdx.x] *= 2; }\n"
CODE = ["sm_75", "sm_86", "sm_90a", "sm_100f", "compute_80", "compute_120a"]


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A library, and the PTX version that this nvcc writes."""
    if sys.platform != "linux" or not shutil.which("nvcc") or "sm_103" not in run("nvcc", "--list-gpu-code"):
        pytest.skip("needs nvcc 12.9 or newer on Linux")
    folder = tmp_path_factory.mktemp("nvcc")
    (folder / "twice.cu").write_text(SOURCE)
    targets = [f"-gencode=arch=compute_{code.split('_')[1]},code={code}" for code in CODE]
    options = ["-shared", "-Xcompiler=-fPIC", "--cudart=none", "--no-device-link", "--keep", f"--keep-dir={folder}"]
    run("nvcc", *options, *targets, folder / "twice.cu", "-o", folder / "libtwice.so")
    return folder / "libtwice.so", re.search(r"\.version (\S+)", next(folder.glob("*.ptx")).read_text())[1]


def test_finds_the_targets_that_nvcc_was_given(compiled):
    path, isa = compiled
    (library,) = scan(path)
    assert [(str(targets), count) for targets, count in library.fatbins] == [(f"75,86,90a,100f+80,120a@{isa}", 1)]
    verdicts = {card: support(library, Capability.parse(card)) for card in ("7.0", "8.0", "8.9", "10.3", "12.1")}
    assert verdicts == {"7.0": "none", "8.0": "jit", "8.9": "native", "10.3": "native", "12.1": "jit"}
    assert needed_ptx(library, Capability(8, 0)) == isa


@pytest.mark.skipif(not shutil.which("cuobjdump"), reason="needs cuobjdump")
def test_agrees_with_cuobjdump(compiled):
    ((targets, _),) = scan(compiled[0])[0].fatbins
    for option, archs in (("--list-elf", targets.sass), ("--list-ptx", targets.ptx)):
        listed = re.findall(r"\.sm_(\d+)", run("cuobjdump", option, compiled[0]))
        assert sorted(map(int, listed)) == [arch.number for arch in archs]
