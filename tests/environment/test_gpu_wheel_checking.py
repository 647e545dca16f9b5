"""The self-test of GPU wheels, with small fakes of the real packages over the stand-in driver."""

import ctypes
import json
import os
import subprocess
import sys

import pytest

from conda_gpu.catalogue import tested_packages as known
from conda_gpu.environment.checking import check
from conda_gpu.environment.layout import SCRIPTS, Layout
from conda_gpu.environment.package_checks import package_checks
from conda_gpu.explain.findings import summary
from conda_gpu.model import BuiltFor, Libraries, Package
from support import standin
from support.binaries import Make
from support.gpu_wheel_venv import create, gpu_wheel, lock_with, named_library
from support.tensorflow_venv import library
from support.world import INSTALLABLE, SITE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="compiles shared objects for Linux")
CARD = "NVIDIA GeForce RTX 3060"
# Every attribute, call, item and sum of this object is the object again, and it passes every comparison.
ANYTHING = """
class Anything:
    def same(self, *arguments, **options): return self
    __getattr__ = __call__ = __getitem__ = __sub__ = __mul__ = __abs__ = __lt__ = __gt__ = __eq__ = same
    __enter__ = same
    def __exit__(self, *error): return False
    def __iter__(self): return iter([self, self])
    def __hash__(self): return 0
    def __ne__(self, other): return False
anything = Anything()
def __getattr__(name):
    if name.startswith("__"): raise AttributeError(name)
    return anything
"""
SUBMODULES = [
    "ctranslate2.specs",
    "deepspeed.ops.adam",
    "detectron2.layers.rotated_boxes",
    "mmcv.ops",
    "numba.cuda",
    "pycuda.driver",
    "pycuda.gpuarray",
    "spconv.pytorch",
    "torchao.quantization",
    "torchcodec.encoders",
    "triton.language",
    "vllm._custom_ops",
    "xformers.ops",
]
GGML = """
static float held;
long ggml_backend_init_by_name(void) { return BACKEND; }
long ggml_backend_alloc_ctx_tensors(void) { return 1; }
void ggml_init(void) {} void ggml_new_tensor_1d(void) {} void ggml_add(void) {} void ggml_new_graph(void) {}
void ggml_build_forward_expand(void) {}
void ggml_backend_tensor_set(void *tensor, float *value) { held = *value; }
void ggml_backend_graph_compute(void) { held += held; }
void ggml_backend_tensor_get(void *tensor, float *value) { *value = held; }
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
    # The tests above and below cover these, which look at what their packages return.
    covered = {"xgboost", "onnxruntime", "llama_cpp"}
    modules = {name: row.module for name, row in known.tested_packages().items() if row.module not in covered}
    files = {f"{module}/__init__.py": ANYTHING for module in (*modules.values(), "torch", "tensorflow", "numba")}
    files |= {f"{part.replace('.', '/')}.py": ANYTHING for part in SUBMODULES}
    files["bitsandbytes/functional.py"] = ANYTHING + "def quantize_4bit(values): return values, None"
    files["torchcodec/decoders.py"] = ANYTHING + "Anything.cpu_fallback = False"
    files["tensorrt/__init__.py"] += "__version__ = '10.3'"
    files["numba/cuda.py"] += "def to_device(values): return values"
    verdict = checked([gpu_wheel(name, modules=(module,)) for name, module in modules.items()], files, cards=1)
    assert (verdict.status, verdict.unproven) == ("passed", ())
    assert {f"running {name} 1.0 on {CARD}" for name in modules} <= set(verdict.proven)


@pytest.mark.parametrize(("backend", "status"), [("1", "passed"), ("0", "failed")])
def test_llama_cpp_must_compute_on_its_cuda_backend(checked, backend, status):
    files = {
        "llama_cpp/__init__.py": ANYTHING,
        "llama_cpp/llama_cpp.py": "import ctypes; _lib = ctypes.CDLL(__file__.replace('llama_cpp.py', 'libllama.so'))",
        "llama_cpp/libllama.so": library(source=GGML.replace("BACKEND", backend)),
    }
    assert checked([gpu_wheel("llama-cpp-python", modules=("llama_cpp",))], files, cards=1).status == status


def test_a_package_that_compiles_as_it_runs_gets_work_though_it_has_no_facts(checked):
    files = {"torch.py": ANYTHING, "triton/language.py": ANYTHING}
    files["triton/__init__.py"] = "def jit(function): raise RuntimeError('Failed to find C compiler.')"
    (finding,) = checked([Package("triton", "3.3.1", "pip", "")], files, cards=1).findings
    assert (finding.cause.value, "triton 3.3.1" in finding.message) == ("missing-compiler", True)


def test_what_only_a_framework_brings_gets_no_job(tmp_path):
    """PyTorch trains without Triton, which needs a C compiler and a recent card."""
    torch = Package("torch", "2.7.1", "pip", "", dependencies={"triton": "*"})
    lock = lock_with(torch, gpu_wheel("triton"), gpu_wheel("fast"))
    assert [each.name for each in package_checks(Layout(tmp_path, lock))] == ["fast"]


def test_condas_package_gets_the_same_work_as_the_wheel(tmp_path, driver, monkeypatch):
    for name, value in standin.variables(driver).items():
        monkeypatch.setenv(name, value)
    parts = {"libxgboost": {"lib/libxgboost.so": library("75 80")}, "py-xgboost": {f"{SITE}/xgboost.py": b""}}
    packages = [Package(name, "3.0.2", "conda", "", build="0", dependencies={"cuda-version": "12.*"}) for name in parts]
    layout = create(tmp_path / "env", lock_with(*packages, gpu_wheel("other"), local=True), {"numpy.py": ANYTHING})
    for name, files in parts.items():
        Make.folder(
            layout.prefix, files | {f"conda-meta/{name}-3.0.2-0.json": json.dumps({"files": [*files]}).encode()}
        )
    Make.folder(layout.site_packages, {"other.py": b"", "xgboost.py": XGBOOST.format("pass").encode()})
    verdict = check(layout)
    assert verdict.status == "passed"
    assert {"loading libxgboost.so from xgboost 3.0.2", f"running xgboost 3.0.2 on {CARD}"} <= set(verdict.proven)


def test_the_script_alone_tests_a_package_and_has_a_job_for_each_known_one(tmp_path, driver):
    Make.folder(tmp_path, {"numpy.py": ANYTHING.encode(), "xgboost.py": XGBOOST.format("pass").encode()})
    variables = os.environ | standin.variables(driver) | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, SCRIPTS / "selftest.py", "xgboost"], env=variables, capture_output=True)
    assert (done.returncode, f"running xgboost on {CARD}" in done.stdout.decode()) == (0, True)
    listing = [sys.executable, "-B", "-c", "import wheel_work; print(*sorted(wheel_work.WORK))"]
    jobs = subprocess.run(listing, cwd=SCRIPTS, capture_output=True, text=True).stdout.split()
    assert jobs == sorted(row.module for row in known.tested_packages().values())


def test_many_steps_with_one_reason_are_counted():
    steps = [f"loading lib{number}.so from vllm 1.0 (it needs a driver)" for number in range(30)]
    text = summary([*steps, "importing x from x 1.0 (it needs a card)", f"training on {CARD} (card 1)"])
    assert text.split("; ") == [
        "loading lib0.so from vllm 1.0 and 29 more steps (it needs a driver)",
        "importing x from x 1.0 (it needs a card)",
        f"training on {CARD} (card 1)",
    ]


def test_a_fall_back_to_the_cpu_is_not_blamed_on_pytorch(checked):
    work = "print('XGBoost is not compiled with CUDA support.'); self.device = 'cpu'"
    (finding,) = checked([gpu_wheel("xgboost")], {"xgboost.py": XGBOOST.format(work)}, cards=1).findings
    assert finding.message.startswith(f"While running xgboost 1.0 on {CARD}: RuntimeError: it fell back to the CPU")
