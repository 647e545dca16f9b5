"""conda's own commands, pip and uv do no harm to an environment of ours, and we do none to their settings."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conda_gpu.environment.guard import installers
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
UV = shutil.which("uv", path=str(Path(sys.prefix, "bin")))


@pytest.mark.oldest
def test_conda_refuses_our_lock_and_names_our_command(conda):
    assert conda("gpu-lock", f"python={PYTHON}", "--pip", "einops", "--gpu", "8.6").status == 0
    (conda.home / "notepad.yml").write_text((conda.home / "conda-lock.yml").read_text(), encoding="utf-16")
    for command, name in ((["env", "create", "-f"], "conda-lock.yml"), (["create", "--file"], "notepad.yml")):
        done = conda(*command, name, "-n", "dl", "-y")
        assert (done.status, f"conda gpu-create -n dl --lockfile {name}" in done.err) == (1, True), done
    assert conda.folders() == []


@pytest.mark.oldest
def test_the_guard_the_variables_and_the_kernel_follow_a_rename_and_go_with_a_removal(conda, tmp_path):
    conda.envs = conda.home / "张 三"
    conda.configure()
    make_wheel(tmp_path / "wheels", "ipykernel", "6.0")
    (conda.home / "env.yml").write_text("dependencies: [tensorflow=2.20, {pip: [ipykernel]}]\nvariables: {SEED: 1}")
    assert conda.create("-f", "env.yml", "--kernel", PIP_FIND_LINKS=str(tmp_path / "wheels")).status == 0
    with (conda.envs / "dl/conda-meta/pinned").open("a") as pins:
        pins.write("tqdm 4.*\n")
    assert conda("rename", "-n", "dl", "new").status == 0

    prefix, kernel = conda.envs / "new", conda.home / ".local/share/jupyter/kernels/dl"
    assert {"tqdm", "cudnn"} <= set((prefix / "conda-meta/pinned").read_text().split())
    assert json.loads((prefix / "conda-meta/state").read_text())["env_vars"] == {"SEED": "1"}
    assert json.loads((kernel / "kernel.json").read_text())["argv"][0] == str(prefix / "bin/python")
    pip = [str(prefix / "bin/python"), "-m", "pip", "install"]
    assert [conda.run([*pip, each]).status for each in ("einops", "tensorflow==2.22.0")] == [0, 1]

    assert conda("remove", "-qy", "-n", "new", "--all", "--dry-run").status == 0
    assert kernel.exists()
    assert conda("env", "remove", "-qy", "-n", "new").status == 0
    assert not kernel.exists()


def test_pip_keeps_the_users_constraints_and_ours_wherever_it_has_them_from(conda, tmp_path):
    assert conda.create("tensorflow=2.20").status == 0
    (mine := tmp_path / "mine.txt").write_text("einops<0.8\n")
    (tmp_path / "pip.conf").write_text(f"[global]\nconstraint = {mine}\n")
    sources = {"PIP_EXTRA_INDEX_URL": conda.variables["PIP_INDEX_URL"], "PIP_FIND_LINKS": str(tmp_path)}

    def status(requirement, **variables):
        command = [str(conda.envs / "dl/bin/python"), "-m", "pip", "install", "--dry-run", requirement]
        return conda.run(command, **sources, **variables).status

    for variables in ({"PIP_CONSTRAINT": str(mine)}, {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}):
        assert [status(each, **variables) for each in ("absl-py", "einops", "tensorflow==2.22.0")] == [0, 1, 1]
    assert status("tensorflow==2.22.0", CONDA_GPU_UNGUARDED="1") == 0


@pytest.mark.skipif(not UV, reason="needs uv")
def test_uv_is_held_in_an_activated_environment_and_keeps_the_users_constraints(conda, tmp_path):
    conda.envs = conda.home / "my 100% envs"
    conda.configure()
    assert conda.create("tensorflow=2.20").status == 0
    (tmp_path / "mine.txt").write_text("einops<0.8\n")
    script = """
        eval "$("$CONDA_EXE" shell.posix activate "$0")"
        for each in absl-py einops tensorflow==2.22.0; do
            "$1" pip install -q --no-config --dry-run --index-url "$PIP_INDEX_URL" "$each" >&2; echo $?
        done
        . "$0/etc/conda/deactivate.d/conda-gpu-uv.sh"; echo "$UV_CONSTRAINT"
    """
    done = conda.run(["sh", "-c", script, str(conda.envs / "dl"), UV], UV_CONSTRAINT=str(tmp_path / "mine.txt"))
    assert done.out.splitlines() == ["0", "1", "1", str(tmp_path / "mine.txt")], done


def test_a_dry_run_writes_nothing_and_an_install_leaves_the_users_settings_as_they_are(conda):
    assert conda.create().status == 0
    prefix = conda.envs / "dl"
    mine = "# lab mirror\r\n[global]\r\ntimeout   = 5\r\n"
    released = f"[install]\r\nconstraint = {prefix}/etc/conda-gpu/constraints.txt\r\n"
    (prefix / "pip.conf").write_bytes((mine + released).encode())
    pinned = prefix / "conda-meta/pinned"
    pinned.write_text(pinned.read_text().replace("conda-gpu-pins-end", "pandas 1.*\nconda-gpu-pins-end") + "# mine\n")
    for path in (pinned, prefix / "pip.conf"):
        path.chmod(0o600)
    before = conda.contents()
    assert conda("install", "-n", "dl", "tqdm", "--dry-run").status == 0
    assert conda.contents() == before

    assert conda("install", "-qy", "-n", "dl", "tqdm").status == 0
    assert (prefix / "pip.conf").read_bytes().decode() == f"{mine}[install]\r\n"
    assert pinned.read_text().startswith("# mine\npandas 1.*\nconda-gpu-pins-begin")
    assert [path.stat().st_mode & 0o777 for path in (pinned, prefix / "pip.conf")] == [0o600, 0o600]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[install]\nconstraint = /e/etc/conda-gpu/constraints.txt\n\n", None),
        (
            "[install]\nconstraint = a.txt file:///C:/e/etc/conda-gpu/constraints.txt\n",
            "[install]\nconstraint = a.txt\n",
        ),
        ("[install]\nconstraint = C:\\e\\etc\\conda-gpu\\constraints.txt\nuser = no\n", "[install]\nuser = no\n"),
        ("[install]\nconstraint =\n  a.txt\n", "[install]\nconstraint =\n  a.txt\n"),
    ],
)
def test_only_the_released_versions_entry_leaves_pips_settings(tmp_path, before, after):
    (settings := tmp_path / "pip.ini").write_text(before)
    installers.drop_pip_setting(tmp_path)
    assert (settings.read_text() if settings.exists() else None) == after


def test_a_reader_that_leaves_early_causes_no_crash_report(conda):
    command = conda.command("gpu-info", "tensorflow", "--gpu", "8.6")
    with subprocess.Popen(command, env=conda.variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
