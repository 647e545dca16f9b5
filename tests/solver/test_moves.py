"""Which packages move with the ones that are updated."""

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.environment.graph import Node
from conda_gpu.workflows.moves import Wheel, moved

NAMES = ["a", "b", "c", "d", "e"]


def record(name, version, depends=(), constrains=()):
    return PackageRecord(name=name, version=version, build="0", build_number=0, depends=depends, constrains=constrains)


@st.composite
def whole_sets(draw, version):
    """Draw packages of one version whose dependencies are all met."""
    names = ["a", *draw(st.lists(st.sampled_from(NAMES[1:]), unique=True))]
    limits = st.sampled_from(["", f" >={version}", f" <={version}", f" {version}.*"])
    needs = st.lists(st.tuples(st.sampled_from(names), limits).map("".join), max_size=3)
    return {Node("conda", name): record(name, version, draw(needs)) for name in names}


@settings(derandomize=True, deadline=None, database=None)
@given(whole_sets("1"), whole_sets("2"))
def test_the_result_has_the_named_package_and_meets_every_dependency(installed, newest):
    chosen = moved(installed, newest, [Node("conda", "a")])
    assert chosen[Node("conda", "a")].version == "2"
    for spec in (MatchSpec(text) for each in chosen.values() for text in each.depends):
        assert spec.match(chosen[Node("conda", spec.name)])
    assert moved(installed, newest, []) == installed


def test_a_wheel_moves_a_conda_package_and_that_moves_what_constrains_it():
    def state(version, limit):
        return {
            Node("pip", "timm"): Wheel(version, {"numpy": f">={version}"}),
            Node("conda", "numpy"): record("numpy", version),
            Node("conda", "numba"): record("numba", version, constrains=[f"numpy {limit}"]),
            Node("conda", "tqdm"): record("tqdm", version),
        }

    chosen = moved(state("1", "<2"), state("2", "<3"), [Node("pip", "timm")])
    assert {node.name: each.version for node, each in chosen.items()} == {
        "timm": "2",
        "numpy": "2",
        "numba": "2",
        "tqdm": "1",
    }
