"""Finding a folder's files, and reading setup.py, setup.cfg, extras and groups."""

import pytest

from conda_gpu.errors import Cause, Refusal
from conda_gpu.projects.files import read_project

PYPROJECT = """
[project]
name = "mine"
dependencies = ["torch"]
[project.optional-dependencies]
Train_Models = ["einops"]
serve = ["flask"]
all = ["mine[train-models,serve,all]"]
[dependency-groups]
dev = ["pytest", {include-group = "lint"}]
lint = ["ruff"]
"""
POETRY = """
[tool.poetry.dependencies]
torch = "*"
einops = {version = "*", optional = true}
flask = {version = "*", optional = true}
[tool.poetry.extras]
train = ["einops"]
[tool.poetry.group.dev.dependencies]
pytest = "*"
"""
SETUP_CFG = """
[options]
python_requires = >=3.8
install_requires =
    torch>=2
    # a comment
    tqdm; python_version > "3"
[options.extras_require]
train = einops; timm
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(files, *paths, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return read_project(paths or ["."], **options)

    return read


def texts(project):
    return list(dict.fromkeys(entry.text for entry in project.entries))


def refusal(read, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        read(*arguments, **options)
    assert caught.value.cause is Cause.BAD_INPUT
    return str(caught.value)


@pytest.mark.parametrize(
    ("files", "choice"),
    [
        (
            {"environment.yml": "dependencies: [pytorch]", "requirements.txt": "torch"},
            "Read environment.yml. Not read: requirements.txt.",
        ),
        (
            {"environment.yml": "dependencies: [python=3.9]", "requirements.txt": "torch"},
            "Read environment.yml, requirements.txt.",
        ),
        (
            {"environment.yml": "dependencies: [{pip: [-r requirements.txt]}]", "requirements.txt": "torch"},
            "Read environment.yml.",
        ),
        ({"pyproject.toml": "[tool.black]", "setup.cfg": SETUP_CFG}, "Read setup.cfg."),
        (
            {"requirements.txt": "tqdm", "requirements-gpu.txt": "torch"},
            "Read requirements.txt, requirements-gpu.txt.",
        ),
        (
            {"requirements/base.txt": "torch", "requirements/dev.txt": "torch"},
            "Read requirements/base.txt. Not read: requirements/dev.txt.",
        ),
        ({"code/requirements.txt": "torch", "docs/requirements.txt": "sphinx"}, "Read code/requirements.txt."),
        ({"requirements.txt": "torch", "configs/env.yaml": "a: 1", "env.yaml": "a: 1"}, "Read requirements.txt."),
        ({"run.py": ""}, "No file in the folder lists requirements."),
    ],
)
def test_files_are_chosen_as_a_person_would(read, files, choice):
    assert read(files).choices == [choice]


def test_an_ambiguous_choice_is_left_to_the_user(read):
    files = {"env_cuda10.yml": "dependencies: [pytorch=1.4]", "env_cuda11.yml": "dependencies: [pytorch=1.9]"}
    assert "-f . -f env_cuda10.yml\n  - -f . -f env_cuda11.yml" in refusal(read, files)
    project = read({"run.py": "import torch"}, ".", "env_cuda11.yml")
    assert texts(project) == ["pytorch=1.9"]
    assert project.code.file_count == 1


def test_a_fault_in_the_usual_file_is_reported(read):
    assert "requirements.txt, line 2" in refusal(read, {"requirements.txt": "torch\n===", "setup.cfg": SETUP_CFG})


@pytest.mark.parametrize(
    "script",
    [
        "import setuptools\nsetuptools.setup(install_requires=['torch', 'tqdm'])",
        "A = ['torch']\nA += ['tqdm']\nif __name__ == '__main__':\n    setup(install_requires=A)",
        "A = ('torch',)\nB = [*A]\nB.append('tqdm')\nsetup(**dict(install_requires=B))",
        "def main():\n    d = {}\n    d['install_requires'] = '''\ntorch\ntqdm'''.split()\n    setup(**d)",
        "with open('needs.txt') as f:\n    lines = f.read().splitlines()\nsetup(install_requires=lines)",
        "def get(name='needs.txt'):\n    return open(name).readlines()\nsetup(install_requires=get())",
        "A = []\nfor line in open('needs.txt'):\n    if line:\n        A.append(line)\nsetup(install_requires=A)",
        "print 'building'\nopen('ran', 'w')\nsetup(install_requires=['torch'] + ['tqdm'])",
    ],
)
def test_setup_py_is_read_and_never_run(read, tmp_path, script):
    assert texts(read({"setup.py": script, "needs.txt": "torch\ntqdm"}, "setup.py")) == ["torch", "tqdm"]
    assert not (tmp_path / "ran").exists()


def test_what_only_running_setup_py_would_tell_is_named(read):
    assert "line 1: the requirements are computed" in refusal(read, {"setup.py": "setup(install_requires=f())"})
    project = read({"setup.py": "A = ['torch']\nif f():\n    A.append('triton')\nsetup(install_requires=A)"})
    assert texts(project) == ["torch"]
    assert "line 3: a requirement is left out" in project.notes[0]


def test_a_list_that_doubles_on_each_line_meets_the_limit(read):
    script = "A = ['torch']\n" + "A = A + A\n" * 100 + "setup(install_requires=A)"
    assert "the limit is" in refusal(read, {"setup.py": script})


def test_setup_cfg_supplies_a_bare_setup_py(read):
    project = read({"setup.py": "setup()", "setup.cfg": SETUP_CFG}, "setup.py", extras=["train"])
    assert texts(project) == ["python[version='>=3.8']", "torch>=2", "tqdm", "einops", "timm"]
    assert str(project.entries[2].place) == "setup.cfg, line 7"
    assert project.entries[2].marker == 'python_version > "3"'


@pytest.mark.parametrize(
    ("text", "options", "added"),
    [
        (PYPROJECT, {"extras": ["train-models"]}, ["einops"]),
        (PYPROJECT, {"extras": ["all"]}, ["flask", "einops"]),
        (PYPROJECT, {"groups": ["dev"]}, ["pytest", "ruff"]),
        (POETRY, {"extras": ["train"], "groups": ["dev"]}, ["einops", "pytest"]),
        (POETRY, {}, []),
    ],
)
def test_extras_and_groups(read, text, options, added):
    assert texts(read({"requirements.txt": "torch", "pyproject.toml": text}, **options)) == ["torch", *added]


def test_an_unknown_extra_is_refused_with_the_known_ones(read):
    message = refusal(read, {"pyproject.toml": PYPROJECT}, extras=["trian"])
    assert "--extra trian. They define Train_Models, serve, all." in message
