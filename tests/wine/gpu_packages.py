"""The doctor and the self-test on GPU packages that plain pip installed, as real DLLs with GPU code."""

import shutil
import subprocess

from support.binaries import Make
from support.wheel_index import make_wheel

from . import small_packages
from .situations import CHANNELS, CONDA, driver

PREFIX = r"C:\conda\envs\packages"
PIP = rf"{PREFIX}\python.exe -m pip install -q"
DOCTOR = f"{CONDA} gpu-doctor -n packages --json"
TAG = "cp310-cp310-win_amd64"
USES_CUBLAS = "__declspec(dllimport) int cublasInit(void); __declspec(dllexport) int run(void) { return cublasInit(); }"
LOADER = "import ctypes, os\nlibraries = [ctypes.CDLL(os.path.join(__path__[0], name), winmode=8) for name in {!r}]\n"
LLAMA = "def llama_backend_init(): pass\ndef llama_supports_gpu_offload(): return True\n"
GGML = "__declspec(dllexport) long ggml_backend_init_by_name(const char *name) { return name[0] == 'C'; }"
GGML_BASE = """
#define API __declspec(dllexport)
static float held;
API void ggml_init(void) {} API void ggml_new_tensor_1d(void) {} API void ggml_add(void) {}
API void ggml_new_graph(void) {} API void ggml_build_forward_expand(void) {}
API long ggml_backend_alloc_ctx_tensors(void) { return 1; }
API void ggml_backend_tensor_set(void *tensor, float *value) { held = *value; }
API void ggml_backend_graph_compute(void) { held += held; }
API void ggml_backend_tensor_get(void *tensor, float *value) { *value = held; }
"""


def dll(computer, source, cards="", links=()):
    """Compile a DLL that has GPU code for `cards`."""
    code = ",".join(map(str, Make().fatbin(cards))) if cards else "0"
    source = f"__declspec(dllexport) const unsigned char code[] = {{{code}}};\n{source}"
    path = computer.work / "package.dll"
    linked = [small_packages.dlls(computer) / name for name in links]
    command = ["x86_64-w64-mingw32-gcc", "-shared", "-s", "-x", "c", "-", "-x", "none", *linked, "-o", path]
    subprocess.run(command, input=source.encode(), check=True)
    return path.read_bytes()


def publish(computer, name, files):
    make_wheel(small_packages.wheels(computer), name, "1.0", tag=TAG, files=files)


def problems(result, status):
    return [each for each in result.json(status)["findings"] if each["severity"] != "info"]


def a_wheel_with_no_row_lacks_its_dll_until_the_doctor_mends_it(computer):
    kernels = dll(computer, USES_CUBLAS, "70 75 80 86", ["cublas64_11.dll"])
    publish(computer, "fast-gpu", {"fast/__init__.py": LOADER.format(["kernels.dll"]), "fast/kernels.dll": kernels})
    shutil.rmtree(computer.path(PREFIX), ignore_errors=True)
    with driver(computer):
        created, installed, before, mended, after = computer.cmd(
            f"{CONDA} create -qy -n packages {CHANNELS} python=3.10 pip",
            f"{PIP} fast-gpu",
            DOCTOR,
            f"{DOCTOR} --fix -y --no-check {CHANNELS}",
            DOCTOR,
        )
    created.ok(), installed.ok()
    (finding,) = problems(before, 1)
    assert "fast-gpu 1.0 needs cublas64_11.dll" in finding["message"], before.text
    assert problems(mended, 0) == problems(after, 0) == [], after.text
    assert "fast-gpu 1.0 was imported" in after.text, after.text


def a_job_of_the_self_test_calls_its_packages_dlls(computer):
    files = {
        "llama_cpp/__init__.py": LOADER.format(["ggml-base.dll", "ggml.dll"]) + LLAMA,
        "llama_cpp/llama_cpp.py": "from . import libraries\n_lib = libraries[1]\n",
        "llama_cpp/ggml.dll": dll(computer, GGML, "70 75 80 86"),
        "llama_cpp/ggml-base.dll": dll(computer, GGML_BASE),
    }
    publish(computer, "llama-cpp-python", files)
    with driver(computer):
        installed, result = computer.cmd(f"{PIP} llama-cpp-python", DOCTOR)
    installed.ok(), result.ok()
    assert "running llama-cpp-python 1.0 on NVIDIA GeForce RTX 3060 passed" in result.text, result.text


def a_cpu_twin_on_top_of_a_gpu_wheel_is_found(computer):
    publish(computer, "fast", {"fast/__init__.py": "", "fast/kernels.dll": dll(computer, "")})
    with driver(computer):
        installed, result = computer.cmd(f"{PIP} fast", f"{DOCTOR} --no-check")
    installed.ok()
    assert problems(result, 1)[0]["message"] == "fast 1.0, a CPU build, has overwritten fast-gpu 1.0.", result.text


CHECKS = [
    a_wheel_with_no_row_lacks_its_dll_until_the_doctor_mends_it,
    a_job_of_the_self_test_calls_its_packages_dlls,
    a_cpu_twin_on_top_of_a_gpu_wheel_is_found,
]
