"""gpu-info for a package that is no framework, and for environments that a newer driver would change."""

from dataclasses import replace

import pytest

from conda_gpu.catalogue import gpu_packages
from conda_gpu.catalogue.ranges import contains
from conda_gpu.explain.survey import newer_driver, package_releases
from conda_gpu.facts.survey import row_fits
from conda_gpu.model import Capability, Driver, Gpu, Lock, Machine, Package, Stack
from support import standin
from support.world import INSTALLABLE

AMPERE = Machine("linux-64", Driver("580.95.05", "13.0"), (Gpu("RTX 3060", Capability(8, 6)),))
OLDER = Driver("535.104.05", "12.2")


def info(conda, name, gpu="RTX 3060", driver="580.95.05", *more):
    return conda("gpu-info", name, "--gpu", gpu, "--driver", driver, *more)


@pytest.mark.parametrize(
    ("name", "gpu", "driver", "version", "cause"),
    [
        ("onnxruntime-gpu", "GTX 1080 Ti", "580.95.05", "1.29.0", "card-too-old"),
        ("onnxruntime-gpu", "RTX 3060", "535.104.05", "1.29.0", "driver-too-old"),
        ("ONNXRuntime_GPU", "RTX 3060", "535.104.05", "1.26.0", None),
        ("py-xgboost", "GTX 1080 Ti", "580.95.05", "3.2.0", None),
        ("xformers", "RTX 3060", "580.95.05", "0.0.36", "no-gpu-build"),
        # It sets no limit of its own, but no PyTorch that it works with runs on this driver.
        ("torchao", "RTX 2080", "440.33.01", "0.17.0", "driver-too-old"),
    ],
)
def test_each_range_of_releases_has_its_verdict(conda, name, gpu, driver, version, cause):
    releases = info(conda, name, gpu, driver, "--json").json["releases"]
    # The package's own name comes before those for another CUDA.
    assert next(each["cause"] for each in releases if contains(each["version"], version)) == cause


def test_a_bare_name_covers_the_names_for_each_cuda(conda):
    names = {each["name"] for each in info(conda, "spconv", "RTX 3060", "580.95.05", "--json").json["releases"]}
    assert {"spconv-cu118", "spconv-cu126"} <= names
    assert "--pip onnxruntime-gpu" in info(conda, "onnxruntime").out.splitlines()[-1]


def test_no_command_is_advised_where_no_release_runs(conda):
    said = info(conda, "vllm", "GTX 780", "470.256.02").out
    assert ("None of these runs" in said, "Next:" in said) == (True, False)


@pytest.mark.parametrize(
    ("name", "words", "advises_a_dry_run"),
    [
        ("my-kernels", "reads a package's binaries", True),
        ("transformers", "It runs on PyTorch", True),
        ("flash_attn", "compiles one for the cards", True),
        ("xgbost", "Did you mean xgboost?", False),
    ],
)
def test_a_package_with_no_rows_gets_an_answer(conda, name, words, advises_a_dry_run):
    done = info(conda, name)
    assert (done.status, words in done.out, "--dry-run" in done.out) == (0, True, advises_a_dry_run)


def test_a_package_for_another_platform_says_so(conda):
    assert "only for linux-64" in info(conda, "vllm", "RTX 3060", "581.15", "--platform", "win-64").out


@pytest.mark.parametrize("name", ["torch>=2", "", "../cards"])
def test_what_is_no_name_is_refused(conda, name):
    assert info(conda, name, "RTX 3060", "580.95.05", "--json").json["cause"] == "bad-input"


@pytest.mark.parametrize("name", sorted(gpu_packages.names()))
def test_merging_ranges_keeps_each_releases_verdict(name):
    fits = row_fits(name, replace(AMPERE, driver=OLDER))
    merged = package_releases(fits)
    for found in fits:
        (alone,) = package_releases([found])
        assert next(each.note for each in merged if contains(each.version, found.first_version)) == alone.note


def lock_of(driver, *packages, stacks=()):
    return Lock("linux-64", (), packages, stacks, (replace(AMPERE, driver=driver),))


def test_a_newer_driver_counts_only_if_it_allows_a_newer_release():
    onnx = Package("onnxruntime-gpu", "1.26.0", "pip", "")
    torch = Stack("pytorch", "2.7.1", "pip", "12.6", "9.5", "native")
    assert "onnxruntime-gpu 1." in newer_driver(lock_of(OLDER, onnx), AMPERE)
    assert "pytorch 2." in newer_driver(lock_of(OLDER, stacks=(torch,)), AMPERE)
    assert newer_driver(lock_of(AMPERE.driver, onnx, stacks=(torch,)), AMPERE) is None
    # The older driver ran every release of this one.
    assert newer_driver(lock_of(OLDER, Package("ctranslate2", "4.4.0", "pip", "")), AMPERE) is None


@pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
def test_info_and_the_doctor_name_the_update_after_a_driver_upgrade(conda, driver):
    conda.variables |= standin.variables(driver, driver="535.104.05", cuda="12.2")
    del conda.variables["CONDA_OVERRIDE_CUDA"]
    assert conda("gpu-create", "-yn", "dl", "pytorch=2.10", "--no-check").status == 0
    assert conda("gpu-info", "--json").json["updates"] == []
    conda.variables |= standin.variables(driver, driver="580.95.05", cuda="13.0")
    (update,) = conda("gpu-info", "--json").json["updates"]
    assert (update["command"], "pytorch 2." in update["note"]) == ("conda gpu-update -n dl", True)
    findings = conda("gpu-doctor", "-n", "dl", "--no-check", "--json").json["findings"]
    assert [each["severity"] for each in findings if "`conda gpu-update -n dl`" in each["fix"]] == ["info"]
