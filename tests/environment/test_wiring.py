"""What an environment's Python finds, when nothing was activated."""

import ast
import os
import shutil

import pytest

from conda_gpu.environment.layout import SCRIPTS
from support.world import INSTALLABLE, PYTHON, shared_object

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
REPORT = """
import json, os, shutil, tensorflow
print(json.dumps([tensorflow.opened(), shutil.which("ptxas"), dict(os.environ)]))
"""


@pytest.mark.parametrize("arguments", [[], ["--pip", "tensorflow[and-cuda]"]], ids=["conda's runtime", "wheels"])
def test_the_environments_cuda_beats_the_systems(conda, tmp_path, arguments):
    conda.envs = conda.home / '张 三\'s & 100% "envs"'
    conda.configure()
    assert conda.create(*arguments).status == 0
    system = tmp_path / "system"
    system.mkdir()
    for name in ("libcudart.so.12", "libcudnn.so.9", "ptxas"):
        (system / name).write_bytes(shared_object(name, tmp_path))
        (system / name).chmod(0o755)
    variables = {"LD_LIBRARY_PATH": str(system), "PATH": f"{system}:{os.defpath}", "XLA_FLAGS": "--xla_dump_to=x"}

    libraries, ptxas, seen = conda.python("dl", REPORT, **variables).json
    assert len(libraries) > 10
    assert all(path.startswith(str(conda.envs / "dl")) for path in (*libraries, ptxas))
    mine, folder = seen["XLA_FLAGS"].split(" --xla_gpu_cuda_data_dir=")
    assert mine == "--xla_dump_to=x"
    assert os.path.isfile(ast.literal_eval(folder) + "/nvvm/libdevice/libdevice.10.bc")  # noqa: PTH113
    assert (seen["LD_LIBRARY_PATH"], seen["CUDA_CACHE_MAXSIZE"]) == (str(system), str(4 << 30))


def test_nothing_is_loaded_or_set_until_the_framework_is_imported(conda):
    assert conda.create().status == 0
    code = """
import importlib.util, os
assert importlib.util.find_spec("tensorflow")
print("libcudnn" in open("/proc/self/maps").read(), "XLA_FLAGS" in os.environ)
"""
    assert conda.python("dl", code).out == "False False\n"


def test_the_environment_beats_pip_install_user(conda):
    assert conda.create("--pip", "einops").status == 0
    user = conda.home / f".local/lib/python{PYTHON}/site-packages"
    (user / "tensorflow").mkdir(parents=True)
    for name in ("tensorflow/__init__.py", "einops.py", "mine.py"):
        (user / name).write_text("__version__ = 'user'")
    code = "import tensorflow, einops; print(tensorflow.__version__, einops.__version__)"
    assert conda.python("dl", code, CONDA_GPU_NO_STARTUP="1").out == "user user\n"
    assert conda.python("dl", code).out == "2.22.0 0.8.0\n"
    shutil.rmtree(user / "tensorflow")
    assert conda.python("dl", f"{code}; import mine").status == 0


@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("*.py")), ids=lambda path: path.name)
def test_scripts_keep_to_the_syntax_of_python_3_5(script):
    tree = ast.parse(script.read_text(encoding="ascii"), feature_version=(3, 5))
    assert not [node for node in ast.walk(tree) if isinstance(node, (ast.JoinedStr, ast.AnnAssign))]
