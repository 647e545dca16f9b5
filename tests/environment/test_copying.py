"""Copying many files with the help of a child process."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from conda_gpu.environment import copying
from conda_gpu.environment.changing.files import merge
from conda_gpu.environment.copying import MANY, Copy


@pytest.fixture
def copies(tmp_path):
    generator = random.Random(7)
    (tmp_path / "cache").mkdir()
    listed = []
    for number in range(MANY):
        content = generator.randbytes(generator.choice([0, 1, 5000] if number else [3 << 20]))
        (source := tmp_path / "cache" / str(number)).write_bytes(content)
        target = tmp_path / "stage" / f"数据 {number % 7}" / str(number % 3) / f"{number}.py"
        listed.append(Copy(str(source), str(target), len(content), number % 5 == 0, number % 11 == 1))
    return listed


def assert_copied(copies):
    for copy in copies:
        source, target = Path(copy.source), Path(copy.target)
        assert (target.read_bytes(), target.samefile(source)) == (source.read_bytes(), copy.may_link)
        if not copy.may_link and os.name != "nt":
            assert os.access(copy.target, os.X_OK) == copy.executable


def test_two_processes_make_each_copy_whole(copies):
    with copying.copying(copies) as complete:
        complete()
    assert_copied(copies)


def test_the_child_alone_makes_every_copy(copies):
    with copying._start_child(copies) as child:
        assert child.wait() == 0
    assert_copied(copies)


def test_a_file_that_a_failed_child_left_half_written_is_copied_again(copies, monkeypatch):
    def fail(_):
        Path(copies[0].target).parent.mkdir(parents=True)
        Path(copies[0].target).write_bytes(b"half")
        return subprocess.Popen([sys.executable, "-c", "raise SystemExit(1)"])

    monkeypatch.setattr(copying, "_start_child", fail)
    with copying.copying(copies) as complete:
        complete()
    assert_copied(copies)


def test_the_copies_are_made_where_no_child_can_start(copies, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    with copying.copying(copies) as complete:
        complete()
    assert_copied(copies)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked to share blocks")
def test_a_disk_that_can_share_blocks_is_asked_to(copies, monkeypatch):
    def clone(target, request, source):
        asked.append(request)
        os.write(target, os.pread(source, 1 << 30, 0))

    asked = []
    monkeypatch.setattr("fcntl.ioctl", clone)
    with copying.copying(copies[:1]) as complete:
        complete()
    assert asked == [0x40049409]
    assert_copied(copies[:1])


def test_a_missing_source_is_an_error(copies):
    Path(copies[3].source).unlink()
    with pytest.raises(FileNotFoundError), copying.copying(copies) as complete:
        complete()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="a named pipe keeps the child waiting")
def test_the_child_ends_when_its_parent_is_gone(copies, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    child = copying._start_child([copies[0]._replace(source=str(tmp_path / "pipe")), *copies[1:]])
    child.stdin.close()
    assert child.wait(60) == 1
    assert not os.path.lexists(copies[-1].target)


@pytest.mark.parametrize("renames_folders", [True, False])
def test_merging_keeps_other_files_and_writes_through_no_link(tmp_path, monkeypatch, renames_folders):
    for name in ("stage/old/file", "stage/old/deep/new", "stage/new/file", "prefix/old/mine", "cache/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "prefix/old/file").hardlink_to(tmp_path / "cache/file")

    def refuse(*_):
        raise OSError("across disks")

    if not renames_folders:
        monkeypatch.setattr(os, "rename", refuse)
    merge(str(tmp_path / "stage"), str(tmp_path / "prefix"))
    found = {path.read_text() for path in (tmp_path / "prefix").rglob("*") if path.is_file()}
    assert found == {"stage/old/file", "stage/old/deep/new", "stage/new/file", "prefix/old/mine"}
    assert (tmp_path / "cache/file").read_text() == "cache/file"
