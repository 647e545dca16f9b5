import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from conda_gpu.catalogue import cuda, ranges
from conda_gpu.catalogue.code import Code
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.model import Capability

seeded = settings(derandomize=True, deadline=None, database=None)
GRID = [".".join(map(str, parts)) for parts in itertools.product(range(5), range(5), range(5))]
versions = st.lists(st.integers(0, 3), min_size=2, max_size=3).map(lambda parts: ".".join(map(str, parts)))
clauses = st.builds("{}{}".format, st.sampled_from(["<", "<=", ">", ">=", "==", "!=", "~="]), versions) | st.builds(
    "{}{}.*".format, st.sampled_from(["==", "!="]), versions
)
specifiers = st.lists(clauses, max_size=3).map(lambda parts: SpecifierSet(",".join(parts)))


@seeded
@given(specifiers)
def test_a_wheels_range_means_the_same_to_conda(specifier):
    translated = ranges.from_pep440(specifier)
    assert [v for v in GRID if ranges.contains(translated, v)] == [v for v in GRID if v in specifier]


@seeded
@given(specifiers, specifiers)
def test_overlap_misses_no_common_version(first, second):
    found = ranges.lowest_version(ranges.from_pep440(first), ranges.from_pep440(second))
    assert found in first & second if found else not list((first & second).filter(GRID))


@pytest.mark.parametrize(
    ("card", "support"),
    [("3.0", "none"), ("3.7", "native"), ("5.0", "none"), ("7.5", "native"), ("8.9", "partial"), ("12.0", "jit")],
)
def test_machine_code_serves_its_own_major_and_ptx_whatever_is_newer(card, support):
    code = Code.parse("35 52 70", partial="80", ptx="80")
    assert code.support(Capability.parse(card)) == support


def test_every_tensorflow_release_has_a_wheel_and_a_runtime():
    framework = frameworks()["tensorflow"]
    for release in framework.releases:
        assert framework.release_wheels(release, "linux-64")[0].code
        assert bool(framework.release_wheels(release, "win-64")[0].code) == ranges.contains("<2.11", release.series)
        assert cuda.toolkits(release.cuda)
        assert all(list(cuda.cudnn_samples(release.cudnn, toolkit)) for toolkit in cuda.toolkits(release.cuda))
