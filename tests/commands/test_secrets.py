"""A lock holds no secret, and an install from the lock takes the secret from a variable."""

import json
import shutil

import pytest

from support.mirror import serve_channel
from support.world import INSTALLABLE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
TOKEN = "MADEUP0123456789abcdef"
USUAL = ["--cpu", "--no-check", "-y", "--json"]


@pytest.mark.parametrize("named_in", ["project", "project under the alias", "condarc"])
def test_a_token_in_a_channels_path_stays_a_variable(cold_conda, world, tmp_path, named_in):
    conda = cold_conda
    project = tmp_path / "environment.yml"
    with serve_channel(world / "channel") as mirror:
        channel = f"{mirror.origin}/${{LAB}}/lab"
        if named_in == "condarc":
            project.write_text("dependencies: [pip]")
            conda.configure(channels=[channel])
        else:
            project.write_text(f"channels: ['{channel}', nodefaults]\ndependencies: [pip]")
        if "alias" in named_in:
            conda.configure(channel_alias=mirror.origin)
        made = conda("gpu-create", "-n", "dl", "-f", project, *USUAL, LAB=TOKEN)
        assert made.status == 0, made
        lock, exports = tmp_path / "conda-lock.yml", tmp_path / "exports"
        locked = conda("gpu-lock", "-n", "dl", "-o", lock, "--export", exports, LAB=TOKEN)
        assert locked.status == 0, locked
        own = [conda.envs / "dl/conda-meta/history", conda.envs / "dl/etc/conda-gpu/conda-lock.yml"]
        assert [path.name for path in (lock, *own, *exports.iterdir()) if TOKEN.encode() in path.read_bytes()] == []
        assert TOKEN not in f"{made}{locked}"
        assert f"{channel}/linux-64/python-" in lock.read_text()

        shutil.rmtree(conda.cache)
        conda.configure(channels=[(tmp_path / "nothing").as_uri()])
        refused = conda("gpu-create", "-n", "again", "--lockfile", lock, *USUAL)
        assert (refused.status, refused.json["alternatives"][0]["note"]) == (1, "Set LAB."), refused
        mirror.requests.clear()
        rebuilt = conda("gpu-create", "-n", "again", "--lockfile", lock, *USUAL, LAB="renewed")
        assert rebuilt.status == 0, rebuilt
        assert {path.split("/")[1] for path, _ in mirror.requests} == {"renewed"}


def test_a_variables_value_is_withheld_and_asked_for(conda, tmp_path):
    def variables(name):
        return json.loads((conda.envs / name / "conda-meta/state").read_text())["env_vars"]

    project = tmp_path / "environment.yml"
    project.write_text(f"dependencies: [pip]\nvariables: {{SEED: 1, HF_LOGIN: {TOKEN}, DATA: /data}}")
    assert conda("gpu-create", "-n", "dl", "-f", project, *USUAL).status == 0
    assert conda("gpu-install", "-n", "dl", "pip", "--no-check", "-y").status == 0
    assert variables("dl") == {"SEED": "1", "HF_LOGIN": TOKEN, "DATA": "/data"}
    lock = conda.envs / "dl/etc/conda-gpu/conda-lock.yml"
    assert TOKEN not in lock.read_text()

    rebuilt = conda("gpu-create", "-n", "again", "--lockfile", lock, *USUAL, HF_LOGIN="mine")
    assert variables("again") == {"SEED": "1", "HF_LOGIN": "mine"}
    assert "conda env config vars set -n again DATA=VALUE" in " ".join(rebuilt.json["warnings"])
