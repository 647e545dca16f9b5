"""pip's requirements syntax, which project files and pip's own constraint files share."""

import pytest

from conda_gpu.errors import Refusal
from conda_gpu.inputs.requirements import logical_lines, parse_line
from conda_gpu.projects.files import read_project
from conda_gpu.wheels.constraints import read_constraints


def test_a_logical_line_has_the_number_of_its_first_line():
    text = "# not continued \\\na==1 \\\n  --hash=sha256:00  # why\n\nb#egg \\"
    assert list(logical_lines(text)) == [(2, "a==1   --hash=sha256:00"), (5, "b#egg")]


def test_one_lines_options_do_not_reach_the_next():
    assert parse_line("a --hash=sha256:00 --pre").hashes == ["sha256:00"]
    parsed = parse_line("b -r more.txt")
    assert (parsed.requirements, parsed.hashes, parsed.unsupported_options) == (["b"], [], [])


@pytest.mark.parametrize(
    "text",
    [
        "numpy<2  # why",
        "numpy\\\n<2",
        "numpy＜2\u00a0",
        "numpy<2 -C key=value",
        '-c "more caps.txt"',
        "--requirement='more caps.txt'",
        "--pre -c 'more caps.txt'",
    ],
)
def test_both_readers_find_the_same_requirements(tmp_path, text):
    (tmp_path / "more caps.txt").write_text("numpy<2")
    path = tmp_path / "caps.txt"
    path.write_text(text, encoding="utf-8")
    assert list(map(str, read_constraints(str(path)))) == ["numpy<2"]
    assert [entry.text for entry in read_project([path]).entries] == ["numpy<2"]


def test_a_constraint_file_may_have_options_of_a_later_pip(tmp_path):
    (tmp_path / "caps.txt").write_text("--of-a-later-pip :all:\n-e .\nnumpy<2 --of-a-later-pip value\n")
    assert list(map(str, read_constraints(str(tmp_path / "caps.txt")))) == ["numpy<2"]


@pytest.mark.parametrize("line", ["numpy=>2", "-c", "a @ https://ann:s3cret@example.org/a.whl b"])
def test_a_bad_constraint_is_refused_by_its_line(tmp_path, line):
    (tmp_path / "caps.txt").write_text(f"# caps\n{line}\n")
    with pytest.raises(Refusal, match=r"Line 2 of .*caps\.txt") as caught:
        list(read_constraints(str(tmp_path / "caps.txt")))
    assert "s3cret" not in str(caught.value)
