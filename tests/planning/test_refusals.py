import pytest

from conda_gpu.errors import Refusal
from conda_gpu.solver.request import MAX_SPECS, entries_of
from conda_gpu.wheels import WheelIndex
from conda_gpu.workflows import planning

WINDOWS = {"platform": "win-64"}


@pytest.mark.parametrize(
    ("specs", "options", "cause", "words", "nearest"),
    [
        ("tensorflow=1.15", {"gpu": "RTX 3090"}, "card-too-new", "CUDA 10.0", "tensorflow=2.4"),
        ("tensorflow=1.15 python=3.6 tqdm", {}, "card-too-new", "RTX 3060", "tensorflow=2.4 python=3.6 tqdm"),
        ("tensorflow=1.12", {"gpu": "RTX 2080"}, "card-too-new", "known to fail", "tensorflow=1.15"),
        ("tensorflow=2.20", {"gpu": "RTX 5090"}, "card-too-new", "known to fail", "tensorflow=2.22"),
        ("tensorflow=2.3", {"gpu": "GTX 750 Ti"}, "card-too-old", "compute 5.0", "tensorflow=2.4"),
        ("tensorflow cudnn=9.12", {"gpu": "GTX 1080"}, "card-too-old", "cuDNN 9.12", "tensorflow"),
        ("", {"gpu": "2.1"}, "card-too-old", "--cpu", None),
        ("tensorflow=2.20", {"driver": "470.256.02"}, "driver-too-old", "525.60.13", "tensorflow=2.14"),
        ("tensorflow=2.22", {"gpu": "H100", "driver": "535.104.05"}, "driver-too-old", "555.42.02", "tensorflow=2.16"),
        ("", {"driver": "440.33.01"}, "driver-too-old", "450.51.05", None),
        ("tensorflow=2.22", {"glibc": "2.17"}, "system-too-old", "glibc 2.27", "tensorflow=2.20"),
        ("tensorflow=1.15 python=3.10", {"gpu": "GTX 1080"}, "conflict", "3.5 to 3.7", "tensorflow=1.15 python=3.7"),
        ("tensorflow=1.15 python=3.10", {}, "conflict", "3.5 to 3.7", "tensorflow=2.8 python=3.10"),
        ("tensorflow=2.10 keras=3", {}, "conflict", "keras 2.10", "tensorflow=2.10 keras"),
        ("tensorflow=2.10 cudatoolkit=10.1", {}, "conflict", "CUDA >=11.2", "tensorflow=2.10"),
        ("tensorflow=2.10 numpy=2", {}, "conflict", "needs numpy <2", "tensorflow=2.20 numpy=2"),
        ("tensorflow pandas=3", {}, "conflict", "numpy", "tensorflow pandas"),
        ("tensorflow=2.10 tensorflow-hub", {}, "conflict", "--pip tensorflow-hub", "tensorflow=2.14 tensorflow-hub"),
        ("impossible", {}, "conflict", "old-core", None),
        ("tensorflow-cpu", {}, "conflict", "--cpu", "tensorflow=2.22"),
        ("tensorflow=2.15", WINDOWS, "no-gpu-build", "WSL2", "tensorflow=2.10"),
        ("", {"gpu": "RTX 5070", **WINDOWS}, "card-too-new", "PyTorch", None),
        ("tensorflow=1.12", {"gpu": "GTX 1080"}, "not-in-channels", "-c defaults", "tensorflow=1.15"),
        ("tensorflow=2.9", {}, "not-in-channels", "2.9", "tensorflow=2.10"),
        ("tensorflow=9", {}, "not-in-channels", "tensorflow=9", "tensorflow=2.22"),
        ("no-such-thing", {}, "not-in-channels", "no-such-thing", None),
        ("", {"pip": ["no-such-thing"]}, "not-in-channels", "no-such-thing", None),
        ("tensorflow=1.2", {"gpu": "GTX 1080"}, "unsupported-framework", "from 1.4", "tensorflow=1.15"),
    ],
)
def test_a_refusal_names_the_cause_and_the_nearest_request(planner, specs, options, cause, words, nearest):
    refusal = planner.refusal(specs, **options)
    assert refusal.cause.value == cause, refusal
    assert words in str(refusal)
    offered = [alternative.specs for alternative in refusal.alternatives if alternative.specs]
    assert [" ".join(each) for each in offered] == ([nearest] if nearest else [])
    for each in offered:
        assert planner(each, **options).lock.stacks[0].kernels != "none"


@pytest.mark.parametrize(
    ("specs", "pip", "options", "nearest"),
    [
        ("tqdm", ["tensorflow==2.20.0", "einops"], {"gpu": "RTX 5090"}, ("tensorflow==2.22.*", "einops")),
        ("", ["tensorflow==2.20.0"], {"driver": "470.256.02"}, ("tensorflow==2.10.*",)),
        ("tensorflow=2.10", ["keras>=3"], {}, ("keras",)),
    ],
)
def test_a_refusal_names_the_nearest_pip_requirements(planner, specs, pip, options, nearest):
    first = planner.refusal(specs, pip=pip, **options).dump_map()["alternatives"][0]
    assert (first["specs"], tuple(first["pip"])) == (None, nearest)
    assert "--pip" in first["note"]
    assert planner(specs, pip=nearest, **options).lock.stacks[0].kernels != "none"


def test_no_wheel_is_read_for_a_request_that_the_channels_alone_rule_out(planner, monkeypatch):
    read = []
    monkeypatch.setattr(WheelIndex, "requirements", lambda _, file: read.append(file.filename) or ())
    monkeypatch.setattr(planning, "nearest_request", lambda *_: [])
    for specs in "tensorflow no-such-thing", "tensorflow=2.22 old-core":
        assert specs.split()[1] in str(planner.refusal(specs))
    assert read == []


def test_what_a_conda_build_depends_on_rules_it_out_without_a_solve(planner):
    refusal = planner.refusal(["tensorflow=2.14=cuda*", "numpy<1.23"])
    assert "conda's build of TensorFlow 2.14.0 needs numpy >=1.23.5,<2" in str(refusal)
    assert planner.solves, "the alternative is solved"
    assert not any("2.14" in specs for specs in planner.solves)


def test_a_newer_driver_is_advised_where_the_card_has_one(planner):
    assert "Update the NVIDIA driver to 525.60.13" in str(planner.refusal("tensorflow=2.20", driver="470.256.02"))


@pytest.mark.parametrize("spec", ["", "=2.0", "numpy>>1", "numpy[", "*", "https://example.org/a-1-0.conda"])
def test_a_bad_spec_is_bad_input(spec):
    with pytest.raises(Refusal) as caught:
        entries_of([spec])
    assert caught.value.cause.value == "bad-input"


@pytest.mark.parametrize("requirement", ["numpy=1", "--pre", "a @ https://ann:secret@example.org/a.whl"])
def test_a_bad_requirement_is_bad_input_and_keeps_its_secret(requirement):
    with pytest.raises(Refusal) as caught:
        entries_of([], [requirement])
    assert caught.value.cause.value == "bad-input"
    assert "secret" not in str(caught.value)


def test_an_oversized_request_is_refused_at_the_limit():
    with pytest.raises(Refusal, match=str(MAX_SPECS)):
        entries_of(["numpy"] * (MAX_SPECS + 1))
