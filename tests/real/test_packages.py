"""Each kind of package, installed into a fresh conda outside the checkout. `python dev.py builds -k test_packages`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import conda_gpu
from conda_gpu.projects import templates
from support.world import PYTHON

pytestmark = [pytest.mark.real, pytest.mark.skipif(sys.platform != "linux", reason="uses the miniature packages")]

ROOT = Path(__file__).parents[2]
FORGE = ("--override-channels", "-c", "conda-forge")


def run(*command, cwd="/"):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in found if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, ROOT / "tools/package.py", folder)
    return folder


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    """A conda without the plugin, moved aside from the prefix that it was made for."""
    folder = tmp_path_factory.mktemp("fresh")
    run(sys.executable, "-m", "conda", "create", "-qy", "-p", folder / "base", *FORGE, "conda", f"python={PYTHON}")
    yield (folder / "base").rename(folder / "pristine")
    shutil.rmtree(folder)


@pytest.fixture
def base(pristine):
    prefix = shutil.copytree(pristine, pristine.with_name("base"), symlinks=True, copy_function=os.link)
    yield prefix
    shutil.rmtree(prefix)


def from_conda_package(base, dist, _scratch):
    run(base / "bin/conda", "install", "-qy", "-p", base, *FORGE, "-c", (dist / "channel").as_uri(), "conda-gpu")


def from_wheel(base, dist, _scratch):
    run(base / "bin/python", "-m", "pip", "install", *dist.glob("*.whl"))


def from_git(base, _dist, scratch):
    """Of a commit of the working tree, which is made elsewhere so that uncommitted changes are tested too."""
    git = ["git", "--git-dir", scratch / "repository", "--work-tree", ROOT]
    run("git", "init", "--bare", scratch / "repository")
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--no-gpg-sign", "-m", "Test")
    run(base / "bin/python", "-m", "pip", "install", f"git+{(scratch / 'repository').as_uri()}")


@pytest.mark.parametrize("install", [from_conda_package, from_wheel, from_git])
def test_the_installed_plugin_does_the_main_job(install, base, dist, conda, tmp_path):
    install(base, dist, tmp_path)
    expected = files(Path(conda_gpu.__file__).parent) | {
        Path("environment-templates", file) for file in files(templates.FOLDER)
    }
    assert files(base / f"lib/python{PYTHON}/site-packages/conda_gpu") == expected

    conda.command = lambda *arguments: [str(base / "bin/conda"), *map(str, arguments)]
    done = conda.create("--template", "tensorflow", "--override-channels", "-c", conda.channel)
    assert done.status == 0, done
    assert [(stack["name"], stack["kernels"]) for stack in done.json["frameworks"]] == [("tensorflow", "native")]
    opened = json.loads(conda.python("dl", "import json, tensorflow; print(json.dumps(tensorflow.opened()))").out)
    assert opened
    assert all(path.startswith(str(conda.envs / "dl")) for path in opened)
