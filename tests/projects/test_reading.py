"""The readers of project files."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.errors import Cause, Refusal
from conda_gpu.projects.files import read_project
from conda_gpu.projects.files.reading import SIZE_LIMIT

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
HASH = "ab" * 32
REQUIREMENTS = "# 深度学习环境\ntensorflow-gpu==2.8.0 --user\nkeras  # 不要升级\ntqdm>=4 ; sys_platform != 'darwin'\n"
ENVIRONMENT = """\
# 实验室的环境
name: lab
channels: [pytorch, nodefaults]
dependencies:
  - python=3.10
  - pytorch >= 2.0
  - sel(win): pywin32
  - pip:
      - einops==0.8.0
variables:
  SEED: 010
"""
PYPROJECT = '# 论文代码\n[project]\nname = "paper"\nrequires-python = ">=3.9"\ndependencies = [\n  "torch>=2",\n]\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, name="requirements.txt", **others):
        for path, content in {name: text, **{f"{stem}.txt": each for stem, each in others.items()}}.items():
            Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_project([name])

    return read


def said(project):
    return [(entry.kind, entry.text) for entry in project.entries]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("TensorFlow_GPU == 1.14.0  # old", [("pip", "tensorflow-gpu==1.14.0")]),
        ("jax[CUDA12]>=0.4 -U --no-cache-dir", [("pip", "jax[cuda12]>=0.4")]),
        ("torch==2.0.1+cu118", [("pip", "torch==2.0.1+cu118")]),
        ("pip install --user keras 'numpy<2'", [("pip", "keras"), ("pip", "numpy<2")]),
        ("numpy＝＝1.19.5\u00a0", [("pip", "numpy==1.19.5")]),
        ("cudatoolkit=11.3", [("conda", "cudatoolkit=11.3")]),
        ("timm=0.9.2=pypi_0", [("pip", "timm==0.9.2")]),
        ("six @ file:///tmp/build/80754af9/six_1644875935023/work", [("pip", "six")]),
        ("h5py @ file:///C:/ci/h5py_1/work/dist/h5py-3.7.0-cp39-cp39-win_amd64.whl", [("pip", "h5py==3.7.0")]),
        ("https://example.org/torch-2.0.1%2Bcu118-cp310-cp310-linux_x86_64.whl", [("pip", "torch==2.0.1+cu118")]),
        ("-e git+https://example.org/a.git@v1#egg=a", [("source", "git+https://example.org/a.git@v1#egg=a")]),
        ("a @ git+git@example.org:me/a.git", [("source", "git+ssh://git@example.org/me/a.git")]),
        ("Package  Version\n-------- -------\nKeras    2.2.4", [("pip", "keras==2.2.4")]),
        ("# packages in environment at /e:\ntqdm  4.66  pypi_0  pypi", [("pip", "tqdm==4.66")]),
    ],
)
def test_the_forms_of_a_line(read, line, expected):
    assert said(read(line)) == expected


def test_hashes_markers_and_indexes(read, tmp_path):
    text = f"-i https://example.org/simple\n-f wheels\nrich==13.0 ; os_name == 'nt' \\\n    --hash=sha256:{HASH}\n--pre"
    project = read(text)
    (entry,) = project.entries
    assert (entry.marker, entry.hashes, entry.place.line) == ('os_name == "nt"', (HASH,), 3)
    assert [index.address for index in project.indexes] == [
        "https://example.org/simple",
        (tmp_path / "wheels").as_uri(),
    ]
    assert project.notes == ["requirements.txt, line 5: --pre is not followed."]


def test_includes_are_read_once_from_their_own_folder(read, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "dev.txt").write_text("-r ../base.txt\n-c ../limits.txt\n")
    project = read("-r sub\\dev.txt\n-rbase.txt\n", base="tqdm", limits="numpy<2")
    assert said(project) == [("pip", "tqdm"), ("constraint", "numpy<2")]


def test_an_environment_file(read):
    project = read(ENVIRONMENT, "environment.yml")
    assert (project.name, project.channels, project.variables) == ("lab", ["pytorch", "nodefaults"], {"SEED": "010"})
    assert [(e.kind, e.name, e.place.line, bool(e.marker)) for e in project.entries] == [
        ("conda", "python", 5, False),
        ("conda", "pytorch", 6, False),
        ("conda", "pywin32", 7, True),
        ("pip", "einops", 9, False),
    ]


def test_poetrys_tables(read, tmp_path):
    text = """
        [tool.poetry.dependencies]
        python = "~3.10"
        torch = { version = "^2.0.1", python = "<3.12" }
        timm = "^0.9.2"
        rich = { version = "*", optional = true }
        clip = { git = "https://example.org/clip.git", tag = "v1" }
        mine = { path = "lib", develop = true }
    """
    project = read(text, "pyproject.toml")
    assert said(project)[1:] == [
        ("pip", "torch<3,>=2.0.1"),
        ("pip", "timm<0.10,>=0.9.2"),
        ("source", "git+https://example.org/clip.git@v1"),
        ("source", str(tmp_path / "lib")),
    ]
    assert (project.entries[1].marker, project.entries[-1].editable) == ('python_version < "3.12"', True)
    assert "<3.11,>=3.10" in project.entries[0].text


def test_a_local_projects_framework_is_read_unless_the_file_names_it(read, tmp_path):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    assert said(read("-e .[dev]")) == [("source", str(tmp_path)), ("pip", "torch>=2")]
    assert said(read("-e .\ntorch==2.8.0"))[1:] == [("pip", "torch==2.8.0")]


def test_an_export_is_told_from_a_list_that_a_person_pinned(read):
    pinned = "".join(f"package{n}==1.0\n" for n in range(20))
    assert not read(pinned).entries[0].exported
    assert read(f"{pinned}six==1.16\nidna==3.4\ncertifi==2024.2\n").entries[0].exported


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    ("name", "text"), [("r.txt", REQUIREMENTS), ("e.yml", ENVIRONMENT), ("pyproject.toml", PYPROJECT)]
)
def test_a_file_reads_the_same_however_it_was_saved_or_named(read, name, text, encoding):
    assert read(text.replace("\n", "\r\n").encode(encoding), "SAVED.TXT").digest() == read(text, name).digest()


def test_the_digest_follows_what_a_file_says(read):
    digest = read("-i https://ann:one@example.org/s\nkeras\ntqdm==4").digest()
    assert read("TQDM == 4 # bars\n-i https://ann:two@example.org/s\nKeras").digest() == digest
    assert read("-i https://ann:one@example.org/s\nkeras\ntqdm==5").digest() != digest


BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("r.txt", "keras\n\nnumpy=>1.0", r"r\.txt, line 3: cannot read"),
        ("r.txt", "keras --frobnicate", r"line 1: --frobnicate is not an option"),
        ("r.txt", "keras ; python_version <", r"line 1: cannot read the marker"),
        ("r.txt", "keras --hash=md5:00", "needs sha256"),
        ("r.txt", "\n-r absent.txt", r"r\.txt, line 2: Cannot read absent\.txt"),
        ("r.txt", "-r r.txt", r"line 1: .*circle: r\.txt -> r\.txt"),
        ("r.txt", "-r https://ann:s3cret@example.org/r.txt", r"Download https://example\.org/r\.txt"),
        ("r.txt", "-i ftp://example.org", "needs a folder, or an address"),
        ("r.txt", "#" * SIZE_LIMIT + "\n", "limit of 1,048,576 bytes"),
        ("r.txt", "a\n" * 2001, "line 2001: the limit is 2,000 entries"),
        ("r.txt", "\n", "is empty"),
        ("r.txt", "@EXPLICIT\n", "is a lock"),
        ("train.py", "import torch", "is not read"),
        ("e.yml", "dependencies:\n  - a\n\t- b", r"e\.yml, line 3: .*not tabs"),
        ("e.yml", "dependencies:\n  - pip\n    - keras", "line 3: it is indented further"),
        ("e.yml", "dependencies:\n  - python: 3.9", "line 2: only 'pip:'"),
        ("e.yml", "dependencies: keras", "must be a list"),
        ("e.yml", "dependancies: [keras]", "needs a section 'dependencies'"),
        ("e.yml", "variables:\n  A;B: 1", "line 2: 'A;B' is not the name"),
        ("e.yml", BOMB, "limit is 10,000 values"),
        ("e.yml", "dependencies: " + "[" * 500, "nested 20 deep"),
        ("p.toml", "[project]\ndependencies = [keras]", r"p\.toml, line 2: this is not TOML"),
        ("p.toml", '[project]\ndependencies = [\n"a",\n"b=1"]', "line 4: cannot read"),
        ("p.toml", '[project]\ndynamic = ["dependencies"]', "lists no dependencies"),
        ("p.toml", "[tool.poetry.dependencies]\ntorch = 2", "line 2: a value here"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_file_and_the_line(read, name, text, words):
    with pytest.raises(Refusal, match=words) as caught:
        read(text, name)
    assert caught.value.cause is Cause.BAD_INPUT


PIECES = [
    *"\n\n -:;@[]{}=<>*&#'\"\\/.,!~|",
    "  - ",
    "pip",
    "torch",
    "1.0",
    "-e ",
    "-r ",
    "-i ",
    "https://",
    "file:",
    "::",
]
STARTS = ["", "dependencies:\n  - ", "dependencies:\n- pip:\n  - ", "[tool.poetry.dependencies]\na = '"]


@seeded
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=8))
def test_any_text_is_read_or_refused_by_the_files_name(tmp_path_factory, start, pieces):
    path = tmp_path_factory.getbasetemp() / "any-text"
    path.write_text(start + "".join(pieces) + "'" * start.endswith("'"))
    try:
        assert all(entry.text for entry in read_project([path]).entries)
    except Refusal as refusal:
        assert str(path) in refusal.message
