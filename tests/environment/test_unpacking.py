"""Unpacking conda packages, held against what conda's own library makes of the same archive."""

import io
import json
import random
import tarfile
import threading

import pytest
from conda_package_handling import api

from conda_gpu.conda_api import unpacking
from conda_gpu.model import Package
from support.world import INSTALLABLE

pytestmark = [pytest.mark.oldest, pytest.mark.skipif(not INSTALLABLE, reason="the packages hold symbolic links")]

INDEX = {"name": "tool", "version": "1.0", "build": "0", "build_number": 0, "subdir": "linux-64"}


def unpack(archive, folder, stop=None):
    url = f"https://ann:s3cret@example.org/t/s3cret/lab/linux-64/{archive.name}"
    unpacking.unpack(Package("tool", "1.0", "conda", url), archive, folder, stop or threading.Event())


def described(folder):
    return {
        path.relative_to(folder): (path.readlink() if path.is_symlink() else path.read_bytes(), path.lstat().st_mode)
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file()) and path.name != "repodata_record.json"
    }


@pytest.fixture(params=[".conda", ".tar.bz2"])
def archive(request, tmp_path):
    generator = random.Random(5)
    files = {f"lib/é {n}/{'long' * n}.so": generator.randbytes(n * n) * generator.randrange(400) for n in range(40)}
    files |= {"bin/tool": generator.randbytes(1_200_000), "info/index.json": json.dumps(INDEX).encode()}
    source = tmp_path / "source"
    for name, content in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(content)
    (source / "bin/tool").chmod(0o755)
    (source / "bin/link").symlink_to("tool")
    (source / "bin/twin").hardlink_to(source / "bin/tool")
    name = f"tool-1.0-0{request.param}"
    api.create(str(source), [*files, "bin/link", "bin/twin"], name, str(tmp_path))
    return tmp_path / name


def test_the_files_are_those_that_conda_unpacks(archive, tmp_path):
    api.extract(str(archive), str(tmp_path / "theirs"))
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/left-by-a-killed-command").touch()
    unpack(archive, tmp_path / "ours")
    assert described(tmp_path / "ours") == described(tmp_path / "theirs")
    text = (tmp_path / "ours/info/repodata_record.json").read_text()
    record = json.loads(text)
    assert (record["fn"], record["size"], len(record["sha256"])) == (archive.name, archive.stat().st_size, 64)
    assert "s3cret" not in text


@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
def test_a_cut_archive_leaves_no_folder(archive, tmp_path, kept):
    archive.write_bytes(archive.read_bytes()[: int(archive.stat().st_size * kept)])
    with pytest.raises(unpacking.FAILURES):
        unpack(archive, tmp_path / "ours")
    assert not (tmp_path / "ours").exists()


@pytest.mark.parametrize("index", [None, b"", b"[]", b"{}", b'{"name": 1}', b"\xff"])
def test_a_package_with_no_usable_index_leaves_no_folder(tmp_path, index):
    with tarfile.open(archive := tmp_path / "tool-1.0-0.tar.bz2", "w:bz2") as tar:
        member = tarfile.TarInfo("info/other" if index is None else "info/index.json")
        member.size = len(index or b"")
        tar.addfile(member, io.BytesIO(index))
    with pytest.raises(unpacking.FAILURES):
        unpack(archive, tmp_path / "ours")
    assert not (tmp_path / "ours").exists()


def test_stopping_leaves_no_folder(archive, tmp_path):
    (stop := threading.Event()).set()
    with pytest.raises(KeyboardInterrupt):
        unpack(archive, tmp_path / "ours", stop)
    assert not (tmp_path / "ours").exists()


@pytest.mark.parametrize("name", ["../outside", "up/outside"])
def test_no_file_is_written_outside_the_folder(tmp_path, name):
    with tarfile.open(archive := tmp_path / "tool-1.0-0.tar.bz2", "w:bz2") as tar:
        link = tarfile.TarInfo("up")
        link.type, link.linkname = tarfile.SYMTYPE, ".."
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(unpacking.FAILURES, match="unsafe"):
        unpack(archive, tmp_path / "ours")
    assert list(tmp_path.iterdir()) == [archive]
