"""The maintainer's command, as a child process against an index on loopback and a channel on disk."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from conda_gpu.catalogue import measured
from support.channel import Channel
from support.wheel_index import isolated_environ, make_wheel, serve

TOOL = Path(__file__).parents[2] / "tools" / "measure.py"


@pytest.fixture
def measure(tmp_path):
    def measure(*arguments, **variables):
        environ = {**isolated_environ(os.environ), "CONDA_PKGS_DIRS": str(tmp_path / "pkgs"), **variables}
        command = [sys.executable, TOOL, "--output", tmp_path / "rows", *arguments]
        return subprocess.run(list(map(str, command)), env=environ, capture_output=True, text=True)

    return measure


def rows(tmp_path, name):
    return measured.read(measured.path_for(name, tmp_path / "rows"))


def code(row):
    return {each.name: [str(targets) for targets, _ in each.fatbins] for each in row.libraries}


def test_a_wheel_from_the_index_within_pips_constraints(make, measure, tmp_path):
    (folder := tmp_path / "files").mkdir()
    files = {"net/libnet.so": make.elf(make.fatbin("61", "61")), "net/test/libt.so": make.elf(make.fatbin("35"))}
    wheel, *_ = (make_wheel(folder, "net", version, files=files) for version in ("1.0", "1.0+cpu", "2.0"))
    (tmp_path / "constraints.txt").write_text("net<2")
    with serve(folder) as index:
        done = measure("-i", index.url, "net", "net==2.0", PIP_CONSTRAINT=(tmp_path / "constraints.txt").as_uri())
    assert done.returncode == 1
    assert "pip is constrained to net<2" in done.stderr
    (row,) = rows(tmp_path, "net")
    assert (row.filename, row.version, row.manager, row.platform) == (wheel.name, "1.0", "pip", "linux-64")
    assert (row.sha256, row.size) == (hashlib.sha256(wheel.read_bytes()).hexdigest(), wheel.stat().st_size)
    assert code(row) == {"libnet.so": ["61+61@8.5"]}


def test_a_conda_package_for_another_platform(make, measure, tmp_path):
    channel = Channel(tmp_path / "channel", "win-64")
    for build, arch in (("cuda11_0", "35"), ("cuda12_0", "50")):
        channel.add("net", "1.0", build, files={"Library/bin/net.dll": make.pe(make.fatbin(arch))})
    done = measure("--conda", "-c", channel.index().url, "--platform", "win-64", "net=1.0=cuda11*")
    assert done.returncode == 0, done.stderr
    (row,) = rows(tmp_path, "net")
    assert (row.manager, row.platform, code(row)) == ("conda", "win-64", {"net.dll": ["35"]})


def test_measuring_a_file_again_replaces_its_row(make, measure, tmp_path):
    def wheel(version, arch):
        path = tmp_path / f"my_net-{version}-py3-none-manylinux2014_aarch64.whl"
        return make.archive(path, {f"{part}/k.so": make.elf(make.fatbin(arch)) for part in "ab"})

    measure(wheel("1.10", "80"), wheel("1.9", "80"))
    measure(wheel("1.10", "90"))
    assert [(row.version, row.platform, code(row)) for row in rows(tmp_path, "my-net")] == [
        ("1.9", "linux-aarch64", {"a/k.so": ["80"], "b/k.so": ["80"]}),
        ("1.10", "linux-aarch64", {"a/k.so": ["90"], "b/k.so": ["90"]}),
    ]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("net-1-0.conda", "give --platform"), ("net.whl", "not named like"), ("net-1-py3-none-win_amd64.whl", "damaged")],
)
def test_a_bad_file_writes_nothing(measure, tmp_path, name, complaint):
    (tmp_path / name).write_bytes(b"rubbish")
    done = measure(tmp_path / name)
    assert done.returncode == 1
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "rows").exists()
