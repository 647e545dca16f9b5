"""The README's route for a conda that is too old for the plugin, followed line by line."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conda.base.context import context

from support.world import PYTHON

pytestmark = [pytest.mark.real, pytest.mark.skipif(sys.platform != "linux", reason="runs the lines in bash")]

ROOT = Path(__file__).parents[2]


def test_an_old_conda_activates_what_the_users_own_conda_made(prefix, tmp_path, world, index):
    old = ["-p", prefix, "--override-channels", "-c", "conda-forge", "conda=24.1", "python=3.10"]
    subprocess.run([sys.executable, "-m", "conda", "create", "-qy", *old], check=True)
    shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".*", "tests"))
    lines = re.search(r"older or read-only conda.*?```sh\n(.*?)\n```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    miniature = [f"python={PYTHON}", "--override-channels", "-c", (world / "channel").as_uri(), "-i", index.url]
    script = f"""
        set -e
        . {shlex.quote(str(prefix))}/etc/profile.d/conda.sh
        {lines} {shlex.join(miniature)} --gpu 8.6 --no-check
        conda deactivate
        conda --version
        conda activate dl
        python -c 'import tensorflow; tensorflow.opened(); print("opened")'
    """
    context.__init__()
    settings = {"HOME": str(tmp_path), "CONDA_ALWAYS_YES": "1", "CONDA_PKGS_DIRS": ",".join(context.pkgs_dirs)}
    done = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path / "clone", env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"conda 24\.1\.\d+\nopened\n$", done.stdout)
