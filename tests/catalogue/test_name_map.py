"""The map between conda names and wheel names, and the command that generates most of it."""

import json
import runpy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.utils import canonicalize_name

from conda_gpu.catalogue import packages
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.catalogue.packages import conda_names, wheel_name
from conda_gpu.catalogue.tables import table, tomllib

GENERATED = table("wheel_names")["wheel_names"]
OURS = table("packages")["wheel_names"]
PAIRS = GENERATED | OURS
RENAMED = {name for name, wheel in PAIRS.items() if canonicalize_name(name) != wheel}
NAMES = st.sampled_from(sorted({*PAIRS, *PAIRS.values()})) | st.from_regex(r"[a-c]([-_]?[a-c]){0,4}", fullmatch=True)


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(str(Path(__file__).parents[2] / "tools" / "name_map.py"))


@pytest.mark.parametrize(
    ("wheel", "in_conda"),
    [
        ("keras", ["keras", "keras-base"]),
        ("matplotlib", ["matplotlib", "matplotlib-base"]),
        ("msgpack", ["msgpack", "msgpack-python"]),
        ("opencv-python", ["opencv-python", "opencv_python", "py-opencv"]),
        ("pyqt5", ["pyqt5", "pyqt"]),
        ("seaborn", ["seaborn", "seaborn-base"]),
        ("tables", ["tables", "pytables"]),
        ("torch", ["torch", "pytorch"]),
        ("xgboost", ["xgboost", "py-xgboost"]),
        ("dask", ["dask", "dask-core"]),
        ("torch-geometric", ["torch-geometric", "torch_geometric", "pytorch_geometric"]),
        ("torch-scatter", ["torch-scatter", "torch_scatter", "pytorch_scatter"]),
        ("torch-sparse", ["torch-sparse", "torch_sparse", "pytorch_sparse"]),
        # conda's package with the wheel's own name is a C library or a program.
        *[(name, [f"python-{name}"]) for name in ("blosc", "flatbuffers", "graphviz", "lmdb", "tzdata", "xxhash")],
        ("blis", ["cython-blis"]),
        ("krb5", ["pykrb5"]),
        ("clang", []),
        ("libclang", []),
        # conda-pypi's table is wrong about these.
        ("lit", ["lit"]),
        ("psycopg2", ["psycopg2"]),
        ("psycopg2-binary", ["psycopg2-binary", "psycopg2_binary"]),
    ],
)
def test_known_names(wheel, in_conda):
    assert conda_names(wheel) == in_conda
    assert all(wheel_name(name) == wheel for name in in_conda)


def test_no_framework_is_taken_for_another_package():
    names = {"tensorflow-base", "jaxlib", "cupy-core", "triton", *packages.SHARED}
    for framework in frameworks().values():
        names |= {*framework.all_names, *(companion.name for companion in framework.companions)}
    assert {name: wheel for name, wheel in PAIRS.items() if {name, wheel} & names} == {
        "pytorch": "torch",
        "keras-base": "keras",
    }


def test_the_packages_that_conda_may_supply_to_wheels_have_one_name():
    """The planner asks conda for these by their wheel names."""
    assert all(conda_names(name) in ([name], []) for name in (*packages.SHARED, *packages.SOURCE_ONLY))


@settings(derandomize=True, deadline=None, max_examples=500)
@given(NAMES)
def test_the_two_directions_agree(name):
    wheel = wheel_name(name)
    assert wheel == canonicalize_name(wheel) == wheel_name(wheel)
    assert conda_names(wheel.upper().replace("-", ".")) == conda_names(wheel)
    if name in RENAMED:
        assert name in conda_names(wheel)
    for found in conda_names(wheel):
        # A conda name that is given in place of a wheel's, as `conda env export` does, comes back as it is.
        respelt = found in RENAMED and canonicalize_name(found) == wheel
        assert wheel_name(found) == wheel or respelt


def test_each_of_our_rows_adds_to_the_generated_ones_or_corrects_one():
    assert [name for name, wheel in OURS.items() if GENERATED.get(name, canonicalize_name(name)) == wheel] == []


def test_the_generator_keeps_only_clear_differences(tool):
    rows = [
        ("torch", "pytorch"),
        ("Foo.Bar", "foo.py"),
        ("numpy", "numpy"),
        ("typing-extensions", "typing_extensions"),
        ("0164e082b29777fbc56c2373b68da93d23a29a04", "hashed"),
        ("pyqt4", "pyqt"),
        ("pyqt5", "pyqt"),
        ("ipopt", "cyipopt"),
        ("cyipopt", "cyipopt"),
    ]
    source = {wheel: {"pypi_name": wheel, "conda_name": name, "import_name": "x"} for wheel, name in rows}
    text = tool["render"](tool["differing_names"](json.dumps(source).encode()), "1.2.3")
    assert tomllib.loads(text) == {"wheel_names": {"foo.py": "foo-bar", "pytorch": "torch"}}
    assert "conda-pypi 1.2.3" in text.splitlines()[0]


def test_the_command_reads_the_installed_conda_pypi(tool, tmp_path):
    pytest.importorskip("conda_pypi")
    assert tool["main"](["--output", str(tmp_path / "names.toml")]) == 0
    assert tomllib.loads((tmp_path / "names.toml").read_text())["wheel_names"]["pytorch"] == "torch"
