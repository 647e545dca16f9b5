"""A file to which two shells wrote is refused, and a file in one encoding never is."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.errors import Refusal
from conda_gpu.inputs import stream
from conda_gpu.inputs.text import read_text
from conda_gpu.wheels.constraints import read_constraints

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
LETTERS = st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff")


@pytest.mark.parametrize(
    "encodings",
    [("utf-8", "utf-16-le"), ("utf-8", "utf-16-be"), ("utf-8", "utf-16"), ("utf-16", "utf-8"), ("utf-16-le", "utf-8")],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_in_two_encodings_is_refused(tmp_path, encodings, line_end):
    for first in ("jax\n", "numpy\n" * 30, "#环境\n"):
        for second in ("pandas\n", "scipy\n", "pandas", "pandas\n" * 30):
            parts = (
                text.replace("\n", line_end).encode(each) for text, each in zip((first, second), encodings, strict=True)
            )
            (tmp_path / "file").write_bytes(b"".join(parts))
            with pytest.raises(Refusal):
                read_text(tmp_path / "file", limit=1000)


def test_utf8_lines_between_utf16_ones_are_refused(tmp_path):
    (tmp_path / "file").write_bytes("jax\r\n".encode("utf-16") + b"pandas\r\n" + "tqdm\r\n".encode("utf-16-le"))
    with pytest.raises(Refusal, match="begins in UTF-16"):
        read_text(tmp_path / "file", limit=1000)


@pytest.mark.parametrize("lines", [1, 30_000])
@pytest.mark.parametrize("added", [b"CUDA error: no kernel image\r\n", b"CUDA error: no kernel image\n"])
def test_a_utf16_log_does_not_lose_the_lines_that_another_shell_added(tmp_path, lines, added):
    (tmp_path / "log").write_bytes(("Epoch 1/2\r\n" * lines).encode("utf-16") + added)
    with pytest.raises(Refusal, match="begins in UTF-16"):
        list(stream.read_pieces(str(tmp_path / "log")))


def test_a_constraint_that_powershell_appended_is_not_lost(tmp_path):
    (tmp_path / "file").write_bytes(b"# caps\n" + "numpy<2\r\n".encode("utf-16-le"))
    with pytest.raises(Refusal, match=r"constraint file.*UTF-16 in line 2"):
        list(read_constraints(str(tmp_path / "file")))


@seeded
@given(st.text("numpy=1 #\n上不中文有环境é", max_size=30), st.sampled_from(["utf-16-le", "utf-16-be"]))
def test_a_file_that_is_all_utf16_is_read(tmp_path_factory, middle, encoding):
    path = tmp_path_factory.getbasetemp() / "all-utf16"
    path.write_bytes(f"\ufeff{middle}\n".encode(encoding))
    assert read_text(path, limit=1000) == f"{middle}\n"


@seeded
@given(st.text(st.characters(categories=["L"]), min_size=1, max_size=8), st.text(LETTERS, max_size=8))
def test_valid_utf8_in_a_constraint_file_is_never_changed(tmp_path_factory, word, comment):
    path = tmp_path_factory.getbasetemp() / "utf8-constraints"
    path.write_bytes(f"# coding: gbk {comment}\nnumpy<2; platform_version == '{word}'\n".encode())
    assert list(map(str, read_constraints(str(path)))) == [f'numpy<2; platform_version == "{word}"']
