"""The doctor on GPU packages that plain pip or conda installed, as real shared objects in a real venv."""

import json
import os
import sys
import venv
from types import SimpleNamespace

import pytest

from conda_gpu import logs
from conda_gpu.doctor import subject
from conda_gpu.doctor.diagnosis import examine, with_self_test
from conda_gpu.doctor.exam import FixableFinding
from conda_gpu.model import RequestEntry
from conda_gpu.workflows.doctor import exam_of, for_environment
from support import standin
from support.binaries import Make
from support.gpu_wheel_venv import named_library
from support.tensorflow_venv import add_package, library
from support.world import SITE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses ELF files and the Linux stand-in driver")
FITS = "70 75 80 86"
XGBOOST = b"""
import json
__version__ = "3.0.2"
def DMatrix(rows, labels): pass
class train:
    def __init__(self, settings, data, rounds): self.device = settings["device"]
    def save_config(self): return json.dumps(dict(learner=dict(generic_param=dict(device=self.device))))
"""


class Environment:
    def __init__(self, prefix):
        venv.create(prefix, symlinks=True)
        self.prefix, self.site = prefix, prefix / SITE

    def pip(self, name, version="1.0", files=None, requires=(), source=None):
        """Install a wheel over whatever is there, as pip does."""
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        files = dict(files or {})
        files[f"{info}/RECORD"] = "".join(f"{path},,{len(data)}\n" for path, data in files.items()).encode()
        if source:
            files[f"{info}/direct_url.json"] = json.dumps(source).encode()
        add_package(self.site, name, version, requires, files)

    def conda(self, name, build="0", files=None, depends=()):
        record = {"name": name, "version": "1.0", "build": build, "build_number": 0, "depends": list(depends)}
        record |= {
            "files": list(files or {}),
            "subdir": "linux-64",
            "url": f"https://example.org/c/linux-64/{name}.conda",
        }
        meta = {f"conda-meta/{name}-1.0-{build}.json": json.dumps(record).encode(), "conda-meta/history": b""}
        Make.folder(self.prefix, meta | (files or {}))

    def extension(self, name="fast", code=FITS, module="", **options):
        binary = library(code, **options)
        self.pip(name, files={f"{name}/__init__.py": module.encode(), f"{name}/lib{name}.so": binary})

    def torch(self, source=""):
        files = {"torch/__init__.py": b"", "torch/lib/libtorch_cuda.so": library(FITS, source=source)}
        self.pip("torch", "2.0.1", files)

    def diagnose(self, *, self_test=False):
        exam = exam_of(subject.find(self.prefix))
        diagnosis = examine(exam)
        if self_test:
            diagnosis = with_self_test(exam, diagnosis)
        of_packages = [line for line in diagnosis.lines if line.title in ("GPU packages", "self-test")]
        problems = [each for line in of_packages for each in line.findings if each.severity != "info"]
        return SimpleNamespace(exam=exam, whole=diagnosis, problems=problems)

    def only_problem(self, **options):
        (finding,) = self.diagnose(**options).problems
        return finding


@pytest.fixture
def env(tmp_path, driver, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CUDA", "CONDA_OVERRIDE", "PYTHONPATH"))]:
        monkeypatch.delenv(name)
    for name, value in standin.variables(driver, driver="580.95.05", cuda="13.0").items():
        monkeypatch.setenv(name, value)
    return Environment(tmp_path / "env")


def brief(finding):
    return finding.cause.value, finding.severity


def test_a_wheel_that_fits_needs_no_framework(env):
    env.extension()
    diagnosis = env.diagnose(self_test=True)
    assert (diagnosis.problems, diagnosis.whole.healthy) == ([], True)


@pytest.mark.parametrize(
    ("options", "cause", "words"),
    [
        ({"code": "90 100 120"}, "card-too-old", "libfast.so in fast 1.0"),
        ({"code": "35 50 60"}, "card-too-new", "RTX 3060"),
        ({"needs": "libcublas.so.11"}, "missing-library", "fast 1.0 needs libcublas.so.11"),
    ],
)
def test_a_wheel_with_no_row_is_judged_from_its_binaries(env, options, cause, words):
    env.extension(**options)
    finding = env.only_problem(self_test=True)
    assert (brief(finding), words in finding.message) == ((cause, "error"), True)
    assert finding.fix == "Make an environment that fits: `conda gpu-create -n dl --pip fast`."


def test_a_fault_in_a_minor_dependency_is_a_warning(env):
    env.extension(code="90 100 120")
    env.pip("app", requires=["fast"])
    assert brief(env.only_problem()) == ("card-too-old", "warning")


def test_a_changed_binary_is_read_again(env):
    env.extension()
    assert env.diagnose().problems == []
    env.extension(code="90 100 120")
    assert brief(env.only_problem()) == ("card-too-old", "error")


def test_the_cuda_that_a_wheel_loads_is_judged_too(env):
    env.extension(needs="libcublas.so.11")
    Make.folder(env.site, {"nvidia/cublas/lib/libcublas.so.11": library("35 50 60")})
    assert "libcublas.so.11 has no code" in env.only_problem().message


def test_a_library_that_is_installed_and_not_found_fails_the_self_test(env):
    env.extension(needs="libcublas.so.11")
    Make.folder(env.site, {"nvidia/cublas/lib/libcublas.so.11": named_library("libcublas.so.11")})
    assert env.diagnose().problems == []
    assert brief(env.only_problem(self_test=True)) == ("missing-library", "error")


def test_a_library_that_a_known_package_opens_by_name_must_be_there(env):
    binary = library(FITS, source='const char name[] = "libcublas.so.11";')
    env.pip("ctranslate2", "3.24.0", {"ctranslate2/__init__.py": b"", "ctranslate2.libs/libctranslate2.so": binary})
    assert "needs libcublas.so.11" in env.only_problem().message
    Make.folder(env.site, {"nvidia/cublas/lib/libcublas.so.11": named_library("libcublas.so.11")})
    assert "opening libcublas.so.11 for ctranslate2" in env.only_problem(self_test=True).message


def test_a_failing_import_is_an_error(env):
    env.extension(module="raise ImportError('no such luck')")
    diagnosis = env.diagnose(self_test=True)
    assert (diagnosis.whole.healthy, "no such luck" in diagnosis.problems[0].message) == (False, True)


def test_real_work_on_every_card_overrules_a_prediction(env):
    files = {"xgboost/__init__.py": XGBOOST, "xgboost/libxgboost.so": library("90 100 120")}
    env.pip("xgboost", "3.0.2", files | {"numpy.py": b"def eye(size): return [0]"})
    assert brief(env.only_problem()) == ("card-too-old", "error")
    assert brief(env.only_problem(self_test=True)) == ("card-too-old", "warning")


@pytest.mark.parametrize(("gpu", "cpu"), [("faiss-gpu", "faiss-cpu"), ("fast-cu12", "fast")])
@pytest.mark.parametrize(("cpu_is_last", "severity"), [(True, "error"), (False, "warning")])
def test_a_cpu_twin_shares_its_files_with_the_gpu_package(env, gpu, cpu, cpu_is_last, severity):
    module = gpu.partition("-")[0]
    builds = [(gpu, library(FITS), b"# GPU"), (cpu, library(), b"")]
    for name, binary, text in builds if cpu_is_last else reversed(builds):
        env.pip(name, files={f"{module}/__init__.py": text, f"{module}/_core.so": binary})
    finding = env.only_problem()
    assert (brief(finding), finding.message.startswith(f"{cpu} 1.0, a CPU build")) == (("cpu-build", severity), True)
    assert f"uninstall {cpu}`, then" in finding.fix and f"--no-deps {gpu}==1.0" in finding.fix


def test_uninstalling_the_twin_leaves_the_gpu_package_damaged(env):
    env.pip("faiss-gpu", files={"faiss/__init__.py": b"", "faiss/_gpu.so": library(FITS)})
    (env.site / "faiss/__init__.py").unlink()
    finding = env.only_problem(self_test=True)
    assert (brief(finding), "faiss/__init__.py is gone" in finding.message) == (("install-failed", "error"), True)


def test_a_truncated_binary_is_reported_only_for_a_gpu_package(env):
    for name in "faiss-gpu", "viewer":
        env.pip(name, files={f"{name}/__init__.py": b"", f"{name}/_core.so": library(FITS)[:200]})
    assert env.only_problem().message.startswith("faiss-gpu 1.0 is damaged")


def test_a_cpu_build_is_an_error_only_where_nothing_else_uses_the_gpu(env):
    env.pip("onnxruntime", files={"onnxruntime/__init__.py": b"", "onnxruntime/_core.so": library()})
    assert (brief(env.only_problem()), "--pip onnxruntime-gpu" in env.only_problem().fix) == (
        ("cpu-build", "error"),
        True,
    )
    env.torch()
    assert brief(env.only_problem()) == ("cpu-build", "warning")


def test_a_cpu_build_of_an_extension_is_an_error_if_it_has_a_gpu_build(env):
    env.torch()
    for name in "mmcv", "tokens":
        env.extension(name, code="", needs="libtorch_cpu.so")
    finding = env.only_problem()
    assert (brief(finding), "mmcv 1.0" in finding.message) == (("cpu-build", "error"), True)


@pytest.mark.parametrize(
    ("offered", "expected"), [("aoti_torch_new", []), ("aoti_torch_old", ["incompatible-package"])]
)
def test_an_extension_must_find_its_symbols_in_the_framework(env, offered, expected):
    env.torch(f"void {offered}(void) {{}}")
    env.extension(needs="libtorch_cuda.so", source="void aoti_torch_new(void); void use(void) { aoti_torch_new(); }")
    assert [each.cause.value for each in env.diagnose().problems] == expected


@pytest.mark.parametrize(("numpy", "expected"), [("1.26.4", []), ("2.2.6", [("incompatible-package", "error")])])
def test_a_module_for_numpy_1_needs_that_numpy(env, numpy, expected):
    binary = library(FITS, source='const char text[] = "module compiled against ABI version";')
    env.pip("fast", files={"fast/__init__.py": b"", "fast/_core.so": binary})
    env.pip("numpy", numpy)
    assert list(map(brief, env.diagnose().problems)) == expected


@pytest.mark.parametrize("record", [b"\xff\xfe\x00", b'"fast/x.so,,\n\n,\n', b"x" * 5000 + b".so,,1\n", b"a\0.so,,-1"])
def test_odd_metadata_is_no_crash(env, record):
    env.extension(code="90 100 120")
    env.pip("other")
    Make.folder(env.site / "other-1.0.dist-info", {"RECORD": record, "direct_url.json": record})
    assert env.only_problem().cause.value == "card-too-old"


@pytest.mark.parametrize(("numpy", "expected"), [("2.4.1", []), ("2.5.0", [("incompatible-package", "error")])])
def test_a_limit_that_only_a_row_knows_is_checked(env, numpy, expected):
    env.pip("numba-cuda", "0.30.4", {"numba_cuda/__init__.py": b""})
    env.pip("numpy", numpy)
    assert list(map(brief, env.diagnose().problems)) == expected


def test_an_editable_install_is_read_in_its_own_folder(env, tmp_path):
    project = Make.folder(
        tmp_path / "my project", {"src/fast/__init__.py": b"", "src/fast/_C.so": library("90 100 120")}
    )
    source = {"url": project.as_uri(), "dir_info": {"editable": True}}
    env.pip("fast", files={"fast-1.0.dist-info/top_level.txt": b"fast\n"}, source=source)
    env.conda("zlib")
    finding = env.only_problem()
    assert (finding.cause.value, isinstance(finding, FixableFinding)) == ("card-too-old", False)
    assert finding.fix.endswith(f'--pip "-e {project}"`.')


def test_the_address_of_a_source_is_advised_without_its_password(env):
    source = {"url": "https://me:s3cret@example.org/fast.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    env.pip("fast", files={"fast/__init__.py": b"", "fast/_C.so": library("90 100 120")}, source=source)
    fix = env.only_problem().fix
    assert ("example.org/fast.git@abc123" in fix, "s3cret" in fix) == (True, False)


@pytest.mark.parametrize(
    ("build", "code", "cause", "wanted"),
    [("cuda129", "90 100 120", "card-too-old", []), ("cpu_0", "", "cpu-build", [RequestEntry("lightgbm", "conda")])],
)
def test_condas_package_is_read_with_the_library_that_holds_its_code(env, build, code, cause, wanted):
    env.conda("liblightgbm", build, {"lib/lib_lightgbm.so": library(code)}, ["cuda-version 12.*"] if code else [])
    env.conda("lightgbm", "py_0", {f"{SITE}/lightgbm/__init__.py": b""}, ["liblightgbm"])
    diagnosis = env.diagnose()
    assert (list(map(brief, diagnosis.problems)), diagnosis.whole.wanted) == ([(cause, "error")], wanted)
    assert diagnosis.whole.culprits == {"lightgbm", "liblightgbm"}


def test_an_optional_cuda_plug_in_of_condas_is_no_fault(env):
    env.conda("mpi4py", files={f"{SITE}/mpi4py/__init__.py": b"", "lib/libplug.so": library(needs="libcudart.so.11.0")})
    assert env.diagnose().problems == []


@pytest.mark.parametrize(("needs", "advises_fix"), [("libcublas.so.11", True), ("", False)])
def test_a_logs_finding_advises_a_fix_only_if_that_has_work_to_do(env, needs, advises_fix):
    env.conda("zlib")
    env.extension(needs=needs)
    diagnosis = env.diagnose()
    (logged,) = logs.explain(["ImportError: libcublas.so.11: cannot open shared object file"])
    assert ("--fix" in for_environment(logged, diagnosis.exam, diagnosis.whole).fix) == advises_fix
