from itertools import pairwise

import pytest
from packaging.markers import default_environment
from packaging.requirements import Requirement

from conda_gpu.errors import Refusal
from conda_gpu.wheels import Target


def test_no_marker_is_left_to_the_host():
    markers = Target("win-64", "3.6.8", None).markers
    assert markers.keys() == default_environment().keys()
    assert (markers["sys_platform"], markers["python_version"]) == ("win32", "3.6")


def test_marker_that_cannot_be_compared_is_false(target):
    assert not target.needs(Requirement("a; platform_release >= '20.0'"))


def test_ranking():
    target = Target("linux-64", "3.6.8", "2.17")
    tags = [
        "cp36-cp36m-manylinux_2_17_x86_64.manylinux2014_x86_64",
        "cp36-cp36m-manylinux2010_x86_64",
        "cp36-cp36m-manylinux1_x86_64",
        "cp35-abi3-manylinux1_x86_64",
        "py3-none-manylinux1_x86_64",
        "py2.py3-none-any",
    ]
    assert all(target.rank(better) < target.rank(worse) for better, worse in pairwise(tags))


@pytest.mark.parametrize(
    ("target", "tag", "fits"),
    [
        (Target("linux-64", "3.8.0", "2.17"), "cp38-cp38-manylinux1_x86_64", True),
        (Target("linux-64", "3.8.0", "2.17"), "cp38-cp38-manylinux_2_28_x86_64", False),
        (Target("linux-64", "3.8.0", None), "cp38-cp38-manylinux_2_28_x86_64", True),
        (Target("linux-64", "3.8.0", "2.39"), "cp38-cp38-musllinux_1_1_x86_64", False),
        (Target("linux-64", "3.13.1", "2.39"), "cp313-cp313t-manylinux2014_x86_64", False),
        (Target("linux-64", "3.6.8", "2.17"), "cp37-abi3-manylinux1_x86_64", False),
        (Target("linux-aarch64", "3.10.1", "2.31"), "cp310-cp310-manylinux2014_aarch64", True),
        (Target("linux-aarch64", "3.10.1", "2.31"), "cp310-cp310-manylinux2014_x86_64", False),
        (Target("win-64", "3.5.6", None), "cp35-cp35m-win_amd64", True),
        (Target("win-64", "3.5.6", None), "cp35-none-win_amd64", True),
        (Target("win-64", "3.5.6", None), "cp35-cp35m-win32", False),
        (Target("win-64", "3.5.6", None), "py2-none-any", False),
    ],
)
def test_fit(target, tag, fits):
    assert (target.rank(tag) is not None) is fits


@pytest.mark.parametrize(
    "values", [("osx-64", "3.9.1"), ("win-64", "2.7.18"), ("win-64", "3"), ("linux-64", "3.9", "x")]
)
def test_bad_target(values):
    with pytest.raises(Refusal):
        Target(*values)
