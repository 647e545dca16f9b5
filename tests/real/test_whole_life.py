"""One real PyTorch environment through its whole life, over the stand-in driver. `python dev.py builds -k life`."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from conda_gpu import lockfile
from support import standin

pytestmark = [pytest.mark.real, pytest.mark.skipif(sys.platform != "linux", reason="uses the Linux stand-in driver")]

FORGE = ("--override-channels", "-c", "conda-forge")
IMPORTS = "import torch, accelerate, humanize, scipy; print(torch.__version__, torch.version.cuda)"


def run(variables, *command):
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def conda(variables, command, prefix, *arguments):
    skip = ["--no-check"] if command.startswith("gpu-") else []
    options = ["-p", prefix, "-y", "--json", *FORGE, *skip]
    return json.loads(run(variables, sys.executable, "-m", "conda", command, *arguments, *options))


def contents(prefix):
    """Return the size of each file in site-packages, and the names of conda's records."""
    site = next(path for path in prefix.glob("lib/python*/site-packages") if not path.parent.is_symlink())
    # Each installer has its own bookkeeping, and our start-up files hold the environment's path.
    files = (path for path in site.rglob("*") if path.is_file() and path.suffix != ".pyc")
    sizes = {
        str(path.relative_to(site)): path.stat().st_size
        for path in files
        if path.name == "METADATA" or not (".dist-info" in str(path) or "conda" in path.name)
    }
    return sizes, sorted(path.name for path in prefix.glob("conda-meta/*.json"))


def test_a_whole_life(prefix, driver):
    old = os.environ | standin.variables(driver, driver="535.104.05", cuda="12.2")
    new = os.environ | standin.variables(driver, driver="580.95.05", cuda="13.0")
    python = prefix / "bin/python"
    conda(old, "gpu-create", prefix, "pytorch", "--pip", "accelerate")
    conda(old, "install", prefix, "scipy")
    run(old, python, "-m", "pip", "install", "humanize==4.9.0")
    versions, before = run(old, python, "-c", IMPORTS), contents(prefix)
    assert versions.split()[1].startswith("12.")
    held_back = conda(old, "gpu-update", prefix, "--dry-run")["held_back"]
    assert "needs driver 580" in next(each["reason"] for each in held_back if each["name"] == "pytorch")

    updated = conda(new, "gpu-update", prefix)
    assert {"humanize"} < {each["name"] for each in updated["changes"]}
    assert run(new, python, "-c", IMPORTS).split()[1].startswith("13.")
    run(new, python, "-m", "pip", "check")

    removed = conda(new, "gpu-remove", prefix, "accelerate", "scipy")
    assert ({"accelerate", "scipy", "safetensors"} <= set(removed["removed"]), removed["added"]) == (True, [])
    run(new, python, "-c", "import torch, humanize")

    revisions = conda(new, "gpu-install", prefix, "--list-revisions")["revisions"]
    assert [each["command"] for each in revisions] == ["gpu-create", "install", "found", "gpu-update", "gpu-remove"]
    conda(new, "gpu-install", prefix, "--revision", "2")
    assert (run(new, python, "-c", IMPORTS), contents(prefix)) == (versions, before)

    copy = prefix.with_name("d2")
    try:
        rebuilt = conda(new, "gpu-create", copy, "--lockfile", prefix / lockfile.LOCK_PATH)
        assert ([each for each in rebuilt["warnings"] if "out of date" in each], contents(copy)) == ([], before)
    finally:
        shutil.rmtree(copy, ignore_errors=True)
