"""The check of a project's imports, after an install and in the doctor."""

import sys

import pytest

from conda_gpu.environment.importing import try_imports
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, PYTHON

RTX_3060 = ("--gpu", "RTX 3060", "--platform", "linux-64")
CODE = """\
open("ran", "w")
import einops, utils, cPickle
import unlisted.part
from broken import thing
from einops import nothing
"""


@pytest.mark.skipif(not INSTALLABLE, reason="the miniature Python runs on Linux")
def test_failing_and_unlisted_imports_are_reported_and_nothing_is_guessed(conda):
    project = conda.home / "project"
    wheel = make_wheel(conda.home / "wheels", "broken", "1.0", files={"broken.py": "raise OSError('no libGL')"})
    project.mkdir()
    (project / "requirements.txt").write_text(f"python=={PYTHON}\neinops\n{wheel}\n")
    (project / "run.py").write_text(CODE)
    (project / "utils.py").write_text(f"open({str(project / 'ran')!r}, 'w')")

    made = conda("gpu-create", "-n", "paper", "-f", "project", "--cpu", "-y", "--json")
    examined = conda("gpu-doctor", "-n", "paper", "-f", "project", *RTX_3060, "--json")

    assert made.json["success"], made
    assert not examined.json["healthy"]
    for findings, severity in ((made.json["check"]["findings"], "warning"), (examined.json["findings"], "error")):
        found = {(each["cause"], each["message"]) for each in findings if each["severity"] == severity}
        assert found >= {
            ("missing-package", "The code imports modules that no file lists: unlisted in run.py:3."),
            ("missing-package", "The code imports modules that only Python 2 has: cPickle in run.py:2."),
            ("incompatible-package", "run.py:4 needs broken.thing, which fails: OSError: no libGL"),
        }
        assert any(message.startswith("run.py:5 needs einops.nothing") for _, message in found)
    assert not list(conda.home.rglob("ran"))


def test_an_import_that_ends_python_does_not_hide_the_others(tmp_path):
    (tmp_path / "aborts.py").write_text("import os\nos._exit(3)")
    (tmp_path / "exits.py").write_text("raise SystemExit(2)")
    names = [("aborts", 1), ("aborts.part", 2), ("exits", 1), ("timing", 1), ("xml.dom", 1), ("os.nothing", 0)]
    outcomes = try_imports(sys.executable, {"PYTHONPATH": str(tmp_path), "SYSTEMROOT": "C:\\Windows"}, names)
    assert [outcome.error.partition(":")[0] for outcome in outcomes] == [
        "Python stopped with exit status 3",
        "Python stopped with exit status 3",
        "SystemExit",
        "ModuleNotFoundError",
        "",
        "AttributeError",
    ]


def test_a_lock_remembers_its_extras(conda):
    text = '[project]\nname = "mine"\ndependencies = ["tensorflow"]\noptional-dependencies = {train = ["einops"]}'
    (conda.home / "pyproject.toml").write_text(text)
    assert conda("gpu-lock", "-f", "pyproject.toml", "--extra", "train", *RTX_3060, "--json").json["success"]
    assert "einops" in [each["name"] for each in conda("gpu-lock", *RTX_3060, "--json").json["packages"]]
    assert conda("gpu-lock", "-f", "pyproject.toml", "--check", *RTX_3060, "--json").json["cause"] == "lock-outdated"


def test_a_lock_notices_code_that_needs_other_releases(conda):
    (conda.home / "project").mkdir()
    (conda.home / "project/requirements.txt").write_text("tensorflow")
    script = conda.home / "project/run.py"
    script.write_text("import numpy as np")
    arguments = ("gpu-lock", "-f", "project", *RTX_3060, "--json")
    assert conda(*arguments).json["success"]
    script.write_text("import numpy as np\nnp.zeros")
    assert conda(*arguments, "--check").json["success"]
    script.write_text("import numpy as np\nnp.float")
    assert conda(*arguments, "--check").json["cause"] == "lock-outdated"
    packages = conda("gpu-lock", *RTX_3060, "--json").json["packages"]
    assert [each["version"] for each in packages if each["name"] == "numpy"] == ["1.21.6"]
