"""Each broken state is built in a real venv, over the stand-in driver, and must give its first cause."""

import json
import os
import random
import shutil
import site
import sys
from dataclasses import replace

import pytest

from conda_gpu.catalogue.variables import NAMES, intended_name
from conda_gpu.conda_api import settings
from conda_gpu.doctor import subject
from conda_gpu.doctor.checks import libraries, training
from conda_gpu.doctor.diagnosis import examine, with_self_test
from conda_gpu.doctor.report import anonymous
from conda_gpu.environment.layout import SCRIPTS
from conda_gpu.workflows.doctor import exam_of
from support import standin
from support.binaries import Make
from support.patient import Patient, add_cuda, add_package, cudnn, framework_library, library

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses ELF files and the Linux stand-in driver")
GTX_1080 = ("NVIDIA GeForce GTX 1080", "6.1", 8192)
LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


class Ward(Patient):
    def __init__(self, folder, driver, monkeypatch):
        super().__init__(folder / "venv")
        self.outside, self._driver, self.set = folder / "outside", driver, monkeypatch.setenv
        self.outside.mkdir()
        for name in [name for name in os.environ if name.startswith(("CUDA", "CONDA_OVERRIDE", "XLA", "PYTHONPATH"))]:
            monkeypatch.delenv(name)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(libraries, "SYSTEM_TOOLKIT", str(self.outside))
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
def ward(tmp_path, driver, monkeypatch):
    return Ward(tmp_path, driver, monkeypatch)


def torch(ward, code, version="2.0.1"):
    ward.other_framework("torch", version, "torch/lib/libtorch_cuda.so", code)


def cpu_over_gpu(ward):
    ward.install("tensorflow-cpu", "2.10.1")
    ward.binary.write_bytes(framework_library(sass=""))


def two_versions(ward):
    ward.install("tensorflow-gpu", "2.10.0")
    for info in ward.site.glob("tensorflow*.dist-info"):
        (info / "RECORD").write_text("tensorflow/__init__.py,,\n")


def cuda_12_only(ward):
    (ward.cuda / "libcudart.so.11.0").rename(ward.cuda / "libcudart.so.12")


def system_cuda_is_not_on_the_path(ward):
    ward.binary.write_bytes(framework_library(runpath="$ORIGIN"))


def one_part_from_elsewhere(ward):
    ward.on_library_path(Make.folder(ward.outside, {"libcudnn_ops_infer.so.8": library()}))


def only_ptx(ward, driver="580.95.05", cuda="13.0"):
    ward.binary.write_bytes(framework_library("70", "70"))
    ward.machine(driver=driver, cuda=cuda)


def needs_xla(ward):
    ward.install("tensorflow", "2.11.1")
    ward.install("keras", "2.11.0")
    ward.set("PATH", str(ward.outside))
    (ward.outside / LIBDEVICE).unlink()


def a_new_part_from_elsewhere(ward):
    (ward.cuda / "libcudnn_ext.so.8").write_bytes(library())
    ward.on_library_path(Make.folder(ward.outside, {"libcudnn_ext.so.8": library()}))


ERRORS = {
    "no card": (lambda w: w.machine(gpus=[]), "no-gpu", "lists no card"),
    "library mismatch": (lambda w: w.machine(fault="mismatch"), "driver-broken", "different versions"),
    "only NVML works": (lambda w: w.machine(fault="no-cuda"), "driver-broken", "999"),
    "old driver": (lambda w: w.machine(gpus=[GTX_1080], driver="418.39", cuda="10.1"), "driver-too-old", "450"),
    "PTX past the driver": (lambda w: only_ptx(w, "535.104.05", "12.2"), "driver-too-old", "555.42.02"),
    "old card": (lambda w: w.machine(gpus="GTX 680:3.0:2048", driver="470.57.02", cuda="11.4"), "card-too-old", "3.0"),
    "new card": (
        lambda w: w.machine(gpus="RTX 5090:12.0:32768", driver="580.95.05", cuda="13.0"),
        "card-too-new",
        "5090",
    ),
    "built for other cards": (
        lambda w: w.binary.write_bytes(framework_library("60 70")),
        "card-too-new",
        "framework.so",
    ),
    "cuBLAS for other cards": (
        lambda w: (w.cuda / "libcublas.so.11").write_bytes(library("90")),
        "card-too-old",
        "cublas",
    ),
    "full card": (lambda w: w.machine(fault="full"), "out-of-memory", "16 of 12288"),
    "hidden": (lambda w: w.set("CUDA_VISIBLE_DEVICES", "1"), "hidden-gpu", 'CUDA_VISIBLE_DEVICES="1"'),
    "on PYTHONPATH": (lambda w: w.on_python_path("tensorflow", "2.15.0"), "shadowed-package", "outside/tensorflow"),
    "NumPy on PYTHONPATH": (lambda w: w.on_python_path("numpy", "2.2.6"), "shadowed-package", "2.2.6"),
    "CPU build": (lambda w: w.binary.write_bytes(framework_library(sass="")), "cpu-build", "no GPU code"),
    "CPU build on top": (cpu_over_gpu, "cpu-build", "tensorflow-cpu"),
    "CPU torch": (lambda w: torch(w, library(), "2.0.1+cpu"), "cpu-build", "PyTorch"),
    "no framework": (lambda w: w.other_framework("tqdm", "4.0", "tqdm/x", b""), "no-framework", "TensorFlow"),
    "no cuSOLVER": (lambda w: (w.cuda / "libcusolver.so.11").unlink(), "missing-library", "libcusolver.so.11"),
    "no cuDNN": (lambda w: (w.cuda / "libcudnn.so.8").unlink(), "missing-library", "cuDNN 8.1"),
    "no cuDNN part": (lambda w: (w.cuda / "libcudnn_cnn_infer.so.8").unlink(), "missing-library", "cnn_infer"),
    "out of the loader's sight": (system_cuda_is_not_on_the_path, "missing-library", "does not look"),
    "torch lacks a library": (
        lambda w: torch(w, library("80", needs="libcufft.so.9")),
        "missing-library",
        "cufft.so.9",
    ),
    "no ptxas": (needs_xla, "missing-library", "libdevice and ptxas"),
    "another CUDA": (cuda_12_only, "wrong-library", "libcudart.so.12"),
    "old cuDNN": (lambda w: (w.cuda / "libcudnn.so.8").write_bytes(cudnn(8005)), "wrong-library", "8.0.5"),
    "old cuDNN first": (lambda w: w.on_library_path(add_cuda(w.outside, 8005)), "wrong-library", "outside/libcudnn"),
    "mixed cuDNN": (one_part_from_elsewhere, "wrong-library", "two places"),
    "mixed in a part that no list has": (a_new_part_from_elsewhere, "wrong-library", "libcudnn_ext"),
    "NumPy 2": (lambda w: w.install("numpy", "2.2.6"), "incompatible-package", "numpy <2"),
    "declared limit": (lambda w: w.install("protobuf", "3.20.3"), "incompatible-package", "<3.20"),
    "Keras 3": (lambda w: w.install("keras", "3.12.0"), "incompatible-package", "keras 2.10"),
    "no NumPy": (lambda w: w.remove("numpy"), "incompatible-package", "numpy"),
    "two TensorFlows": (two_versions, "incompatible-package", "tensorflow-gpu 2.10.0 have overwritten"),
    "two NumPys": (lambda w: add_package(w.site, "numpy", "1.24.3"), "incompatible-package", "on top of one another"),
}
WARNINGS = {
    "misspelt name": (lambda w: w.set("CUDA_DEVICES_ORDER", "PCI_BUS_IS"), "misspelt-variable", "PCI_BUS_ID"),
    "misspelt value": (lambda w: w.set("CUDA_DEVICE_ORDER", "PCI_BUS_IS"), "misspelt-variable", "PCI_BUS_ID"),
    "blocking": (lambda w: w.set("CUDA_LAUNCH_BLOCKING", "1"), "slow-path", "CUDA_LAUNCH_BLOCKING"),
    "no libdevice": (lambda w: (w.outside / LIBDEVICE).unlink(), "missing-library", "tf.math.mod"),
    "PTX only": (only_ptx, "slow-path", "only PTX"),
    "CPU build below": (lambda w: w.install("tensorflow-cpu", "2.10.1"), "cpu-build", "shares its files"),
    "a fitting CUDA first": (lambda w: w.on_library_path(add_cuda(w.outside)), "wrong-library", "before its own"),
    "a script's name": (lambda w: (w.prefix.parent / "tensorflow.py").touch(), "shadowed-package", "current folder"),
    "a nightly": (lambda w: w.remove("tensorflow"), "unsupported-framework", "not examined"),
    "another kernel": (lambda w: w.kernel("venv", sys.executable), "wrong-kernel", sys.executable),
    "a kernel with nothing to start": (
        lambda w: w.kernel("any", w.prefix / "bin/python"),
        "wrong-kernel",
        "no ipykernel",
    ),
    "a kernel with no path": (lambda w: w.kernel("venv", "python"), "wrong-kernel", "whichever Jupyter"),
}
HEALTHY = {
    "as made": lambda w: None,
    "on a system CUDA": lambda w: w.on_library_path(shutil.move(w.cuda, w.outside)),
    "a later cuDNN": lambda w: (w.cuda / "libcudnn.so.8").write_bytes(cudnn(8907)),
    "two cards": lambda w: w.machine(gpus=[standin.RTX_3060, GTX_1080]),
    "saved variables": lambda w: [w.set(n, "0") for n in ("OLD_LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CUDNN_PATH")],
    "kernels": lambda w: [
        w.install("ipykernel", "6.0"),
        w.kernel("venv", w.prefix / "bin/python"),
        w.kernel("other", sys.executable),
    ],
    "torch": lambda w: torch(w, library("80", needs="libcublas.so.11")),
    "a build of one's own": lambda w: torch(w, library("86"), "2.0.0a0+git1234"),
}


@pytest.mark.parametrize("state", [*ERRORS, *WARNINGS])
def test_the_first_cause_is_the_right_one(ward, state):
    make, cause, words = (ERRORS | WARNINGS)[state]
    make(ward)
    first = ward.findings()[0]
    assert (first.cause.value, first.severity) == (cause, "error" if state in ERRORS else "warning"), first
    assert words in first.message
    assert first.fix and "--fix" not in first.fix, "a venv is mended by hand"


@pytest.mark.parametrize("state", HEALTHY)
def test_a_healthy_environment_has_no_finding(ward, state):
    HEALTHY[state](ward)
    assert ward.findings() == []


def test_the_deeper_cause_comes_first(ward):
    for state in "no cuDNN", "NumPy 2", "old card":
        ERRORS[state][0](ward)
    causes = [finding.cause.value for finding in ward.findings()]
    assert causes == ["card-too-old", "incompatible-package", "missing-library"]


@pytest.mark.parametrize(("machine", "cause"), [({"avx": False}, "cpu-too-old"), ({"glibc": "2.12"}, "system-too-old")])
def test_the_processor_and_the_system(ward, machine, cause):
    assert [finding.cause.value for finding in ward.findings(**machine)] == [cause]


def test_the_libraries_are_read_where_conda_has_no_cache_to_write_to(ward):
    ERRORS["old card"][0](ward)
    with settings.variables_set({"CONDA_PKGS_DIRS": str(ward.binary / "pkgs")}):
        assert ward.findings()[0].cause.value == "card-too-old"


def test_a_cudnn_that_links_to_the_name_that_wsl_lacks(ward):
    (ward.cuda / "libcudnn_cnn_infer.so.8").write_bytes(library("80", needs="libcuda.so"))
    assert ward.findings() == []
    (finding,) = ward.findings(wsl=True)
    assert (finding.cause.value, "/usr/lib/wsl/lib" in finding.fix) == ("missing-library", True)


def test_a_framework_from_pip_install_user_is_examined_where_there_is_no_other(ward):
    user = ward.outside / ward.site.relative_to(ward.prefix)
    shutil.move(ward.site, user)
    ward.site.mkdir()
    config = ward.prefix / "pyvenv.cfg"
    config.write_text(config.read_text().replace("site-packages = false", "site-packages = true"))
    ward.set("PYTHONUSERBASE", str(ward.outside))
    assert not site.check_enableusersite() or [f for f in ward.findings() if f.severity == "error"] == []
    (user / "nvidia/all/lib/libcufft.so.10").unlink()
    assert "libcufft.so.10" in ward.findings()[0].message


@pytest.fixture
def self_test(ward, tmp_path, monkeypatch):
    """With a few lines in place of the training, which tests/real runs."""
    monkeypatch.setattr(training, "SCRIPTS", shutil.copytree(SCRIPTS, tmp_path / "scripts"))
    ward.machine(gpus=[standin.RTX_3060, GTX_1080])
    ward.set("PYTHONDONTWRITEBYTECODE", "1")

    def run(train="pass", device="'GPU:%d' % card"):
        lines = ["import os, sys", "def cards(): return ['RTX 3060', 'GTX 1080']", f"def train(card):\n    {train}"]
        facts = f"{{'bandwidth': 11.5, 'operations': {{'convolution': dict(device={device}, card_ms=1, cpu_ms=30)}}}}"
        (tmp_path / "scripts/train_tensorflow.py").write_text("\n".join(lines))
        (tmp_path / "scripts/timing.py").write_text(f"def measure(framework, card): return {facts}")
        exam = exam_of(subject.find(ward.prefix))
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


def test_a_passed_self_test_overrules_a_limit_and_a_failed_one_is_not_told_twice(ward, self_test):
    ward.install("protobuf", "3.20.3")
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
    cleaned = anonymous(f"{text}\nweights of /usr/lib/libcudnn.so.8")
    assert not {"wei", "zhang", "s3cret"} & set(cleaned.replace("\\", " ").replace("/", " ").split())
    assert "s3cret" not in cleaned and cleaned.endswith("\nweights of /usr/lib/libcudnn.so.8")
