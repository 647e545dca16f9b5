"""One real lock, through each installer that reads it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conda_gpu import lockfile

pytestmark = [pytest.mark.real, pytest.mark.skipif(sys.platform != "linux", reason="installs a lock for Linux")]

CONDA = Path(sys.prefix, "bin", "conda")
FORGE = ("--override-channels", "-c", "conda-forge")
CARD = ("--gpu", "RTX 3060", "--driver", "580.95.05")
WHEELS = """
from importlib.metadata import distributions
for each in distributions():
    if (each.read_text("INSTALLER") or "conda").strip() != "conda":
        print(each.name.lower().replace("_", "-"), each.version)
"""


def run(*command):
    variables = os.environ | {"CONDA_OVERRIDE_CUDA": "13.0"}
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def lock_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("lock") / "conda-lock.yml"
    run(CONDA, "gpu-lock", "tensorflow=2.10", *CARD, *FORGE, "-o", path)
    return path


@pytest.mark.parametrize("installer", ["conda-gpu", "conda-lock", "micromamba"])
def test_a_lock_of_tensorflow_2_10_rebuilds_the_same_packages(installer, lock_path, prefix, tmp_path):
    if installer == "conda-gpu":
        run(CONDA, "gpu-create", "-y", "-p", prefix, "--lockfile", lock_path, "--no-check", *CARD, *FORGE)
    elif installer == "conda-lock":
        run(CONDA, "create", "-qy", "-p", tmp_path / "tool", *FORGE, "conda-lock")
        run(tmp_path / "tool/bin/conda-lock", "install", "--conda", CONDA, "-p", prefix, lock_path)
    elif shutil.which("micromamba"):
        run("micromamba", "create", "-qy", "-p", prefix, *FORGE, "-f", lock_path)
    else:
        pytest.skip("needs micromamba")

    (lock,) = lockfile.loads(lock_path.read_text(), "the lock")
    records = [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]
    assert {(r["name"], r["version"], r["build"]) for r in records} == {
        (package.name, package.version, package.build) for package in lock.managed_by("conda")
    }
    installed = set(run(prefix / "bin/python", "-Ic", WHEELS).splitlines())
    assert installed == {f"{package.name} {package.version}" for package in lock.managed_by("pip")}
    assert "tensorflow 2.10.1" in installed
