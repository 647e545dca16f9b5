"""Wheels linked from the cache, held against what real pip makes of the same wheel."""

import errno
import json
import os
import random
import subprocess
import sys
import threading
import venv
import zipfile
from contextlib import contextmanager

import pytest

from conda_gpu.environment.changing.ownership import Ownership
from conda_gpu.environment.changing.target import TargetPrefix
from conda_gpu.environment.copying import MANY
from conda_gpu.environment.layout import Layout
from conda_gpu.environment.linking import link_wheels, staging_wheels, unlink_wheels
from conda_gpu.errors import Refusal
from conda_gpu.model import Lock, Package
from conda_gpu.wheels import sha256_of
from conda_gpu.wheels.unpacked import UnpackedWheels
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="uses Linux's layout of a venv")
FILES = {
    "tool/__init__.py": "def main(): print('from an entry point')",
    "tool/deep/数据 one.txt": "data",
    "tool/bin/ptxas": "#!/bin/sh\n",
    "tool/libtool.so.1": bytes(1 << 17),
    "tool/generated.py": "#" * (9 << 20),
    "tool.pth": "# nothing\n",
    "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\nrun-tool = tool:main\n",
    "tool-1.0.data/scripts/plain": "#!python\nimport tool; print(tool.__file__)",
    "tool-1.0.data/data/share/tool/notes.txt": "notes",
    "tool-1.0.data/purelib/beside.py": "",
}


@pytest.fixture
def install(tmp_path):
    def run(name, files=FILES, project="tool", version="1.0"):
        wheel, shelf = (
            make_wheel(tmp_path / "wheels", project, version, files=files),
            UnpackedWheels(tmp_path / "shelf"),
        )
        if not (layout := layout_of(tmp_path / name)).python.exists():
            venv.create(layout.prefix, symlinks=True)
        unpacked = shelf.get(sha256_of(wheel)) or shelf.put(wheel, sha256_of(wheel), threading.Event())
        with changing(layout) as journal:
            link_wheels(journal, layout, [(Package(project, version, "pip", wheel.as_uri()), unpacked)])
        return layout

    return run


@contextmanager
def changing(layout):
    (layout.prefix / "conda-meta").mkdir(exist_ok=True)
    site = TargetPrefix(layout.prefix)
    with site.claimed(), site.changing(Ownership(layout.prefix)) as journal:
        yield journal
        site.accept(journal)


def unlink(layout, names):
    with changing(layout) as journal:
        return unlink_wheels(journal, names)


def layout_of(prefix):
    return Layout(prefix, Lock("linux-64", (), (Package("python", f"{PYTHON}.0", "conda", ""),), (), ()))


def pip(layout, *arguments):
    variables = {k: v for k, v in os.environ.items() if not k.startswith("PIP_")} | {"PIP_CONFIG_FILE": os.devnull}
    command = [sys.executable, "-m", "pip", "--python", layout.python, "-q", *arguments]
    subprocess.run(command, env=variables, check=True)


def files(layout):
    paths = (path for path in layout.prefix.rglob("*") if path.is_file())
    own = ("REQUESTED", "direct_url.json")
    return {str(p.relative_to(layout.prefix)): os.access(p, os.X_OK) for p in paths if p.name not in own}


def test_it_installs_what_pip_does_and_pip_can_remove_it(install, tmp_path):
    ours, theirs = install("a folder"), layout_of(tmp_path / "theirs")
    venv.create(theirs.prefix, symlinks=True)
    empty = files(theirs)
    pip(theirs, "install", "--no-compile", "--no-index", *(tmp_path / "wheels").iterdir())
    assert files(ours) == files(theirs)
    assert subprocess.check_output([ours.prefix / "bin/run-tool"]) == b"from an entry point\n"
    assert b"/third/" in subprocess.check_output([install("third").prefix / "bin/plain"])

    pip(ours, "uninstall", "-y", "tool")
    subprocess.run([theirs.python, "-c", "import tool"], env={}, check=True)
    assert unlink(theirs, ["tool", "an-egg"]) == ["an-egg"]
    assert files(ours) == files(theirs) == empty
    assert list(theirs.site_packages.iterdir()) == []


def test_environments_share_only_large_binaries(install):
    first, second = install("first"), install("second")
    shared = [name for name in FILES if name.startswith("tool/") and (first.site_packages / name).stat().st_nlink > 1]
    assert shared == ["tool/libtool.so.1"]
    with (first.site_packages / "tool/__init__.py").open("a") as module:
        module.write("\nPATCHED = True")
    assert (second.site_packages / "tool/__init__.py").read_text() == FILES["tool/__init__.py"]


def test_a_change_to_a_shared_binary_reaches_no_later_environment(install):
    first, second, library = install("first"), install("second"), "tool/libtool.so.1"
    install("first", {library: "another package's file of that name"}, project="other")
    assert (first.site_packages / library).read_text() == "another package's file of that name"
    assert (second.site_packages / library).read_bytes() == FILES[library]
    (second.site_packages / library).write_text("edited in place")
    assert (install("third").site_packages / library).read_bytes() == FILES[library]


def test_an_edited_file_is_kept_when_its_package_goes(install):
    layout = install("dl")
    (layout.site_packages / "tool/__init__.py").write_text("patched")
    (layout.site_packages / "tool/deep/mine.py").write_text("mine")
    unlink(layout, ["tool"])
    assert [path.read_text() for path in layout.prefix.glob("conda-gpu-kept/**/*.*") if path.is_file()] == ["patched"]
    assert [path.name for path in layout.site_packages.rglob("*")] == ["tool", "deep", "mine.py"]


def test_wheels_go_where_the_record_of_windows_python_3_15_says(tmp_path):
    lock = Lock("win-64", (), (Package("python", "3.15.1", "conda", ""),), (), ())
    layout, files = Layout(tmp_path / "dl", lock), {"tool.py": "", "tool-1.0.data/headers/tool.h": ""}
    (layout.prefix / "conda-meta").mkdir(parents=True)
    record = {"version": "3.15.1", "python_site_packages_path": "lib/python/site-packages"}
    (layout.prefix / "conda-meta/python-3.15.1-0.json").write_text(json.dumps(record))
    wheel = make_wheel(tmp_path, "tool", "1.0", files=files)
    unpacked = UnpackedWheels(tmp_path / "shelf").put(wheel, sha256_of(wheel), threading.Event())
    with changing(layout) as journal:
        link_wheels(journal, layout, [(Package("tool", "1.0", "pip", wheel.as_uri()), unpacked)])
    assert (layout.prefix / "lib/python/site-packages/tool.py").exists()
    assert (layout.prefix / "include/python/tool/tool.h").exists()
    assert unlink(layout, ["tool"]) == []
    assert list(layout.site_packages.iterdir()) == []


def test_wheels_follow_a_python_that_is_installed_while_they_are_copied(tmp_path):
    layout = layout_of(tmp_path / "dl")
    layout.prefix.mkdir()
    modules = {f"tool/part{number % 9}/m{number}.py": str(number) for number in range(MANY + 1)}
    wheel = make_wheel(tmp_path, "tool", "1.0", files=modules)
    unpacked = UnpackedWheels(tmp_path / "shelf").put(wheel, sha256_of(wheel), threading.Event())
    wheels = [(Package("tool", "1.0", "pip", wheel.as_uri()), unpacked)]
    with changing(layout) as journal, staging_wheels(journal, layout, wheels) as install:
        record = {"version": "3.14.0", "python_site_packages_path": "lib/python3.14t/site-packages"}
        (layout.prefix / "conda-meta/python-3.14.0-0.json").write_text(json.dumps(record))
        install()
    site = layout.prefix / "lib/python3.14t/site-packages"
    assert {path.relative_to(site).as_posix(): path.read_text() for path in layout.prefix.rglob("m*.py")} == modules


def test_on_another_disk_it_copies(install, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    linked = files(install("linked"))
    monkeypatch.setattr(os, "link", refuse)
    assert files(copied := install("copied")) == linked
    assert (copied.site_packages / "tool/libtool.so.1").stat().st_nlink == 1


def test_removing_takes_every_version_and_nothing_outside(install, tmp_path):
    layout = install("dl")
    install("dl", {"tool/newer.py": ""}, version="2.0")
    (mine := tmp_path / "mine.txt").touch()
    with (layout.site_packages / "tool-2.0.dist-info/RECORD").open("a") as record:
        record.write(f"{mine},,\n../../../../mine.txt,,\n")
    assert unlink(layout, ["tool"]) == []
    assert (list(layout.site_packages.iterdir()), mine.exists()) == ([], True)


@pytest.mark.parametrize(
    "name", ["../outside.py", "/outside.py", "tool/../../outside.py", "C:\\outside.py", "tool-1.0.data/nowhere/file"]
)
def test_a_wheel_with_a_file_that_has_no_place_is_refused(install, tmp_path, name):
    with pytest.raises(Refusal, match=r"tool-1\.0"):
        install("dl", {name: ""})
    assert not list(tmp_path.rglob("outside.py"))


def test_files_of_every_size_and_kind_come_out_as_they_went_in(tmp_path):
    generator = random.Random(3)
    contents = [b"", bytes(5 << 20), generator.randbytes(3 << 20), bytes(1 << 20)]
    contents += [generator.randbytes(generator.randrange(50)) * generator.randrange(60_000) for _ in range(20)]
    with zipfile.ZipFile(wheel := tmp_path / "a.whl", "w") as archive:
        for number, content in enumerate(contents * 2):
            kind = zipfile.ZIP_DEFLATED if number < len(contents) else zipfile.ZIP_STORED
            entry = zipfile.ZipInfo(f"é/{number}")
            entry.extra = b"\xff\xff\x02\x00ab" * (number % 2)
            archive.writestr(entry, content, kind)
    unpacked = UnpackedWheels(tmp_path / "shelf").put(wheel, "ab" * 32, threading.Event())
    assert [(unpacked.folder / str(n)).read_bytes() for n in range(len(unpacked.members))] == contents * 2


@pytest.mark.skipif("_end_offset" not in zipfile.ZipInfo.__slots__, reason="this Python's zipfile has no such check")
def test_a_wheel_whose_entries_overlap_is_refused(tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "a.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first", "text")
        archive.writestr("second", "text")
        archive.getinfo("first").compress_size += 10
    with pytest.raises(Refusal, match="Overlapped"):
        UnpackedWheels(tmp_path / "shelf").put(wheel, "ab" * 32, threading.Event())


def test_a_damaged_wheel_leaves_nothing_in_the_cache(tmp_path):
    wheel = make_wheel(tmp_path, "tool", "1.0", files={"blob": os.urandom(1000)})
    offset = zipfile.ZipFile(wheel).getinfo("blob").header_offset + 500
    wheel.write_bytes((data := wheel.read_bytes())[:offset] + b"damage" + data[offset + 6 :])
    with pytest.raises(Refusal, match="Cannot unpack"):
        UnpackedWheels(tmp_path / "shelf").put(wheel, "ab" * 32, threading.Event())
    assert list((tmp_path / "shelf").iterdir()) == []
