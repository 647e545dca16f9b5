"""PyTorch's labelled wheels are taken from what its index lists."""

import pytest

from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.catalogue.variants import inferred_wheel
from conda_gpu.facts import locks
from conda_gpu.facts.builds import builds_in
from support.wheel_index import make_wheel, serve

LINUX, ARM, WINDOWS = (f"py3-none-{tag}" for tag in ("manylinux2014_x86_64", "manylinux2014_aarch64", "win_amd64"))
GH200 = {"gpu": "H100", "driver": "570.86.10", "platform": "linux-aarch64"}


def wheel(plan, name):
    return next(package for package in plan.lock.packages if package.name == name)


@pytest.fixture
def vendor(tmp_path):
    """The options that make `tmp_path` PyTorch's own index."""
    with serve(tmp_path) as index:
        yield {"settings": {"project_indexes": dict.fromkeys(["torch", "torchvision"], index.url)}}


@pytest.mark.parametrize(
    ("version", "tag", "options", "cuda", "verified"),
    [
        ("2.10.0+cu126", ARM, GH200, "12.6", True),
        ("2.10.0+cu128", ARM, GH200, "12.8", True),
        ("2.7.1+cu128", ARM, GH200, "12.8", False),
        ("2.9.1+cu129", LINUX, {}, "12.9", True),
        ("2.13.0+cu129", LINUX, {"gpu": "RTX 5090", "driver": "575.57.08"}, "12.9", False),
        ("2.15.0+cu131", WINDOWS, {"platform": "win-64"}, "13.1", False),
        ("1.11.0+cu115", LINUX, {}, "11.5", False),
    ],
)
def test_a_listed_wheel_is_planned(planner, vendor, tmp_path, version, tag, options, cuda, verified):
    make_wheel(tmp_path, "torch", version, tag=tag)
    plan = planner(f"pytorch={version.partition('+')[0]}", **options, **vendor)
    assert (wheel(plan, "torch").version, plan.lock.stacks[0].cuda) == (version, cuda)
    assert any("unverified" in warning for warning in plan.warnings) != verified
    # Its lock is not taken for a CPU build's.
    assert builds_in(plan.lock.packages, plan.lock.platform)[0].code
    assert locks.conflict([plan.lock], plan.lock.machines[0]) is None


def test_a_wheel_without_a_row_is_still_judged(planner, vendor, tmp_path):
    make_wheel(tmp_path, "torch", "2.13.0+cu129", tag=LINUX)
    refusal = planner.refusal(pip=["torch==2.13.0+cu129"], gpu="GTX 1080", driver="580.95.05", **vendor)
    assert (refusal.cause.value, "2.13.0+cu129" in refusal.message) == ("card-too-old", True)


def test_a_label_without_a_row_points_to_the_vendors_index(planner):
    refusal = planner.refusal(pip=["torch==2.13.0+cu129"])
    assert "2.13+cu129" in refusal.message
    assert "--vendor-index" in str(refusal)


def test_other_platforms_and_other_labels_are_not_offered(planner, vendor, tmp_path):
    make_wheel(tmp_path, "torch", "2.13.0+cu129", tag=ARM)
    make_wheel(tmp_path, "torch", "2.13.0+rocm7.2", tag=WINDOWS)
    refusal = planner.refusal("pytorch=2.13", platform="win-64", **vendor)
    assert refusal.cause.value == "not-in-channels"
    assert "cu129" not in refusal.message


def test_a_wheel_for_an_unknown_cuda_is_refused_by_name(planner, vendor, tmp_path):
    make_wheel(tmp_path, "torch", "2.30.0+cu190", tag=LINUX)
    assert "CUDA 19.0" in planner.refusal(pip=["torch==2.30.0+cu190"], **vendor).message
    assert wheel(planner("pytorch", **vendor), "torch").version == "2.14.0"


def test_only_pytorch_has_labelled_wheels():
    for framework in frameworks().values():
        release = framework.releases[0]
        build = inferred_wheel(framework, release, release.series, "linux-64", "cu129")
        assert (build is not None) == (framework.name == "pytorch")


def test_arm_torchvision_without_a_label_is_found_by_its_folder(planner, tmp_path):
    """As on PyTorch's index, one page lists the same file name in several folders. The main index has it too."""
    links = {"torch": [], "torchvision": []}
    for label in ("cpu", "cu130", "cu126"):
        links["torch"].append(make_wheel(tmp_path / label, "torch", f"2.14.0+{label}", tag=ARM))
        twin = make_wheel(tmp_path / label, "torchvision", "0.29.0", tag=ARM, requires=["torch==2.14.0"])
        links["torchvision"].append(twin)
    for name, files in links.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "index.html").write_text("".join(f'<a href="{file.as_uri()}">a</a>' for file in files))
    settings = {"project_indexes": dict.fromkeys(links, tmp_path.as_uri())}
    plan = planner("pytorch torchvision", **GH200, settings=settings)
    assert wheel(plan, "torch").version == "2.14.0+cu126"
    assert wheel(plan, "torchvision").url == links["torchvision"][2].as_uri()


def test_the_main_indexs_torchvision_is_no_twin_of_a_labelled_wheel(planner, vendor, tmp_path):
    make_wheel(tmp_path, "torch", "2.14.0+cu126", tag=ARM)
    assert "torchvision" in planner.refusal("pytorch=2.14 torchvision", **GH200, **vendor).message


def test_arm_torchvision_without_a_label_is_found_beside_the_framework(planner, vendor, tmp_path):
    make_wheel(tmp_path, "torch", "2.14.0+cu126", tag=ARM)
    make_wheel(tmp_path, "torchvision", "0.29.0", tag=ARM, requires=["torch==2.14.0"])
    plan = planner("pytorch=2.14 torchvision", **GH200, **vendor)
    assert wheel(plan, "torchvision").url.startswith(wheel(plan, "torch").url.rpartition("/")[0])


def test_maxwell_on_windows_skips_the_wheels_that_start_at_pascal(planner, vendor, tmp_path):
    for version in ("2.7.1+cu126", "2.8.0+cu126", "2.9.1+cu126"):
        make_wheel(tmp_path, "torch", version, tag=WINDOWS)
    options = {"driver": "581.15", "platform": "win-64", **vendor}
    assert wheel(planner("pytorch", "GTX 960M", **options), "torch").version == "2.7.1+cu126"
    assert wheel(planner("pytorch", "GTX 1080", **options), "torch").version == "2.9.1+cu126"
