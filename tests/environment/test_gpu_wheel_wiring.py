"""Which CUDA a GPU wheel finds when there is no framework and nothing was activated."""

import pytest

from conda_gpu.model import Libraries
from support.binaries import Make
from support.gpu_wheel_venv import create, gpu_wheel, lock_with, named_library, run
from support.tensorflow_venv import library
from support.world import INSTALLABLE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="compiles shared objects for Linux")
CUBLAS = "libcublas.so.12"
SHOW = "\nprint(*{line.split()[-1] for line in open('/proc/self/maps') if 'libcublas' in line})"
# The least that Python accepts as an extension module.
EXTENSION = """
void *PyModuleDef_Init(void *);
static struct { long head[5]; const char *name; long rest[12]; } definition = {{1}, "fast"};
void *PyInit_fast(void) { return PyModuleDef_Init(&definition); }
"""
RUNPATH = ("-Wl,--enable-new-dtags,-rpath,/usr/local/cuda/lib64",)


def wheel_files(kind):
    if kind == "extension":
        return {"fast.so": library(source=EXTENSION, options=RUNPATH, needs=CUBLAS)}
    if kind == "opened by name":
        return {"fast.py": f"import ctypes; ctypes.CDLL({CUBLAS!r})"}
    opening = "import ctypes; ctypes.CDLL(__path__[0] + '/libfast.so')"
    if kind == "namespace":
        return {"fast/core/__init__.py": opening, "fast/core/libfast.so": library(options=RUNPATH, needs=CUBLAS)}
    return {"fast/__init__.py": opening, "fast/libfast.so": library(options=RUNPATH, needs=CUBLAS)}


@pytest.mark.parametrize("kind", ["extension", "opened by name", "package", "namespace"])
def test_a_wheel_gets_the_environments_cuda_and_not_the_systems(tmp_path, kind):
    layout = create(tmp_path / "env", lock_with(gpu_wheel("fast")), wheel_files(kind))
    system = Make.folder(tmp_path / "system", {CUBLAS: named_library(CUBLAS)})
    code = "import fast.core" if kind == "namespace" else "import fast"
    assert run(layout, code + SHOW, LD_LIBRARY_PATH=str(system)).stdout == f"{layout.conda_libraries / CUBLAS}\n"


def test_nothing_is_loaded_for_a_search_a_longer_name_or_a_wheel_with_its_runtime_linked_in(tmp_path):
    lock = lock_with(gpu_wheel("fast"), gpu_wheel("static", needs=Libraries(), static_cuda="12.9"))
    files = ["fast/__init__.py", "faster/__init__.py", "faster/part.py", "static/__init__.py", "static/part.py"]
    layout = create(tmp_path / "env", lock, dict.fromkeys(files, ""))
    code = "import faster.part, static.part, importlib.util; assert importlib.util.find_spec('fast')"
    assert run(layout, code + SHOW).stdout == "\n"
    assert CUBLAS in run(layout, f"{code}; import fast, pickle; pickle.dumps(fast.__spec__){SHOW}").stdout
