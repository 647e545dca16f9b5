import bz2
import os
import sys
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.errors import Cause, Refusal
from conda_gpu.scanner import scan, scan_files

ARCHIVES = ["a-1-py3-none-any.whl", "a-1-0.conda", "a-1-0.tar.bz2"]
FOUND = [
    ("bin/b64_9.dll", {"80+80@8.5": 1}, ("nvcuda.dll",)),
    ("lib/liba.so.1.2", {"61,75": 2}, ()),
    ("lib/user.so", {}, ("libcudnn.so.9",)),
]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and pipes")


@pytest.fixture(scope="module")
def files(make):
    return {
        "lib/liba.so.1.2": make.elf(make.fatbin("61 75") * 2),
        "bin/b64_9.dll": make.pe(make.fatbin("80", "80") + b"nvcuda.dll\0"),
        "lib/user.so": make.elf(b"libcudnn.so.9\0"),
        "lib/plain.so": make.elf(b""),
        "lib/script.so": b"INPUT(liba.so.1)",
        "lib/notes.txt": b"MZ is no program",
    }


@pytest.fixture(scope="module")
def archives(make, files, tmp_path_factory):
    return {name: make.archive(tmp_path_factory.mktemp("archive") / name, files) for name in ARCHIVES}


def described(libraries):
    return [(each.name, {str(targets): n for targets, n in each.fatbins}, each.needs) for each in libraries]


def refusal(path):
    with pytest.raises(Refusal) as caught:
        scan(path)
    assert caught.value.cause is Cause.BAD_INPUT
    assert path.name in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("name", ARCHIVES)
def test_archive(archives, name, tmp_path):
    renamed = tmp_path / f"renamed-{name}"
    renamed.write_bytes(archives[name].read_bytes())
    assert described(scan(archives[name])) == described(scan(renamed)) == FOUND


def test_folder_and_single_file(make, files, tmp_path):
    assert described(scan(make.folder(tmp_path, files))) == FOUND
    assert described(scan(str(tmp_path / "lib/liba.so.1.2"))) == [("liba.so.1.2", {"61,75": 2}, ())]


def test_installed_files(make, files, tmp_path):
    make.folder(tmp_path, files)
    found = scan_files(tmp_path / name for name in files)
    assert described(found) == [(str(tmp_path / name), *rest) for name, *rest in FOUND]
    with pytest.raises(Refusal, match=r"gone\.so"):
        scan_files([tmp_path / "gone.so"])


@posix
def test_a_library_is_read_once_whatever_links_to_it(make, files, tmp_path):
    lib = make.folder(tmp_path, files) / "lib"
    (lib / "liba.so.1").symlink_to("liba.so.1.2")
    (lib / "circle").symlink_to(tmp_path)
    assert described(scan(tmp_path)) == FOUND
    assert [each.filename for each in scan_files([lib / "liba.so.1", lib / "liba.so.1.2"])] == ["liba.so.1"]
    with tarfile.open(tmp_path / "a-1-0.tar.bz2", "w:bz2") as tar:
        for name in ("bin", "lib"):
            tar.add(tmp_path / name, name)
    assert described(scan(tmp_path / "a-1-0.tar.bz2")) == FOUND


@posix
@pytest.mark.parametrize("name", ["pipe.so", "pipe.whl"])
def test_a_pipe_is_not_waited_for(tmp_path, name):
    os.mkfifo(tmp_path / name)
    assert "not a regular file" in refusal(tmp_path / name)


@pytest.mark.parametrize("name", ["a.so", *ARCHIVES])
def test_missing_empty_and_foreign_files(tmp_path, name):
    assert "No such file" in refusal(tmp_path / name) or sys.platform == "win32"
    for content in (b"", b"<html>Please log in</html>"):
        (tmp_path / name).write_bytes(content)
        assert "not an ELF" in refusal(tmp_path / name) or "archive is damaged" in refusal(tmp_path / name)


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_damaged_member_is_named(make, tmp_path, name):
    archive = make.archive(tmp_path / name, {"lib/liba.so": make.elf(make.fatbin("61"))[:-9]})
    assert f"lib/liba.so in {archive}: it is cut short" in refusal(archive)


def test_a_tar_that_claims_exabytes_is_not_counted_through(tmp_path):
    info = tarfile.TarInfo("share/data")
    info.size = 2**62
    (tmp_path / "a-1-0.tar.bz2").write_bytes(bz2.compress(info.tobuf(tarfile.GNU_FORMAT)))
    assert "damaged" in refusal(tmp_path / "a-1-0.tar.bz2")


def test_compression_that_cannot_be_streamed_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.whl", "w", zipfile.ZIP_BZIP2) as wheel:
        wheel.writestr("a.so", b"")
    assert "compression method" in refusal(tmp_path / "a.whl")


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(name=st.sampled_from(ARCHIVES), where=st.integers(0, 9999), flip=st.integers(0, 255))
def test_a_damaged_archive_is_refused_and_never_misread(archives, name, where, flip):
    content = bytearray(archives[name].read_bytes())
    at = where % len(content)
    content[at] ^= flip
    path = archives[name].with_name(f"damaged-{name}")
    path.write_bytes(content if flip % 8 else content[:at])
    try:
        found = described(scan(path))
    except Refusal as error:
        assert error.cause is Cause.BAD_INPUT
    else:
        # No checksum covers a zip's list of names, so damage there can hide a member.
        assert all(each in FOUND for each in found) if name.endswith(".whl") else found == FOUND
