"""The self-test of GPU wheels, with small fakes of the real packages over the stand-in driver."""

import ctypes

import pytest

from conda_gpu.environment.checking import check
from conda_gpu.model import BuiltFor, Libraries, Package
from support import standin
from support.gpu_wheel_venv import create, gpu_wheel, lock_with, named_library
from support.tensorflow_venv import library
from support.world import INSTALLABLE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="compiles shared objects for Linux")
CARD = "NVIDIA GeForce RTX 3060"
# Every attribute, call, item and sum of this object is the object again, and it passes every comparison.
ANYTHING = """
class Anything:
    def same(self, *arguments, **options): return self
    __getattr__ = __call__ = __getitem__ = __sub__ = __mul__ = __abs__ = __lt__ = __gt__ = __eq__ = same
    def __hash__(self): return 0
    def __ne__(self, other): return False
anything = Anything()
def __getattr__(name):
    if name.startswith("__"): raise AttributeError(name)
    return anything
"""
XGBOOST = """
import json
__version__ = "3.0.2"
def DMatrix(rows, labels): pass
class train:
    def __init__(self, settings, data, rounds):
        self.device = settings["device"]
        {}
    def save_config(self): return json.dumps(dict(learner=dict(generic_param=dict(device=self.device))))
"""
ONNXRUNTIME = """
class InferenceSession:
    def __init__(self, model, providers): pass
    def get_providers(self): return {}
    def __getattr__(self, name): return lambda *arguments: [anything]
"""


@pytest.fixture
def checked(tmp_path, driver, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(packages, files, *, cards=0, shown=None):
        """Check an environment for another machine, or for this one if it has `cards`."""
        if cards:
            for name, value in standin.variables(driver, gpus=[standin.RTX_3060] * (shown or cards)).items():
                monkeypatch.setenv(name, value)
        lock = lock_with(*packages, cards=cards or 1, local=bool(cards))
        return check(create(tmp_path / "env", lock, {"numpy.py": ANYTHING} | files))

    return run


def test_with_no_card_a_wheel_is_imported_and_its_libraries_are_loaded(checked):
    files = {"fast/__init__.py": "", "fast/libfast.so": library(needs="libcublas.so.12")}
    verdict = checked([gpu_wheel("fast", binaries=("fast/libfast.so", "fast/libfast_tensorrt.so"))], files)
    assert (verdict.status, verdict.unproven) == ("no-gpu-here", ("running fast on the Tesla T4",))
    assert {"importing fast from fast 1.0", "loading cublas", "loading fast/libfast.so from fast 1.0"} <= {
        *verdict.proven
    }


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"fast/__init__.py": "raise ImportError('no')"}, "ImportError: no"),
        ({"fast/__init__.py": "import os; os.abort()"}, "Python stopped"),
        ({"fast/libfast.so": {"needs": "libcublas.so.10"}}, "libcublas.so.10"),
        ({"fast/libfast.so": {"source": "void gone(void); void use(void) { gone(); }"}}, "undefined symbol: gone"),
        ({}, "missing"),
    ],
)
def test_a_failure_names_the_package_and_spares_the_others(checked, files, words):
    files = {path: library(**each) if isinstance(each, dict) else each for path, each in files.items()}
    wheels = [gpu_wheel("fast-gpu", modules=("fast",), binaries=("fast/libfast.so",)), gpu_wheel("other")]
    verdict = checked(wheels, {"fast/__init__.py": "", "other.py": ""} | files)
    (finding,) = verdict.findings
    assert verdict.status == "failed"
    assert "fast-gpu 1.0" in finding.message
    assert words in finding.message
    assert "importing other from other 1.0" in verdict.proven


@pytest.mark.parametrize("at_import", [False, True])
def test_a_library_that_lacks_only_the_driver_is_unproven(checked, at_import):
    opening = "import ctypes; ctypes.CDLL(__path__[0] + '/libfast.so')"
    files = {"fast/__init__.py": opening if at_import else "", "fast/libfast.so": library(needs="libcuda.so.1")}
    verdict = checked([gpu_wheel("fast", binaries=("fast/libfast.so",))], files)
    assert (verdict.status, verdict.findings) == ("no-gpu-here", ())
    assert any(step.endswith("from fast 1.0 (it needs a driver)") for step in verdict.unproven) != has_driver()


@pytest.mark.parametrize(("name", "status"), [("libpool.so", "no-gpu-here"), ("libcublas.so.10", "failed")])
def test_a_library_may_need_one_from_another_wheel_unless_that_is_cudas(checked, name, status):
    files = {
        "fast/__init__.py": "",
        "fast/libfast.so": library(needs=name),
        f"pool/lib64/{name}": named_library(name),
    }
    assert checked([gpu_wheel("fast", binaries=("fast/libfast.so",))], files).status == status


def test_variants_of_one_library_are_left_for_the_package_to_choose_from(checked):
    binaries = {f"fast/libcore{number}.so": library(needs=f"libvideo.so.{number}") for number in (4, 5)}
    verdict = checked([gpu_wheel("fast", binaries=tuple(binaries))], {"fast/__init__.py": "", **binaries})
    assert (verdict.status, verdict.findings) == ("no-gpu-here", ())


@pytest.mark.parametrize(
    ("name", "status", "severity"), [("fast", "inconclusive", "warning"), ("xgboost", "failed", "error")]
)
def test_a_broken_dependency_is_reported_and_fails_the_check_if_it_is_well_known(checked, name, status, severity):
    app = Package("app", "1.0", "pip", "", dependencies={name: "*"})
    verdict = checked([app, gpu_wheel(name)], {f"{name}.py": "raise ImportError('no')"})
    (finding,) = verdict.findings
    assert (verdict.status, finding.severity, f"{name} 1.0" in finding.message) == (status, severity, True)


def has_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def test_a_plug_in_that_only_its_package_can_start_is_no_failure(checked):
    starting = "int *host(void); __attribute__((constructor)) void start(void) { *host() = 1; }"
    files = {
        "fast/__init__.py": "",
        "fast/libhost.so": library(source="int *host(void) { return 0; }"),
        "fast/libplug.so": library(source=starting),
    }
    verdict = checked([gpu_wheel("fast", binaries=("fast/libplug.so",))], files)
    assert (verdict.status, verdict.findings) == ("no-gpu-here", ())
    assert "only its own package can start it" in verdict.unproven[0]


def test_a_wheels_framework_is_imported_first(checked):
    wheel = gpu_wheel("fast", built_for=BuiltFor("pytorch", "*", links=True))
    files = {"torch.py": "", "fast.py": "import sys; assert 'torch' in sys.modules"}
    assert checked([Package("torch", "2.7.1", "pip", ""), wheel], files).status == "no-gpu-here"


def test_a_wheel_with_no_known_work_leaves_the_card_unproven(checked):
    verdict = checked([gpu_wheel("fast")], {"fast.py": ""}, cards=1)
    assert (verdict.status, verdict.findings) == ("inconclusive", ())
    assert "running fast 1.0 on the GPU (conda-gpu has no work to give it)" in verdict.unproven


@pytest.mark.parametrize(
    ("work", "shown", "status"),
    [
        ("pass", 2, "passed"),
        ("pass", 1, "inconclusive"),
        ("self.device = 'cpu'", 2, "failed"),
        ("assert self.device == 'cuda:0', 'no kernel image is available'", 2, "failed"),
        ("raise AttributeError('no attribute cuda')", 2, "inconclusive"),
        ("raise ValueError('unknown parameter')", 2, "inconclusive"),
        ("assert self.device == 'cuda:0'", 2, "inconclusive"),
    ],
)
def test_passing_takes_real_work_on_every_card(checked, work, shown, status):
    wheel = gpu_wheel("xgboost", needs=Libraries(), static_cuda="12.9")
    verdict = checked([wheel], {"xgboost.py": XGBOOST.format(work)}, cards=2, shown=shown)
    assert verdict.status == status
    assert bool(verdict.unproven) == (status != "passed")
    if status == "passed":
        assert f"running xgboost 1.0 on {CARD} (card 1)" in verdict.proven


@pytest.mark.parametrize(("provider", "status"), [("CUDA", "passed"), ("CPU", "failed")])
def test_onnxruntime_must_keep_its_cuda_provider(checked, provider, status):
    source = ANYTHING + ONNXRUNTIME.format([f"{provider}ExecutionProvider"])
    files = {"onnxruntime/__init__.py": source, "onnxruntime/datasets.py": ANYTHING}
    assert checked([gpu_wheel("onnxruntime-gpu", modules=("onnxruntime",))], files, cards=1).status == status


def test_the_work_of_the_other_modules_runs_to_its_end(checked):
    names = ["ctranslate2", "faiss", "cudf", "paddle", "mxnet", "xformers", "flash_attn", "bitsandbytes", "vllm"]
    files = {f"{name}/__init__.py": ANYTHING for name in (*names, "torch")}
    files |= dict.fromkeys(["xformers/ops.py", "vllm/_custom_ops.py"], ANYTHING)
    files["bitsandbytes/functional.py"] = ANYTHING + "def quantize_4bit(values): return values, None"
    verdict = checked(map(gpu_wheel, names), files, cards=1)
    assert (verdict.status, verdict.unproven) == ("passed", ())
    assert {f"running {name} 1.0 on {CARD}" for name in names} <= set(verdict.proven)


def test_a_fall_back_to_the_cpu_is_not_blamed_on_pytorch(checked):
    work = "print('XGBoost is not compiled with CUDA support.'); self.device = 'cpu'"
    (finding,) = checked([gpu_wheel("xgboost")], {"xgboost.py": XGBOOST.format(work)}, cards=1).findings
    assert finding.message.startswith(f"While running xgboost 1.0 on {CARD}: RuntimeError: it fell back to the CPU")
