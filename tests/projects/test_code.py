"""Reading a project's code."""

import ast
import json
import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.projects.code import read_code, reading, walk
from conda_gpu.projects.code.scan import scan


def needed(source):
    return [found.name for found in scan(source, lambda top: True).found]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def uses(folder, files):
    return {use.name: use.where for use in read_code([write(folder, files)]).uses}


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("import a, b.c as d; import e", ["a", "b.c", "e"]),
        ("from a.b import (c,  # import z\n    d as e,\n)", ["a.b.c", "a.b.d"]),
        ("from a import b, \\\n  c", ["a.b", "a.c"]),
        ("from a.b import *", ["a.b"]),
        ("from . import a\nfrom .b import c", []),
        ('"""\nimport a\n"""\nx = "import b"  # import c\nimported = 1', []),
        ("if __name__ == '__main__':\n    import a", ["a"]),
        ("with quiet():\n    import a", ["a"]),
        ("try:\n    import a\nfinally:\n    pass", ["a"]),
        ("try:\n    import a\nexcept KeyboardInterrupt:\n    pass", ["a"]),
        ("try:\n    import a\nexcept KeyError:\n    pass\nexcept ImportError:\n    import b\nimport c", ["c"]),
        ("try:\n\timport a\nexcept:\n\tpass", []),
        ("try:\n    import a\nexcept ImportError, error:\n    print 'no a'\nimport b", ["b"]),
        ("with suppress(ImportError):\n    import a", []),
        ("try: import a\nexcept ImportError: import b", []),
        ("if TYPE_CHECKING:\n    import a\nelse:\n    import b", []),
        ("def f(\n    x,\n):\n    import a\nimport b", ["b"]),
        ("def broken(:\nimport a", ["a"]),
        ("import numpy as np\ndef f():\n    return np.float(1), self.np.int, tnp.bool", ["numpy", "numpy.float"]),
        ("import a.b\nif x:\n    a.c.d()", ["a.b", "a.c.d"]),
        ("import a\ndef f():\n    import a.b\n    from a.c import d", ["a"]),
        ("from a import b\nb.c", ["a.b", "a.b.c"]),
        ("import a\nif hasattr(a, 'b'):\n    a.b\nelse:\n    a.c", ["a"]),
        ("import a\nif V(a_version) < V('2'):\n    a.b", ["a"]),
        ("import a\nx = a.b if hasattr(a, 'b') else a.c", ["a"]),
        ("import a\ntry:\n    a.b\nexcept AttributeError:\n    a.c", ["a"]),
        ("import a\nif OLD:\n    a = a.v1\na.b", ["a"]),
        ("import a\na = a.v1\na.b", ["a"]),
        ("import a\nimport a.v1 as a\na.b", ["a", "a.v1"]),
        ("try:\n    import a\nexcept ImportError:\n    a = None\na.b", []),
    ],
)
def test_what_a_source_needs(source, names):
    assert needed(source) == names


_LINES = ["import a", "from b.c import d as e", "x = 'import s'", 'y = """\nimport t\n"""', "# it's", "z = '\\''", ""]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(_LINES)))
def test_imports_and_their_lines_are_those_that_python_sees(lines):
    source = "\n".join(lines)
    expected = [node.lineno for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [found.line for found in scan(source, lambda top: False).found] == expected


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"\n\t ;.,()\\'\"#=:*é", "import ", "from ", " as ", "a", "try", "except", "else"])))
def test_any_text_is_scanned(parts):
    source = "".join(parts)
    assert all(1 <= found.line <= source.count("\n") + 1 for found in scan(source, lambda top: True).found)


def test_a_generated_file_with_endless_names_is_cut_short():
    assert needed("import a" + ".a" * 1000) == []
    assert needed("import a\na" + ".a" * 1000) == ["a"]
    assert needed("".join(f"import a as a{n}\na{n}.b{n}\n" for n in range(100)))[-1] == "a.b49"


def test_tests_vendored_code_environments_and_checkouts_are_left_out(tmp_path):
    names = "tests/a.py a_test.py third_party/a.py env/a.py other/a.py .hidden/a.py docs/conf.py setup.py"
    files = dict.fromkeys(names.split(), "import unwanted") | {"env/pyvenv.cfg": "", "other/.git": ""}
    assert uses(tmp_path, files | {".git/HEAD": "", "src/run.py": "\nimport wanted"}) == {"wanted": "src/run.py:2"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and named pipes")
def test_links_and_pipes_are_not_opened(tmp_path):
    write(tmp_path, {"outside/a.py": "import unwanted", "project/run.py": "import wanted"})
    (tmp_path / "project/data").symlink_to(tmp_path / "outside")
    (tmp_path / "project/link.py").symlink_to(tmp_path / "outside/a.py")
    os.mkfifo(tmp_path / "project/pipe.py")
    assert list(uses(tmp_path / "project", {})) == ["wanted"]


def test_the_projects_own_modules_are_no_packages(tmp_path):
    files = {
        "run.py": "import utils, pkg.keras",
        "utils.py": "",
        "pkg/__init__.py": "",
        "pkg/keras.py": "",
        "pkg/model.py": "import keras",
        "torch/train.py": "import torch",
    }
    assert list(uses(tmp_path, files)) == ["keras", "torch"]


def test_a_name_that_the_project_supplies_itself_is_not_needed(tmp_path):
    files = {
        "fix.py": "import numpy as np\nnp.float = float\nsys.modules['torch._six'] = shim",
        "run.py": "import numpy as np\nfrom torch._six import inf\nnp.float, np.int",
    }
    assert list(uses(tmp_path, files)) == ["numpy", "numpy.int"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_any_encoding_and_line_end_reads_alike(tmp_path, encoding):
    source = "import a\r\n# 训练\r\nname = '昞'\r\nimport b\r\n".encode(encoding)
    assert uses(tmp_path, {"run.py": source}) == {"a": "run.py:1", "b": "run.py:4"}


def test_a_notebook_is_read_cell_by_cell(tmp_path):
    cells = [
        {"cell_type": "markdown", "source": ["import prose"]},
        {"cell_type": "code", "source": ["!pip install x\n", "import numpy as np"]},
        {"cell_type": "code", "source": "%%bash\nimport screenshot"},
        {"cell_type": "code", "source": "%%time\nnp.float"},
    ]
    found = uses(tmp_path, {"demo.ipynb": json.dumps({"cells": cells})})
    assert found == {"numpy": "demo.ipynb (cell 2)", "numpy.float": "demo.ipynb (cell 4)"}


def test_files_that_are_damaged_or_past_a_limit_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "MAX_FILES", 4)
    files = {"a.ipynb": "[1]", "b.ipynb": "{", "c.py": "#" * (reading.MAX_SCRIPT_BYTES + 1), "d.py": "import a"}
    code = read_code([write(tmp_path, files | {"deep/e.py": "import b"})])
    assert [use.name for use in code.uses] == ["a"]
    assert "a.ipynb, b.ipynb, c.py" in code.notes[0]
    assert "nearest to the top" in code.notes[1]
