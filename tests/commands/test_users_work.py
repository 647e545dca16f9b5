"""What the user made in an environment outlasts our commands, pip's, conda's, and any interruption."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest

from conda_gpu.environment.changing import swaps
from conda_gpu.environment.changing.target import TargetPrefix
from support import interrupted
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, PYTHON, SITE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
BACKEND = """
import os, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(folder + "/model-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("model.pth", os.getcwd())
        wheel.writestr("model-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: model\\nVersion: 1.0\\n")
        wheel.writestr("model-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("model-1.0.dist-info/RECORD", "")
    return "model-1.0-py3-none-any.whl"
build_wheel = build_editable
"""


def install(conda, *arguments):
    return conda("gpu-install", "-n", "dl", "--no-check", "--json", *arguments)


def pip(conda, *arguments):
    return conda.run([str(conda.envs / "dl/bin/python"), "-m", "pip", *map(str, arguments)])


def texts(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return b"".join(path.read_bytes() for path in files if path.stat().st_size < 1 << 16)


@pytest.mark.oldest
def test_a_running_job_keeps_its_folder_and_an_edit_stays_in_its_environment(conda):
    for name in ("dl", "other"):
        assert conda.create("tensorflow=2.20", "tqdm", name=name).status == 0
    prefix = conda.envs / "dl"
    for module in ("tqdm.py", "tensorflow/python.py"):
        with (prefix / SITE / module).open("a") as file:
            file.write("PATCHED = True\n")
    assert b"PATCHED" not in texts(conda.envs / "other") + texts(conda.cache)

    (prefix / "runs").mkdir()
    with (prefix / "runs/train.log").open("w", buffering=1) as log:
        log.write("before\n")
        done = install(conda, "tensorflow=2.22")
        log.write("after\n")
    assert (prefix / "runs/train.log").read_text() == "before\nafter\n"
    assert (done.json["kept"]["files"], done.json["kept"]["folder"] in done.err) == (1, True), done
    (kept,) = prefix.glob(f"conda-gpu-kept/*/{SITE}/tensorflow/python.py")
    assert kept.read_text() == (prefix / SITE / "tqdm.py").read_text() == "PATCHED = True\n"


def test_a_mount_point_below_a_read_only_folder_is_built_and_changed(conda, tmp_path):
    if not shutil.which("unshare") or conda.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", tmp_path]).status:
        pytest.skip("needs a mount namespace")
    script = """
        set -e
        mount -t tmpfs none "$0"; mkdir "$0/volume"; mount -t tmpfs -o mode=750 none "$0/volume"
        mkdir "$0/volume/lost+found"; mount -o remount,ro "$0"
        options="-p $0/volume --gpu 8.6 --no-check -qy"
        "$@" gpu-create $options tensorflow=2.20 python=PYTHON; "$@" gpu-install $options tensorflow=2.22
        stat -c %a "$0/volume"; "$0/volume/bin/python" -c 'import tensorflow; print(tensorflow.__version__)'
    """.replace("PYTHON", PYTHON)
    (tmp_path / "disk").mkdir()
    done = conda.run(["unshare", "-rm", "sh", "-c", script, str(tmp_path / "disk"), *conda.command()])
    assert done.out.split()[-2:] == ["750", "2.22.0"], done


def test_the_users_own_build_goes_only_when_it_is_named(conda, tmp_path):
    assert conda.create("tensorflow=2.20", "--pip", "einops").status == 0
    make_wheel(tmp_path / "dist", "einops", "0.9.dev0", files={"einops/__init__.py": "MINE = 1"})
    assert pip(conda, "install", "-U", "--pre", "--no-index", "-f", tmp_path / "dist", "einops").status == 0
    done = install(conda, "tqdm", "tensorflow=2.22")
    assert "einops" not in (*done.json["added"], *done.json["removed"]), done
    assert any("einops 0.9.dev0 is your own build, and stays" in each for each in done.json["warnings"])

    make_wheel(tmp_path / "more", "picky", "1.0", requires=["einops<0.9"])
    arguments = ("gpu-install", "-n", "dl", "--no-check", "--json", "--pip", "picky")
    refused = conda(*arguments, PIP_FIND_LINKS=str(tmp_path / "more"))
    assert (refused.json["cause"], "picky 1.0 needs einops<0.9" in refused.json["message"]) == ("conflict", True)
    assert conda.python("dl", "from einops import MINE").status == 0

    assert "einops" in install(conda, "--pip", "einops").json["added"]
    assert conda.python("dl", "from einops import MINE").status == 1
    assert b"MINE = 1" in texts(conda.envs / "dl/conda-gpu-kept")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_work_in_an_editable_checkout_outlasts_a_new_framework_and_a_replacement(conda, tmp_path):
    (repository := tmp_path / "repository").mkdir()
    (repository / "model.py").write_text("")
    (repository / "backend.py").write_text(BACKEND)
    build_system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (repository / "pyproject.toml").write_text(build_system)
    commit = "git init -q . && git add . && git -c user.name=a -c user.email=a@example.org commit -qm one"
    subprocess.run(commit, shell=True, cwd=repository, check=True)
    (conda.home / "r.txt").write_text(f"tensorflow==2.20.0\n-e git+{repository.as_uri()}#egg=model\n")
    assert conda.create("-f", "r.txt").status == 0
    (conda.envs / "dl/src/model/model.py").write_text("WORK = 1")

    assert install(conda, "tensorflow=2.22").status == 0
    assert conda.python("dl", "from model import WORK").status == 0
    assert conda.create("-f", "r.txt").status == 0
    assert conda.python("dl", "from model import WORK").status == 1
    assert b"WORK = 1" in texts(conda.envs / "dl/conda-gpu-kept")


@pytest.mark.parametrize("seed", range(2))
def test_no_sequence_of_commands_and_interruptions_loses_a_file_of_the_users(conda, seed):
    choose, prefix, written = random.Random(seed), conda.envs / "dl", []
    options = [f"python={PYTHON}", "-n", "dl", "--gpu", "8.6", "--no-check", "-qy"]
    assert conda("gpu-create", "tensorflow=2.20", *options).status == 0
    places = ["results.csv", "runs/a.log", "bin/tool", "lib/libcudnn.so.9.mine", "etc/conda/activate.d/mine.txt"]
    places += [f"{SITE}/{name}" for name in ("mine.py", "tensorflow/python.py", "tensorflow/extra.py", "tqdm.py")]
    for _ in range(7):
        for place in choose.sample(places, 2):
            written.append(f"# {choose.getrandbits(64):x}\n")
            (prefix / place).parent.mkdir(parents=True, exist_ok=True)
            with (prefix / place).open("a") as file:
                file.write(written[-1])
        if choose.random() < 0.3:
            pip(conda, *choose.choice([["install", "einops"], ["uninstall", "-y", "einops"]]))
        specs = choose.sample(["tqdm", "pandas", "fails-to-link", "numpy"], choose.randint(0, 1))
        command = [choose.choice(["gpu-install", "gpu-install", "gpu-create"]), f"tensorflow=2.2{choose.choice('02')}"]
        stop = [choose.choice(["SIGKILL", "SIGKILL", "SIGINT"]), str(choose.choice([choose.randint(10, 250), 10**6]))]
        conda.run([sys.executable, interrupted.__file__, str(prefix), *stop, *command, *specs, *options])
    with TargetPrefix(prefix).claimed():
        pass
    everything = texts(prefix)
    assert [line for line in written if line.encode() not in everything] == []
    assert conda.python("dl", "import tensorflow; tensorflow.opened()").status == 0


@pytest.fixture
def swapped(conda):
    """Return the prefix and the work folder as conda-gpu 0.1 had them just after it swapped in its copy."""
    assert conda.create("tensorflow=2.20").status == 0
    prefix = conda.envs / "dl"
    (prefix / "before.txt").write_text("before")
    work = swaps.work_folder(prefix)
    shutil.copytree(prefix, work / "old", symlinks=True)
    (work / "lock").touch()
    (prefix / swaps.MARKER).touch()
    (work / "old/train.log").write_text("a job's later output")
    (prefix / "after.txt").write_text("after")
    return prefix, work


@pytest.mark.parametrize("whole", [True, False])
def test_what_the_released_version_left_is_recovered_with_the_users_files(conda, swapped, whole):
    prefix, work = swapped
    if whole:
        later = (prefix / swaps.MARKER).stat().st_mtime + 1
        os.utime(prefix / "etc/conda-gpu/conda-lock.yml", (later, later))
    else:
        shutil.rmtree(prefix / SITE / "tensorflow")
    left = conda.contents()
    assert "was interrupted" in conda("list", "-n", "dl").err
    assert (conda.contents(), work.exists()) == (left, True)

    done = conda("install", "-qy", "-n", "dl", "tqdm")
    assert (done.status, ("which stays" if whole else "now undone") in done.err) == (0, True), done
    assert (conda.folders(), (prefix / swaps.MARKER).exists()) == (["dl"], False)
    assert [(prefix / name).read_text() for name in ("before.txt", "after.txt")] == ["before", "after"]
    assert (prefix / "train.log").read_text() == "a job's later output"
    assert conda.python("dl", "import tqdm, tensorflow; tensorflow.opened()").status == 0


def test_a_clone_of_what_the_released_version_left_is_not_deleted(conda, swapped):
    prefix, work = swapped
    shutil.rmtree(work)
    assert json.loads(install(conda, "tqdm").out)["success"]
    assert ((prefix / "after.txt").read_text(), (prefix / swaps.MARKER).exists()) == ("after", False)
