"""torchvision is matched to the build of PyTorch even where only another package asks for it."""

import pytest

from support.wheel_index import make_wheel, serve


@pytest.fixture
def models(tmp_path, monkeypatch):
    make_wheel(tmp_path, "models", "1.0", requires=["torch", "torchvision"])
    make_wheel(tmp_path, "torchvision", "0.25.0", requires=["torch==2.10.0"])
    with serve(tmp_path) as index:
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index.url)
        yield


def test_condas_pytorch_gets_condas_gpu_build_of_it(planner, models):
    plan = planner("pytorch=2.10", pip=["models"])
    (vision,) = [package for package in plan.lock.packages if package.name == "torchvision"]
    assert (vision.manager, vision.build) == ("conda", "cuda129_0")


def test_a_labelled_pytorch_gets_it_with_the_same_label(planner, models, tmp_path):
    vendor, tag = tmp_path / "vendor", "py3-none-win_amd64"
    make_wheel(vendor, "torch", "2.10.0+cu128", tag=tag)
    make_wheel(vendor, "torchvision", "0.25.0+cu128", requires=["torch==2.10.0+cu128"], tag=tag)
    make_wheel(tmp_path, "numpy", "2.2.6", tag=tag)
    with serve(vendor) as index:
        settings = {"project_indexes": dict.fromkeys(["torch", "torchvision"], index.url)}
        plan = planner("pytorch=2.10", pip=["models"], platform="win-64", settings=settings)
    assert [each.version for each in plan.lock.packages if each.name == "torchvision"] == ["0.25.0+cu128"]
