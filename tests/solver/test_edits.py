"""Commands as edits of a request."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.model import RequestEntry
from conda_gpu.workflows import edits
from support.workflows import inputs


def request(text, **options):
    specs, _, pip = text.partition("--pip")
    return inputs(specs.split(), pip.split(), **options).request


@pytest.mark.parametrize(
    ("earlier", "new", "expected"),
    [
        ("tensorflow=2.10 pandas=1", "pandas=2", "tensorflow=2.10 pandas=2"),
        ("tensorflow=2.10 python=3.9 keras=2.10 cudnn=8 tqdm", "tensorflow-gpu=2.20", "tqdm tensorflow-gpu=2.20"),
        ("tensorflow=2.10 pytorch=2.1", "--pip torch==2.5", "tensorflow=2.10 --pip torch==2.5"),
        ("pytables=3.8", "--pip tables", "--pip tables"),
        ("graphviz python-graphviz=0.20", "--pip graphviz", "graphviz --pip graphviz"),
        ("--pip docker-py", "--pip docker", "--pip docker-py docker"),
    ],
)
def test_an_install_replaces_only_what_it_names_and_what_follows_that(earlier, new, expected):
    assert edits.for_install(request(earlier), request(new)) == request(expected)


def test_an_install_keeps_the_options_and_preferences_of_the_stored_request():
    entries = (RequestEntry("xgboost", "conda", gpu="any"), RequestEntry("absl-py", "pip", dated=True))
    earlier = replace(request("", nvcc=True, default_framework=False, from_source=("apex", "clip")), entries=entries)
    merged = edits.for_install(earlier, request("--pip clip"))
    assert (merged.entries[:2], merged.nvcc, merged.default_framework) == (entries, True, False)
    assert merged.from_source == ("apex",)
    assert edits.for_install(earlier, request("xgboost")).entries[0].gpu == "required"


def test_cpu_drops_the_runtime_and_the_compiler():
    merged = edits.for_install(request("cuda-version=12 cudnn tqdm", nvcc=True), request("", cpu=True))
    assert merged == request("tqdm", cpu=True)


words = st.sampled_from(["pytorch=2.5", "tensorflow", "python=3.11", "torchvision", "cudnn=9", "tqdm", "pandas=2"])
requests = st.lists(words, unique=True).map(" ".join).map(request)


@settings(derandomize=True, deadline=None, database=None)
@given(requests, requests)
def test_an_install_holds_all_that_it_names_and_a_second_changes_nothing(earlier, new):
    merged = edits.for_install(earlier, new)
    assert set(new.entries) <= set(merged.entries) <= {*earlier.entries, *new.entries}
    assert edits.for_install(merged, new) == merged


def test_an_install_keeps_the_constraints_on_what_it_does_not_name():
    earlier = replace(request("tqdm"), constraints=("numpy<2", "einops<1"))
    assert edits.for_install(earlier, request("numpy")).constraints == ("einops<1",)


@pytest.mark.parametrize(
    ("earlier", "packages", "frameworks", "expected"),
    [
        ("pytorch=2.5 cudnn=9 python=3.11 tqdm", [], ["pytorch"], "python=3.11 tqdm"),
        ("pytorch jax cudnn=9", [], ["jax"], "pytorch cudnn=9"),
        ("graphviz --pip graphviz", [("conda", "graphviz")], [], "--pip graphviz"),
        ("graphviz --pip graphviz", [("pip", "graphviz")], [], "graphviz"),
        ("tqdm --pip tables", [("conda", "pytables")], [], "tqdm"),
    ],
)
def test_a_removal_takes_out_only_what_it_names(earlier, packages, frameworks, expected):
    assert edits.for_removal(request(earlier), packages, frameworks) == request(expected, default_framework=False)
