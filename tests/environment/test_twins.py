"""GPU wheels in the place of their CPU twins, and the guard's holds on GPU wheels."""

import pytest
from conda.models.records import PackageRecord
from packaging.version import Version

from conda_gpu.catalogue.gpu_packages import GpuPackage, ReleaseRow
from conda_gpu.catalogue.ranges import NONE
from conda_gpu.conda_api.installed import Distribution, Installed, read_installed
from conda_gpu.environment import building, twins
from conda_gpu.environment.changes import plan_changes
from conda_gpu.environment.guard import holds
from conda_gpu.environment.guard.holds import conda_holds, pip_constraints
from conda_gpu.environment.verdicts import Verdict
from conda_gpu.model import Libraries, Package
from support.gpu_wheel_venv import gpu_wheel, lock_with
from support.real_conda import InProcessConda
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, SITE

GPU = gpu_wheel("onnxruntime-gpu", "1.22.0", modules=("onnxruntime",))
CPU = Package("onnxruntime", "1.22.0", "pip", "")


class Published:
    """An index that has every version that these tests use."""

    def prefetch(self, names):
        pass

    def versions(self, name):
        return [Version("1.22.0")]


def changes(lock, earlier, *wheels, direct=()):
    installed = Installed(
        wheels={each.name: Distribution(each.version, frozenset(), each in direct) for each in wheels}
    )
    found = plan_changes(lock, installed, earlier, Published())
    return found.uninstall, [package.name for package in found.added("pip")]


def test_removing_one_of_two_wheels_with_the_same_files_links_the_other_again():
    both = ("onnxruntime", "onnxruntime-gpu")
    assert changes(lock_with(GPU), None, CPU) == (("onnxruntime",), ["onnxruntime-gpu"])
    assert changes(lock_with(GPU), None, CPU, direct=[CPU]) == (("onnxruntime",), ["onnxruntime-gpu"])
    assert changes(lock_with(GPU), lock_with(GPU), CPU, GPU) == (both, ["onnxruntime-gpu"])
    assert changes(lock_with(CPU), lock_with(GPU), CPU, GPU) == (both, ["onnxruntime"])
    assert changes(lock_with(GPU), lock_with(GPU), GPU) == ((), [])


def test_removing_condas_twin_links_the_gpu_wheel_again():
    record = PackageRecord(name="onnxruntime", version="1.22.0", build="0", build_number=0)
    installed = Installed({"onnxruntime": record}, {GPU.name: Distribution(GPU.version, frozenset(), direct=False)})
    found = plan_changes(lock_with(GPU), installed, lock_with(GPU), Published())
    assert (found.unlink, found.uninstall, found.added("pip")) == (("onnxruntime",), (GPU.name,), (GPU,))


def test_the_guard_holds_gpu_wheels_their_twins_and_their_cuda():
    nccl = Package("nvidia-nccl-cu12", "2.27.3", "pip", "")
    lock = lock_with(GPU, nccl, gpu_wheel("torchcodec", needs=Libraries(), cpu_build=True))
    assert {"onnxruntime-gpu==1.22.0", "onnxruntime==1.22.0", "torchcodec==1.0"} <= set(pip_constraints(lock))
    assert "torchcodec==1.0" not in pip_constraints(lock, own_builds=["torchcodec"])
    found = {hold.name: hold for hold in conda_holds(lock)}
    assert [found[name].versions for name in ("onnxruntime", "onnxruntime-gpu", "torchcodec")] == [NONE] * 3
    assert all(found[name].required for name in ("python", "cuda-version", "cuda-cudart", "libcublas"))
    assert found["libcublas"].why == "onnxruntime-gpu 1.22.0 needs it to use the GPU"


def test_a_wheel_with_its_runtime_linked_in_keeps_no_library():
    lock = lock_with(gpu_wheel("xgboost", needs=Libraries(), static_cuda="12.9"))
    assert "libcublas" not in {hold.name for hold in conda_holds(lock)}


def test_the_guard_holds_what_a_wheel_needs_and_does_not_declare(monkeypatch):
    row = ReleaseRow(versions="*", platforms=("linux-64",), caps=("numpy<2",), conda_needs=("ffmpeg <8",), evidence="")
    monkeypatch.setattr(holds, "gpu_package", lambda name: GpuPackage(releases=(row,)))
    lock = lock_with(gpu_wheel("fast"), Package("numpy", "1.26.4", "pip", ""), Package("ffmpeg", "7.1", "conda", ""))
    found = {hold.name: (hold.versions, hold.required) for hold in conda_holds(lock)}
    assert (found["ffmpeg"], found["numpy"]) == (("<8", True), ("<2", False))
    assert "numpy<2" in pip_constraints(lock)


def test_the_guard_holds_numpy_1_for_a_wheel_that_no_row_knows():
    lock = lock_with(gpu_wheel("fast", needs_numpy_1=True), Package("numpy", "1.26.4", "pip", ""))
    assert {hold.name: hold.why for hold in conda_holds(lock)}["numpy"] == "fast 1.0 needs numpy <2"
    assert "numpy<2" in pip_constraints(lock)


@pytest.fixture
def conda(channel_url, index, cache, tmp_path, monkeypatch):
    """An environment with a wheel that needs `slow`, in a world where einops replaces `slow`."""
    if not INSTALLABLE:
        pytest.skip("the miniature packages run only on Linux")
    monkeypatch.setattr(twins, "twins_of", lambda name: ("slow",) if name == "einops" else ())
    conda = InProcessConda(tmp_path / "home", channel_url, index.url, cache)
    assert conda.create().status == 0
    return conda


def install(conda, *arguments):
    return conda("gpu-install", "-n", "dl", *arguments, "-y", "--json")


def test_a_stub_satisfies_pip_and_is_no_wheel_of_the_users(conda, tmp_path):
    prefix = conda.envs / "dl"
    assert install(conda, "--pip", "einops", "--no-check").status == 0
    assert (prefix / SITE / "slow-0.8.0.dist-info/INSTALLER").read_text() == "conda-gpu\n"
    assert "slow" not in read_installed(prefix).wheels
    assert conda.python("dl", "import tensorflow").err == ""
    locked = conda("gpu-lock", "-n", "dl", "-o", tmp_path / "lock", "--json")
    assert (locked.status, "slow" in locked.out) == (0, False)

    make_wheel(tmp_path / "wheels", "slow", "0.9.0")
    make_wheel(tmp_path / "wheels", "user", "1.0", requires=["slow"])
    pip = [prefix / "bin/python", "-m", "pip"]
    done = conda.run([*pip, "install", "--no-index", "-f", tmp_path / "wheels", "-U", "user", "slow"])
    assert (done.status, (prefix / SITE / "slow.py").exists()) == (0, False), done
    assert "slow" not in conda.run([*pip, "check"]).out


def test_a_stub_is_undone_with_a_failed_change_and_goes_with_its_wheel(conda, monkeypatch):
    site = conda.envs / "dl" / SITE
    monkeypatch.setattr(building, "check", lambda layout: Verdict("failed"))
    before = conda.contents()
    assert install(conda, "--pip", "einops").status != 0
    assert conda.contents() == before
    assert not list(site.glob("slow*"))

    assert install(conda, "--pip", "einops", "--no-check").status == 0
    before = conda.contents()
    assert install(conda, "--pip", "einops", "tqdm").status != 0
    assert conda.contents() == before

    assert conda.create().json.get("kept") is None
    assert not list(site.glob("slow*"))
