"""Installs of the other frameworks, and the scan of what was installed."""

import struct

import pytest

from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, shared_object

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")


def library(scratch, *archs):
    """Return a shared object with machine code for these architectures."""
    entries = b"".join(struct.pack("<HHIQIIHHIIIQ16x", 2, 0x101, 64, 0, 0, 0, 0, 0, arch, 0, 0, 0) for arch in archs)
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries if archs else b"\0"
    return shared_object(
        "libtorch_cuda.so", scratch, f"const unsigned char code[] = {{{', '.join(map(str, fatbin))}}};"
    )


@pytest.mark.parametrize(("archs", "cause"), [((75, 80), None), ((90, 100), "card-too-old"), ((), "cpu-build")])
def test_a_release_newer_than_the_catalogue_is_proven_or_rejected_by_its_binaries(conda, tmp_path, archs, cause):
    requires = ["nvidia-cuda-runtime==13.0.96", "nvidia-cudnn-cu13==9.24.0.43"]
    files = {"torch/__init__.py": "", "torch/lib/libtorch_cuda.so": library(tmp_path, *archs)}
    make_wheel(tmp_path / "wheels", "torch", "2.99.0", requires=requires, files=files)
    done = conda.create("pytorch", PIP_FIND_LINKS=str(tmp_path / "wheels"))
    assert any("unverified" in warning for warning in done.json["warnings"])
    assert [finding["cause"] for finding in done.json["check"]["findings"]] == ([cause] if cause else [])
    assert (done.status, done.json["check"]["status"]) == ((1, "failed") if cause else (0, "skipped"))


def test_the_vendors_index_is_asked_only_when_named_and_only_about_its_own(conda, world):
    with serve(world / "vendor") as vendor:
        conda.configure(plugins={"gpu_vendor_indexes": {"pytorch": vendor.url}})
        conda.create("torchvision", "--dry-run", gpu="GTX 1080")
        assert vendor.requests == []
        assert conda.create("torchvision", "--vendor-index", gpu="GTX 1080").status == 0
        assert all("torch" in request.path for request in vendor.requests)
        assert "torch==2.14.0+cu126" in (conda.envs / "dl/etc/conda-gpu/constraints.txt").read_text()
        done = conda("gpu-install", "-n", "dl", "tqdm", "--no-check", "--json")
    assert (done.json["added"], done.json["removed"]) == (["tqdm"], [])


def test_a_second_framework_joins_the_first_and_keras_follows_its_back_end(conda):
    assert conda.create("jax", "keras").status == 0
    (conda.home / "keras.py").write_text("import os; print(os.environ['KERAS_BACKEND'])")
    assert conda.python("dl", "import keras", PYTHONPATH=str(conda.home)).out == "jax\n"
    done = conda("gpu-install", "-n", "dl", "cupy", "--no-check", "--json")
    assert [each["name"] for each in done.json["frameworks"]] == ["jax", "cupy"]
    assert (done.json["added"], done.json["removed"]) == (["cuda-cudart-dev", "cupy-cuda12x"], [])


def test_another_gpu_package_keeps_its_gpu_build(conda):
    assert conda.create("xgboost", gpu="GTX 1080").status == 0
    assert conda("update", "-qy", "-n", "dl", "--all").status == 0
    assert conda("install", "-qy", "-n", "dl", "cudnn").status == 0
    assert (conda.versions()["xgboost"], conda.versions()["cudnn"]) == ("2.0", "9.10.2.21")


def test_gpu_info_goes_through_a_framework_release_by_release(conda):
    done = conda("gpu-info", "torch", "--gpu", "GTX 1080 Ti", "--driver", "470.256.02", "--json")
    causes = {each["version"]: each["cause"] for each in done.json["releases"]}
    assert (causes["1.13"], causes["2.7"], causes["2.8"]) == (None, None, "driver-too-old")
    assert conda("gpu-info", "caffe=1", "--gpu", "8.6", "--json").json["cause"] == "bad-input"
