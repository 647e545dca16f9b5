"""What an environment's Python finds, when nothing was activated."""

import ast
import json
import os
import random
import shutil
import subprocess
from dataclasses import replace

import pytest
from packaging.specifiers import Specifier

from conda_gpu import lockfile
from conda_gpu.environment.layout import SCRIPTS, Layout
from conda_gpu.environment.scripts import drift
from conda_gpu.environment.wiring import wire
from conda_gpu.model import Package
from support.real_conda import InProcessConda
from support.tensorflow_venv import library
from support.world import INSTALLABLE, PYTHON, shared_object

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
REPORT = """
import json, os, shutil, tensorflow
print(json.dumps([tensorflow.opened(), shutil.which("ptxas"), dict(os.environ)]))
"""


@pytest.fixture
def conda(channel_url, index, cache, tmp_path):
    return InProcessConda(tmp_path / "home", channel_url, index.url, cache)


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


@pytest.fixture(scope="module")
def built(world, index, cache, tmp_path_factory):
    conda = InProcessConda(tmp_path_factory.mktemp("home"), (world / "channel").as_uri(), index.url, cache)
    assert conda.create().status == 0
    return conda.envs / "dl"


@pytest.fixture
def clone(built, tmp_path):
    """Copy the environment, and wire it as if it held another framework or release."""

    def make(name="dl", **changes):
        prefix = shutil.copytree(built, tmp_path / name, symlinks=True)
        (lock,) = lockfile.loads((prefix / lockfile.LOCK_PATH).read_text(), "the lock")
        stack = replace(lock.stacks[0], **{key.replace("framework", "name"): value for key, value in changes.items()})
        packages = (*lock.packages, Package("jax", "0.12.0", "pip", ""))
        layout = Layout(prefix, replace(lock, stacks=(stack,), packages=packages))
        # Like the real ones, these read a variable as they are imported.
        for module, variable in ("keras", "KERAS_BACKEND"), ("jax", "CUDA_ROOT"):
            (layout.site_packages / module).mkdir(exist_ok=True)
            (layout.site_packages / module / "__init__.py").write_text("from .config import read")
            (layout.site_packages / module / "config.py").write_text(f"import os; read = os.getenv({variable!r})")
        wire(layout)
        return layout

    return make


def run(layout, code, **variables):
    variables = {"PATH": os.defpath, "PYTHONDONTWRITEBYTECODE": "1"} | variables
    return subprocess.run([layout.python, "-c", code], env=variables, capture_output=True, text=True, check=True)


def test_a_release_gets_the_variable_that_it_needs_unless_the_user_set_it(clone):
    code = "import os, tensorflow; print(os.getenv('TF_FORCE_GPU_ALLOW_GROWTH'))"
    old = clone("old", version="2.3.4")
    assert run(old, code).stdout == "true\n"
    assert run(old, code, TF_FORCE_GPU_ALLOW_GROWTH="false").stdout == "false\n"
    assert run(clone("new"), code).stdout == "None\n"


def test_keras_gets_its_back_end_and_no_child_process_does(clone):
    layout = clone(framework="jax", version="0.12.0")
    code = "import os; before = os.getenv('KERAS_BACKEND'); import keras"
    code += "; print(before, keras.read, os.getenv('KERAS_BACKEND'))"
    assert run(layout, code).stdout == "None jax None\n"
    assert run(layout, code, KERAS_BACKEND="numpy").stdout == "numpy numpy numpy\n"


def test_jax_gets_the_environments_ptxas_whatever_cuda_root_says(clone):
    layout = clone(framework="jax", version="0.12.0")
    code = "import os, jax; print(jax.read, os.getenv('CUDA_ROOT'))"
    read, afterwards = run(layout, code, CUDA_ROOT="/apps/cuda").stdout.split()
    assert shutil.which("ptxas", path=f"{read}/bin").startswith(str(layout.prefix))
    assert afterwards == "/apps/cuda"
    assert run(layout, code, XLA_FLAGS="--xla_gpu_cuda_data_dir=/mine").stdout == "None None\n"


@pytest.mark.parametrize("mine", [{}, {"XLA_FLAGS": "--xla_dump_to=x", "CUDA_CACHE_MAXSIZE": "5"}])
def test_another_environments_python_is_the_same_as_a_child_process(clone, mine):
    parent, child = clone("parent", version="2.3.4"), clone("child")
    show = "import json, os, tensorflow; print(json.dumps(dict(os.environ)))"
    spawn = f"import subprocess, tensorflow; subprocess.run([{str(child.python)!r}, '-c', {show!r}])"
    assert json.loads(run(parent, spawn, **mine).stdout) == json.loads(run(child, show, **mine).stdout)


def test_a_flag_that_the_program_adds_reaches_its_child(clone):
    parent, child = clone("parent"), clone("child")
    command = [str(child.python), "-c", "import os; print(os.environ['XLA_FLAGS'])"]
    code = f"import os, subprocess, tensorflow; os.environ['XLA_FLAGS'] += ' --more'; subprocess.run({command})"
    assert run(parent, code).stdout == "--more\n"


def test_a_part_of_cudnn_that_no_list_has_beats_the_systems(clone, tmp_path):
    layout, name = clone(), "libcudnn_later.so.9"
    for folder in layout.conda_libraries, tmp_path:
        (folder / name).write_bytes(shared_object(name, tmp_path))
    linked = layout.conda_libraries / "libcudnn_graph.so.9"
    linked.unlink()
    linked.write_bytes(library(needs=name, options=("-Wl,--enable-new-dtags,-rpath,$ORIGIN",)))
    wire(layout)
    loaded = run(layout, "import tensorflow; print(*tensorflow.opened())", LD_LIBRARY_PATH=str(tmp_path)).stdout.split()
    assert [path for path in loaded if name in path] == [str(layout.conda_libraries / name)]


def test_wiring_again_writes_into_no_existing_file(clone, tmp_path):
    layout = clone()
    ours = [layout.site_packages / "_conda_gpu.py", layout.site_packages / "conda-gpu.pth"]
    ours.append(layout.prefix / "share/conda-gpu/drift.py")
    for path in ours:
        os.link(path, tmp_path / path.name)
    wire(layout)
    assert [path.stat().st_nlink for path in ours] == [1, 1, 1]


def rename(folder, pattern, name):
    (path,) = folder.glob(pattern)
    path.rename(folder / name)


CHANGES = {
    "tensorflow 2.22.0 was replaced by 2.20.0": ("site", "tensorflow-2*", "tensorflow-2.20.0.dist-info"),
    "tensorflow-cpu 2.22.0 was added": ("site", "tensorflow-2*", "tensorflow_cpu-2.22.0.dist-info"),
    "was replaced by 2.5.0": ("site", "numpy-*", "numpy-2.5.0.dist-info"),
    "libcublas 12.9.1 0 was removed": ("meta", "libcublas-*", "gone"),
    "was replaced by 8.9.7.29 0": ("meta", "cudnn-*", "cudnn-8.9.7.29-0.json"),
}


@pytest.mark.parametrize("words", CHANGES)
def test_the_import_says_in_one_line_what_got_past_the_guard(clone, words):
    layout = clone("my env")
    assert run(layout, "import tensorflow").stderr == ""
    place, pattern, name = CHANGES[words]
    rename(layout.site_packages if place == "site" else layout.prefix / "conda-meta", pattern, name)

    (line,) = run(layout, "import tensorflow, tensorflow.python").stderr.splitlines()
    assert words in line
    assert line.endswith(f"conda gpu-install -p '{layout.prefix}'")
    assert run(layout, "import json").stderr == ""
    (layout.prefix / "etc/conda-gpu/record.json").unlink()
    assert run(layout, "import tensorflow").stderr == ""


def test_a_change_that_the_guard_allows_gets_no_notice(clone):
    layout = clone()
    rename(layout.site_packages, "numpy-*", "numpy-1.26.4.dist-info")
    rename(layout.prefix / "conda-meta", "libcublas-*", "libcublas-12.9.2-1.json")
    (layout.site_packages / "tqdm-4.66.dist-info").mkdir()
    assert run(layout, "import tensorflow").stderr == ""


def test_the_notice_compares_plain_versions_as_pip_does():
    generator = random.Random(3)

    def version():
        return ".".join(str(generator.choice([0, 1, 2, 10])) for _ in range(generator.randint(1, 3)))

    for _ in range(2000):
        sign, bound, found = generator.choice(list(drift.COMPARISONS)), version(), version()
        if sign in ("==", "!=") and generator.random() < 0.5:
            bound += ".*"
        assert drift.allowed(found, [[sign, bound]]) == Specifier(sign + bound).contains(found), (found, sign, bound)


@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("*.py")), ids=lambda path: path.name)
def test_scripts_keep_to_the_syntax_of_python_3_5(script):
    tree = ast.parse(script.read_text(encoding="ascii"), feature_version=(3, 5))
    assert not [node for node in ast.walk(tree) if isinstance(node, (ast.JoinedStr, ast.AnnAssign))]
