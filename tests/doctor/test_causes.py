"""Break a real venv in one way at a time, over the stand-in driver, and check the first cause that is reported."""

import json
import os
import random
import shutil
import site
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from conda_gpu.catalogue.variables import NAMES, intended_name
from conda_gpu.conda_api import settings
from conda_gpu.conda_api.installed import Installed
from conda_gpu.doctor import subject
from conda_gpu.doctor.checks import self_test as self_test_check
from conda_gpu.doctor.checks import xla
from conda_gpu.doctor.checks.copies import check_duplicates
from conda_gpu.doctor.diagnosis import examine, with_self_test
from conda_gpu.doctor.report import anonymize
from conda_gpu.environment.layout import SCRIPTS
from conda_gpu.workflows.doctor import exam_of
from support import standin
from support.binaries import Make
from support.tensorflow_venv import TensorFlowVenv, add_cuda, add_package, cudnn, framework_library, library

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses ELF files and the Linux stand-in driver")
GTX_1080 = ("NVIDIA GeForce GTX 1080", "6.1", 8192)
LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


class Scenario(TensorFlowVenv):
    """A healthy venv on a stand-in machine, with methods that break either."""

    def __init__(self, folder, driver, monkeypatch):
        super().__init__(folder / "venv")
        self.outside = folder / "outside"
        self._driver = driver
        self.set = monkeypatch.setenv
        self.outside.mkdir()
        for name in [name for name in os.environ if name.startswith(("CUDA", "CONDA_OVERRIDE", "XLA", "PYTHONPATH"))]:
            monkeypatch.delenv(name)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(xla, "SYSTEM_TOOLKIT", str(self.outside))
        Make.folder(self.outside, {LIBDEVICE: b"bitcode"})
        self.set("JUPYTER_DATA_DIR", str(self.outside))
        self.machine()

    def machine(self, **options):
        for name, value in standin.variables(self._driver, **options).items():
            self.set(name, value)

    def on_library_path(self, folder):
        self.set("LD_LIBRARY_PATH", f"{folder}:{os.environ['LD_LIBRARY_PATH']}")

    def on_python_path(self, name, version):
        add_package(self.outside, name, version, files={f"{name}/__init__.py": b""})
        self.set("PYTHONPATH", str(self.outside))

    def kernel(self, name, python):
        spec = {"argv": [str(python), "-m", "ipykernel_launcher"], "display_name": f"Python ({name})"}
        Make.folder(self.outside, {f"kernels/{name}/kernel.json": json.dumps(spec).encode("utf-8-sig")})

    def other_framework(self, name, version, binary, code):
        self.remove("tensorflow")
        shutil.rmtree(self.binary.parent)
        self.install(name, version, files={f"{binary.partition('/')[0]}/__init__.py": b"", binary: code})

    def findings(self, **machine):
        exam = exam_of(subject.find(self.prefix))
        return examine(replace(exam, machine=replace(exam.machine, **machine))).findings


@pytest.fixture
def env(tmp_path, driver, monkeypatch):
    return Scenario(tmp_path, driver, monkeypatch)


def torch(env, code, version="2.0.1"):
    env.other_framework("torch", version, "torch/lib/libtorch_cuda.so", code)


def cpu_over_gpu(env):
    env.install("tensorflow-cpu", "2.10.1")
    env.binary.write_bytes(framework_library(sass=""))


def two_versions(env):
    env.install("tensorflow-gpu", "2.10.0")
    for info in env.site.glob("tensorflow*.dist-info"):
        (info / "RECORD").write_text("tensorflow/__init__.py,,\n")


def cuda_12_only(env):
    (env.cuda / "libcudart.so.11.0").rename(env.cuda / "libcudart.so.12")


def system_cuda_is_not_on_the_path(env):
    env.binary.write_bytes(framework_library(runpath="$ORIGIN"))


def one_part_from_elsewhere(env):
    env.on_library_path(Make.folder(env.outside, {"libcudnn_ops_infer.so.8": library()}))


def only_ptx(env, driver="580.95.05", cuda="13.0"):
    env.binary.write_bytes(framework_library("70", "70"))
    env.machine(driver=driver, cuda=cuda)


def needs_xla(env):
    env.install("tensorflow", "2.11.1")
    env.install("keras", "2.11.0")
    env.set("PATH", str(env.outside))
    (env.outside / LIBDEVICE).unlink()


def a_new_part_from_elsewhere(env):
    (env.cuda / "libcudnn_ext.so.8").write_bytes(library())
    env.on_library_path(Make.folder(env.outside, {"libcudnn_ext.so.8": library()}))


# Each state has the function that makes it, the expected first cause, and words from that finding's message.
ERRORS = {
    "no card": (lambda env: env.machine(gpus=[]), "no-gpu", "lists no card"),
    "library mismatch": (lambda env: env.machine(fault="mismatch"), "driver-broken", "different versions"),
    "only NVML works": (lambda env: env.machine(fault="no-cuda"), "driver-broken", "999"),
    "old driver": (lambda env: env.machine(gpus=[GTX_1080], driver="418.39", cuda="10.1"), "driver-too-old", "450"),
    "PTX past the driver": (lambda env: only_ptx(env, "535.104.05", "12.2"), "driver-too-old", "555.42.02"),
    "old card": (
        lambda env: env.machine(gpus="GTX 680:3.0:2048", driver="470.57.02", cuda="11.4"),
        "card-too-old",
        "3.0",
    ),
    "new card": (
        lambda env: env.machine(gpus="RTX 5090:12.0:32768", driver="580.95.05", cuda="13.0"),
        "card-too-new",
        "5090",
    ),
    "built for other cards": (
        lambda env: env.binary.write_bytes(framework_library("60 70")),
        "card-too-new",
        "framework.so",
    ),
    "cuBLAS for other cards": (
        lambda env: (env.cuda / "libcublas.so.11").write_bytes(library("90")),
        "card-too-old",
        "cublas",
    ),
    "full card": (lambda env: env.machine(fault="full"), "out-of-memory", "16 of 12288"),
    "hidden": (lambda env: env.set("CUDA_VISIBLE_DEVICES", "1"), "hidden-gpu", 'CUDA_VISIBLE_DEVICES="1"'),
    "on PYTHONPATH": (lambda env: env.on_python_path("tensorflow", "2.15.0"), "shadowed-package", "outside/tensorflow"),
    "NumPy on PYTHONPATH": (lambda env: env.on_python_path("numpy", "2.2.6"), "shadowed-package", "2.2.6"),
    "CPU build": (lambda env: env.binary.write_bytes(framework_library(sass="")), "cpu-build", "no GPU code"),
    "CPU build on top": (cpu_over_gpu, "cpu-build", "tensorflow-cpu"),
    "CPU torch": (lambda env: torch(env, library(), "2.0.1+cpu"), "cpu-build", "PyTorch"),
    "no framework": (lambda env: env.other_framework("tqdm", "4.0", "tqdm/x", b""), "no-framework", "TensorFlow"),
    "no cuSOLVER": (lambda env: (env.cuda / "libcusolver.so.11").unlink(), "missing-library", "libcusolver.so.11"),
    "no cuDNN": (lambda env: (env.cuda / "libcudnn.so.8").unlink(), "missing-library", "cuDNN 8.1"),
    "no cuDNN part": (lambda env: (env.cuda / "libcudnn_cnn_infer.so.8").unlink(), "missing-library", "cnn_infer"),
    "out of the loader's sight": (system_cuda_is_not_on_the_path, "missing-library", "does not look"),
    "torch lacks a library": (
        lambda env: torch(env, library("80", needs="libcufft.so.9")),
        "missing-library",
        "cufft.so.9",
    ),
    "no ptxas": (needs_xla, "missing-library", "libdevice and ptxas"),
    "another CUDA": (cuda_12_only, "wrong-library", "libcudart.so.12"),
    "old cuDNN": (lambda env: (env.cuda / "libcudnn.so.8").write_bytes(cudnn(8005)), "wrong-library", "8.0.5"),
    "old cuDNN first": (
        lambda env: env.on_library_path(add_cuda(env.outside, 8005)),
        "wrong-library",
        "outside/libcudnn",
    ),
    "mixed cuDNN": (one_part_from_elsewhere, "wrong-library", "two places"),
    "mixed in a part that no list has": (a_new_part_from_elsewhere, "wrong-library", "libcudnn_ext"),
    "NumPy 2": (lambda env: env.install("numpy", "2.2.6"), "incompatible-package", "numpy <2"),
    "declared limit": (lambda env: env.install("protobuf", "3.20.3"), "incompatible-package", "<3.20"),
    "Keras 3": (lambda env: env.install("keras", "3.12.0"), "incompatible-package", "keras 2.10"),
    "no NumPy": (lambda env: env.remove("numpy"), "incompatible-package", "numpy"),
    "two TensorFlows": (two_versions, "incompatible-package", "tensorflow-gpu 2.10.0 have overwritten"),
    "two NumPys": (
        lambda env: add_package(env.site, "numpy", "1.24.3"),
        "incompatible-package",
        "on top of one another",
    ),
}
WARNINGS = {
    "misspelt name": (lambda env: env.set("CUDA_DEVICES_ORDER", "PCI_BUS_IS"), "misspelt-variable", "PCI_BUS_ID"),
    "misspelt value": (lambda env: env.set("CUDA_DEVICE_ORDER", "PCI_BUS_IS"), "misspelt-variable", "PCI_BUS_ID"),
    "blocking": (lambda env: env.set("CUDA_LAUNCH_BLOCKING", "1"), "slow-path", "CUDA_LAUNCH_BLOCKING"),
    "no libdevice": (lambda env: (env.outside / LIBDEVICE).unlink(), "missing-library", "tf.math.mod"),
    "PTX only": (only_ptx, "slow-path", "only PTX"),
    "CPU build below": (lambda env: env.install("tensorflow-cpu", "2.10.1"), "cpu-build", "shares its files"),
    "a fitting CUDA first": (
        lambda env: env.on_library_path(add_cuda(env.outside)),
        "wrong-library",
        "own copy",
    ),
    "a script's name": (
        lambda env: (env.prefix.parent / "tensorflow.py").touch(),
        "shadowed-package",
        "current folder",
    ),
    "a nightly": (lambda env: env.remove("tensorflow"), "unsupported-framework", "not examined"),
    "another kernel": (lambda env: env.kernel("venv", sys.executable), "wrong-kernel", sys.executable),
    "a kernel with nothing to start": (
        lambda env: env.kernel("any", env.prefix / "bin/python"),
        "wrong-kernel",
        "no ipykernel",
    ),
    "a kernel with no path": (lambda env: env.kernel("venv", "python"), "wrong-kernel", "whichever Jupyter"),
}
HEALTHY = {
    "as made": lambda env: None,
    "on a system CUDA": lambda env: env.on_library_path(shutil.move(env.cuda, env.outside)),
    "a later cuDNN": lambda env: (env.cuda / "libcudnn.so.8").write_bytes(cudnn(8907)),
    "two cards": lambda env: env.machine(gpus=[standin.RTX_3060, GTX_1080]),
    "saved variables": lambda env: [
        env.set(n, "0") for n in ("OLD_LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CUDNN_PATH")
    ],
    "kernels": lambda env: [
        env.install("ipykernel", "6.0"),
        env.kernel("venv", env.prefix / "bin/python"),
        env.kernel("other", sys.executable),
    ],
    "torch": lambda env: torch(env, library("80", needs="libcublas.so.11")),
    "a build of one's own": lambda env: torch(env, library("86"), "2.0.0a0+git1234"),
}


@pytest.mark.parametrize("state", [*ERRORS, *WARNINGS])
def test_the_first_cause_is_the_right_one(env, state):
    make, cause, words = (ERRORS | WARNINGS)[state]
    make(env)
    first = env.findings()[0]
    assert (first.cause.value, first.severity) == (cause, "error" if state in ERRORS else "warning"), first
    assert words in first.message
    assert first.fix and "--fix" not in first.fix, "--fix does not change a venv"


@pytest.mark.parametrize("state", HEALTHY)
def test_a_healthy_environment_has_no_finding(env, state):
    HEALTHY[state](env)
    assert env.findings() == []


def test_the_deeper_cause_comes_first(env):
    for state in "no cuDNN", "NumPy 2", "old card":
        ERRORS[state][0](env)
    causes = [finding.cause.value for finding in env.findings()]
    assert causes == ["card-too-old", "incompatible-package", "missing-library"]


@pytest.mark.parametrize(("machine", "cause"), [({"avx": False}, "cpu-too-old"), ({"glibc": "2.12"}, "system-too-old")])
def test_the_processor_and_the_system(env, machine, cause):
    assert [finding.cause.value for finding in env.findings(**machine)] == [cause]


def test_the_libraries_are_read_where_conda_has_no_cache_to_write_to(env):
    ERRORS["old card"][0](env)
    with settings.variables_set({"CONDA_PKGS_DIRS": str(env.binary / "pkgs")}):
        assert env.findings()[0].cause.value == "card-too-old"


def test_a_cudnn_that_links_to_the_name_that_wsl_lacks(env):
    (env.cuda / "libcudnn_cnn_infer.so.8").write_bytes(library("80", needs="libcuda.so"))
    assert env.findings() == []
    (finding,) = env.findings(wsl=True)
    assert (finding.cause.value, "/usr/lib/wsl/lib" in finding.fix) == ("missing-library", True)


def test_a_framework_from_pip_install_user_is_examined_where_there_is_no_other(env):
    user = env.outside / env.site.relative_to(env.prefix)
    shutil.move(env.site, user)
    env.site.mkdir()
    config = env.prefix / "pyvenv.cfg"
    config.write_text(config.read_text().replace("site-packages = false", "site-packages = true"))
    env.set("PYTHONUSERBASE", str(env.outside))
    assert not site.check_enableusersite() or [f for f in env.findings() if f.severity == "error"] == []
    (user / "nvidia/all/lib/libcufft.so.10").unlink()
    assert "libcufft.so.10" in env.findings()[0].message


def exam_with_conda_records(env, records):
    """Examine the venv as if conda had also installed `records`, which maps a name to a version and one file."""
    exam = exam_of(subject.find(env.prefix))
    installed = {name: SimpleNamespace(version=version, files=[file]) for name, (version, file) in records.items()}
    return replace(exam, inventory=replace(exam.inventory, installed=Installed(installed)))


@pytest.mark.parametrize("library_file", ["lib/libzstd.so.1", "share/zstd/build-info.txt"])
@pytest.mark.parametrize("order", [list, reversed])
def test_a_c_library_is_not_taken_for_its_python_binding(env, order, library_file):
    env.install("zstd", "1.5.5.1")
    c_library = ("zstd", ("1.5.7", library_file))
    binding = ("python-zstd", ("1.5.6.1", "site-packages/zstd-1.5.6.1.dist-info/METADATA"))
    (finding,) = check_duplicates(exam_with_conda_records(env, dict(order([c_library, binding]))))
    assert "conda (1.5.6.1) and pip (1.5.5.1)" in finding.message
    assert list(check_duplicates(exam_with_conda_records(env, dict([c_library])))) == []


def test_a_wheel_is_not_taken_for_another_project_with_its_name_in_conda(env):
    # conda's docker-py is the wheel docker. The wheel docker-py is another package.
    records = {"docker-py": ("7.1.0", "site-packages/docker-7.1.0.dist-info/METADATA")}
    visible = exam_with_conda_records(env, records).inventory
    assert (visible.version("docker"), visible.version("docker-py")) == ("7.1.0", None)
    env.install("docker-py", "1.10.6")
    assert list(check_duplicates(exam_with_conda_records(env, records))) == []


@pytest.fixture
def self_test(env, tmp_path, monkeypatch):
    """Return a function that runs the self-test with a stub for the training. tests/real runs the real training."""
    monkeypatch.setattr(self_test_check, "SCRIPTS", shutil.copytree(SCRIPTS, tmp_path / "scripts"))
    env.machine(gpus=[standin.RTX_3060, GTX_1080])
    env.set("PYTHONDONTWRITEBYTECODE", "1")

    def run(train="pass", device="'GPU:%d' % card"):
        lines = ["import os, sys", "def cards(): return ['RTX 3060', 'GTX 1080']", f"def train(card):\n    {train}"]
        facts = f"{{'bandwidth': 11.5, 'operations': {{'convolution': dict(device={device}, card_ms=1, cpu_ms=30)}}}}"
        (tmp_path / "scripts/train_tensorflow.py").write_text("\n".join(lines))
        (tmp_path / "scripts/timing.py").write_text(f"def measure(framework, card): return {facts}")
        exam = exam_of(subject.find(env.prefix))
        return with_self_test(exam, examine(exam))

    return run


def test_the_self_test_tells_where_each_operation_ran_and_how_fast(self_test):
    diagnosis = self_test()
    assert diagnosis.findings == []
    assert {"11.5 GB/s to the card", "a convolution took 1.0 ms on GPU:1, and 30.0 ms on the CPU"} < set(
        diagnosis.lines[-1].facts
    )
    assert {finding.cause.value for finding in self_test(device="'CPU:0'").findings} == {"gpu-failed"}


def test_an_abort_on_one_card_is_a_finding_and_the_next_is_still_tried(self_test):
    said = "Could not load library libcudnn_cnn_infer.so.8. Error: libnvrtc.so: cannot open shared object file"
    diagnosis = self_test(f"card or (print({said!r}, flush=True), os.abort())")
    (finding,) = diagnosis.findings
    assert (finding.cause.value, "RTX 3060" in finding.message) == ("missing-library", True)
    assert "training and reloading a model on GTX 1080 passed" in diagnosis.lines[-1].facts


def test_a_passed_self_test_overrules_a_limit_and_a_failed_one_is_not_reported_twice(env, self_test):
    env.install("protobuf", "3.20.3")
    assert [finding.severity for finding in self_test().findings] == ["warning"]
    failed = self_test("raise TypeError('no')")
    assert ([finding.severity for finding in failed.findings], failed.lines[-1].status) == (["error"], "error")


def test_a_slip_of_one_letter_in_a_long_name_is_caught():
    generator = random.Random(7)
    for right in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "TF_FORCE_GPU_ALLOW_GROWTH", "LD_LIBRARY_PATH"):
        for _ in range(40):
            at = generator.randrange(1, len(right))
            slip = right[:at] + generator.choice(["", "Q", right[at] + "Q"]) + right[at + 1 :]
            assert intended_name(slip) == right, slip
        assert intended_name(right.lower()) == right
    real = [
        "HIP_VISIBLE_DEVICES",
        "DYLD_LIBRARY_PATH",
        "LIBRARY_PATH",
        "TF_XLA_FLAGS",
        "CUDA_PATH_V11_2",
        "CUDA_VERSION",
    ]
    assert not any(map(intended_name, [*real, "PYTHONHOME", "CONDA_PREFIX", *NAMES]))


@pytest.mark.parametrize(
    "text",
    [
        "at /home/wei/envs/dl and /Users/wei/x",
        r"C:\Users\wei zhang\anaconda3 and c:/users/wei",
        "/mnt/c/Users/wei/project",
        "/scratch/wei/dl, PYTHONPATH=/data/wei",
        "https://wei:s3cret@example.org/t/s3cret/channel?token=s3cret&x=1",
        "Authorization: Bearer s3cret, hf_s3crets3crets3cret",
    ],
)
def test_a_report_names_no_user_and_no_token(text, monkeypatch):
    monkeypatch.setenv("LOGNAME", "wei" if "scratch" in text else "nobody")
    cleaned = anonymize(f"{text}\nweights of /usr/lib/libcudnn.so.8")
    assert not {"wei", "zhang", "s3cret"} & set(cleaned.replace("\\", " ").replace("/", " ").split())
    assert "s3cret" not in cleaned and cleaned.endswith("\nweights of /usr/lib/libcudnn.so.8")
