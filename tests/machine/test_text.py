import os
import random
import sys

import pytest

from conda_gpu.errors import Cause, Refusal
from conda_gpu.inputs.text import read_text

TEXTS = [
    "numpy\n",
    "+---+---+\n|===|===|\n| 0% | N/A |\n",
    "# 深度学习环境\ntensorflow-gpu==2.8.0\n",
    "# 环境\nnumpy\n",
]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
def test_text_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "file", limit=1000) == text


@pytest.mark.parametrize("text", ['{"name": "Veë Gîbâ-Niçgôsâ"}', "# café\nnumpy\n", "C:\\Users\\José>"])
def test_accented_utf8_is_not_taken_for_gbk(tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())
    assert read_text(tmp_path / "file", limit=1000) == text


def test_an_empty_file_is_empty_text(tmp_path):
    (tmp_path / "file").touch()
    assert read_text(tmp_path / "file", limit=0) == ""


def refused(path, words):
    with pytest.raises(Refusal, match=words) as caught:
        read_text(path, limit=5000)
    assert caught.value.cause is Cause.BAD_INPUT
    assert str(path) in caught.value.message


def test_files_that_cannot_be_read(tmp_path):
    refused(tmp_path / "absent", "Cannot read")
    refused(tmp_path, "folder")
    (tmp_path / "large").write_text("x" * 5001)
    refused(tmp_path / "large", "5,000 bytes")
    (tmp_path / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + random.Random(1).randbytes(2000))
    refused(tmp_path / "shot.png", "not a text file")


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX devices and pipes")
def test_devices_and_pipes(tmp_path):
    refused("/dev/zero", "5,000 bytes")
    os.mkfifo(tmp_path / "pipe")
    refused(tmp_path / "pipe", "nothing was written")
    reader, writer = os.pipe()
    os.write(writer, b"numpy\n")
    os.close(writer)
    assert read_text(f"/dev/fd/{reader}", limit=100) == "numpy\n"
    os.close(reader)
