"""The tables of uv, Poetry, PDM, Hatch and pixi, and the selectors of an environment file."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.markers import Marker

from conda_gpu.errors import Cause, Refusal
from conda_gpu.model import PLATFORMS
from conda_gpu.projects.files import read_project
from conda_gpu.projects.files.markers import negated
from conda_gpu.projects.files.project import Place
from conda_gpu.wheels import Target

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
LINUX, ARM, WINDOWS = PLATFORMS
PROJECT = '[project]\nname = "paper"\ndependencies = ["clip[fast]>=1"]\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, name="pyproject.toml"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        return read_project([name])

    return read


def holds(marker, platform, python="3.12"):
    return not marker or Marker(marker).evaluate({**Target(platform, python).markers, "extra": ""})


def on(project, platform=LINUX, python="3.12"):
    entries = [each for each in project.entries if each.kind != "constraint" and holds(each.marker, platform, python)]
    return [entry.text + entry.extras for entry in entries]


@pytest.mark.parametrize(
    ("selector", "platforms"),
    [
        ("[win or osx]", [WINDOWS]),
        ("[aarch64]", [ARM]),
        ("[not win]", [LINUX, ARM]),
        ("[linux and x86_64]", [LINUX]),
        ("[linux64]", [LINUX]),
        ("[win64] for COM", [WINDOWS]),
        ("for COM [win]", [WINDOWS]),
        ("[not (osx and arm64)]", [LINUX, ARM, WINDOWS]),
        ("[unix and not (aarch64 or ppc64le)]", [LINUX]),
        ("[osx]", []),
        ("[py<310]", []),
        ("[py312 and win]", [WINDOWS]),
        ('[target_platform in ("linux-64", "win-64")]', [LINUX, WINDOWS]),
        ("needed by ray[tune], see [1] and [the notes]", [LINUX, ARM, WINDOWS]),
        ("[notes](https://example.org)", [LINUX, ARM, WINDOWS]),
    ],
)
@pytest.mark.parametrize("form", ["- a  # {}", "- pip:\n  - 'a'  # {}", "- pip:  # {}\n  - a"])
def test_a_selector_chooses_the_platforms(read, form, selector, platforms):
    project = read(f"dependencies:\n{form.format(selector)}\n", "environment.yml")
    assert [platform for platform in PLATFORMS if on(project, platform)] == platforms


def test_selectors_on_python_on_includes_and_on_what_no_platform_of_ours_has(read):
    Path("more.txt").write_text("b")
    text = """
        channels:
        - apple  # [osx]
        - lab  # [linux or win]
        dependencies:
        - a  # [38 < py <= 310]
        - sel(not unix): c
        - pip:
          - -r more.txt  # [aarch64]
          - -r more.txt  # [win]
    """
    project = read(text, "environment.yml")
    assert project.channels == ["lab"]
    assert [on(project, platform) for platform in PLATFORMS] == [[], ["b"], ["c", "b"]]
    assert [minor for minor in range(5, 16) if on(project, LINUX, f"3.{minor}")] == [9, 10]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- a  # [cuda]", r"line 2: cannot evaluate the selector \[cuda\]"),
        ("- a  # [win or cuda_compiler_version != 'None']", "cannot evaluate"),
        ("- a  # [print('x')]", "cannot evaluate"),
        ("- a  # [py]", "cannot evaluate"),
        ("- sel(mac): a", "cannot evaluate"),
        ("- pip:\n  - -i https://example.org/s  # [win]", "line 3: a selector can choose packages"),
        ("- a\nchannels:\n- lab  # [win]", "line 4: a selector can choose packages"),
        ("- a\nchannel: [lab]", "'channel' is misspelt"),
        ("- https://example.org/c/linux-64/a.conda", "not the name of a conda package"),
    ],
)
def test_what_an_environment_file_says_and_cannot_be_followed_is_refused(read, text, words):
    with pytest.raises(Refusal, match=words):
        read(f"dependencies:\n{text}\n", "environment.yml")


def test_a_wheel_or_a_repository_may_stand_among_condas_packages(read):
    lines = ["https://example.org/a-1.0-py3-none-any.whl", "git+https://example.org/b.git", "https://example.org/c::c"]
    project = read("dependencies:\n" + "".join(f"- {line}\n" for line in lines), "environment.yml")
    assert [entry.kind for entry in project.entries] == ["pip", "source", "conda"]


COMPARISONS = st.sampled_from(
    ["sys_platform == 'linux'", "python_version < '3.11'", "'arch' in platform_machine", "os_name != 'nt'"]
)
MARKERS = st.recursive(
    COMPARISONS,
    lambda inner: st.builds(
        str.format, st.sampled_from(["{} and {}", "{} or {}", "({}) and {}", "{} and ({})"]), inner, inner
    ),
    max_leaves=6,
)


@seeded
@given(MARKERS, st.sampled_from(PLATFORMS), st.sampled_from(["3.10", "3.11"]))
def test_a_negated_marker_holds_exactly_where_the_marker_does_not(marker, platform, python):
    assert holds(negated(marker, Place(Path(), 1)), platform, python) != holds(marker, platform, python)


def test_each_of_uvs_sources_holds_under_its_marker_and_the_index_elsewhere(read):
    text = """[tool.uv.sources]
        Clip = [
          { git = "https://example.org/c", tag = "v1", subdirectory = "py", marker = "platform_machine == 'x86_64'" },
          { url = "https://example.org/c.zip", subdirectory = "py", marker = "sys_platform == 'win32'" },
          { path = "elsewhere", extra = "dev" },
        ]
    """
    assert [on(read(PROJECT + text), platform) for platform in PLATFORMS] == [
        ["git+https://example.org/c@v1#subdirectory=py[fast]"],
        ["clip[fast]>=1"],
        ["https://example.org/c.zip#subdirectory=py[fast]"],
    ]


def test_a_member_of_a_workspace_has_its_roots_sources_and_a_uv_toml_counts(read, tmp_path):
    read('[project]\nname = "Clip"', "packages/model/pyproject.toml")
    Path("uv.toml").write_text('index-url = "https://example.org/lab"')
    root = '[tool.uv.workspace]\nmembers = ["packages/*"]\n[tool.uv.sources]\nclip = {workspace = true}'
    for project in (read(PROJECT + root), read(PROJECT, "packages/app/pyproject.toml")):
        assert on(project) == [f"{tmp_path / 'packages' / 'model'}[fast]"]
        assert project.entries[0].editable
        assert list(map(str, project.indexes)) == ["--index-url https://example.org/lab"]


GROUPS = """
[project.optional-dependencies]
train = ["timm"]
[dependency-groups]
dev = ["pytest"]
gpu = ["torch", {include-group = "Base"}]
base = ["tqdm", {include-group = "gpu"}]
"""


@pytest.mark.parametrize(
    ("text", "added"),
    [
        ("", []),
        ('[tool.uv]\ndefault-groups = ["gpu"]', ["torch", "tqdm"]),
        ('[tool.hatch.envs.default]\nfeatures = ["train"]\nextra-dependencies = ["rich"]', ["rich", "timm"]),
        (
            '[tool.pixi.environments]\ndefault = ["train", "f"]\n[tool.pixi.feature.f.dependencies]\nr = "*"',
            ["timm", "r"],
        ),
        ('[tool.conda-lock.dependencies]\nsqlite = "<3.34"', ["sqlite[version='<3.34']"]),
    ],
)
def test_a_tools_default_environment_is_installed_and_other_groups_are_named(read, text, added):
    project = read(PROJECT + GROUPS + text)
    assert on(project)[1:] == added
    assert any("groups of pyproject.toml are not installed: dev" in note for note in project.notes)


def test_poetrys_table_adds_detail_to_the_standard_one(read):
    text = '[tool.poetry.dependencies]\nclip = {git = "https://example.org/c", platform = "linux"}\nunused = "*"'
    project = read(PROJECT + text)
    assert (on(project), on(project, WINDOWS)) == (["git+https://example.org/c[fast]"], ["clip[fast]>=1"])


PIXI = """
[workspace]
channels = ["conda-forge", {channel = "lab", priority = 1}]
[dependencies]
python = "3.11.*"
ffmpeg = {version = ">=6", build = "gpl*", channel = "lab"}
[target.win-64.dependencies]
python = "3.10.*"
[target.osx-arm64.dependencies]
mlx = "*"
[pypi-dependencies]
rich = {version = ">=13", extras = ["jupyter"]}
[activation.env]
SEED = "1"
"""


@pytest.mark.parametrize(
    ("name", "text"), [("pixi.toml", PIXI), ("pyproject.toml", PIXI.replace("\n[", "\n[tool.pixi."))]
)
def test_pixis_tables(read, name, text):
    project = read(text, name)
    others = ["lab::ffmpeg[version='>=6',build=gpl*]", "rich[jupyter]>=13"]
    assert (on(project), on(project, WINDOWS)) == (["python=3.11", *others], ["python=3.10", *others])
    assert (project.channels, project.variables) == (["lab", "conda-forge", "nodefaults"], {"SEED": "1"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[tool.uv]\nresolution = "lowest"', r"line 5: tool\.uv\.resolution changes what is installed"),
        ('[tool.uv]\nprerelease = "allow"', "prerelease changes"),
        ('[tool.uv]\nno-binary-package = ["clip"]', "no-binary-package changes"),
        ("[tool.uv.pip]\nno-deps = true", r"pip\.no-deps changes"),
        ('[tool.uv]\nof-a-later-release = "x"', "of-a-later-release changes"),
        ('[tool.uv]\noverride-dependencies = [{package = {name = "a"}}]', "override-dependencies changes"),
        ('[tool.uv]\nexclude-dependencies = ["nvidia-cublas-cu12"]', "part of the CUDA"),
        ('[tool.uv]\nconstraint-dependencies = ["a @ git+https://example.org/a"]', "a name and a range"),
        ('[tool.uv.sources]\nclip = {index = "lab"}', "line 5: clip comes from the index 'lab', which no"),
        ("[tool.uv.sources]\nclip = {workspace = true}", "not a member of the workspace"),
        ('[tool.uv.sources]\nclip = {hg = "x"}', "names no index"),
        ('[tool.poetry.dependencies]\nclip = {source = "lab"}', "gives the address of 'lab'"),
        ("[tool.pdm.resolution]\nallow-prereleases = true", "allow-prereleases changes"),
        ('[[tool.pdm.source]]\nurl = "https://example.org"\nexclude_packages = ["a"]', "exclude_packages changes"),
        ('[tool.hatch.envs.default]\npost-install-commands = ["pip install a"]', "post-install-commands changes"),
        ('[tool.hatch.envs.default.env-vars]\nPIP_CONSTRAINT = "c.txt"', "PIP_CONSTRAINT changes"),
        ('[tool.pixi.workspace]\nexclude-newer = "2025-01-01"', "exclude-newer changes"),
        ('[tool.pixi.constraints]\nnumpy = "<2"', "constraints changes"),
        ('[tool.pixi.dependencies]\na = {git = "https://example.org/a"}', r"a\.git changes"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused(read, text, words):
    with pytest.raises(Refusal, match=words) as caught:
        read(PROJECT + text)
    assert caught.value.cause is Cause.BAD_INPUT


def test_settings_that_change_nothing_are_passed_over(read):
    text = '[tool.uv]\npackage = false\nresolution = "highest"\nno-binary = false\n[tool.pdm]\ndistribution = true'
    assert read(PROJECT + text).digest() == read(PROJECT).digest()


def test_the_digest_follows_a_tie(read):
    text = f'{PROJECT}[tool.pixi.pypi-dependencies]\nclip = {{index = "https://example.org/a"}}'
    assert read(text).digest() != read(text.replace("/a", "/b")).digest()


TABLES = """
    tool.uv tool.uv.sources tool.uv.workspace tool.poetry tool.poetry.dependencies tool.pdm tool.pdm.resolution
    tool.hatch.envs.default tool.pixi tool.pixi.workspace tool.pixi.dependencies tool.pixi.pypi-dependencies
    tool.pixi.environments tool.conda-lock
"""
KEYS = st.sampled_from(
    [*("clip", "index", "source", "url", "name", "path", "git", "marker", "version", "channels", "default"), "members"]
)
VALUES = st.recursive(
    st.sampled_from(["1", "true", '""', '"*"', '"**a"', '"a b"', '"https://[x"', '"https://example.org"', '"\\u0000"']),
    lambda inner: st.builds("[{}]".format, inner) | st.builds("{{{} = {}}}".format, KEYS, inner),
    max_leaves=3,
)


@settings(seeded, max_examples=400)
@given(st.sampled_from(TABLES.split()), KEYS, VALUES)
def test_any_value_in_a_tools_table_is_read_or_refused_by_the_files_name(tmp_path_factory, table, key, value):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text(f"{PROJECT}[{table}]\n{key} = {value}")
    try:
        assert read_project([path]).digest()
    except Refusal as refusal:
        assert str(path) in refusal.message
