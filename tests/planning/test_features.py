"""Plans on which everything works: torch.compile, torch.fft on Ada, and Python inside R."""

import pytest
from conda.base.context import context, reset_context

from conda_gpu.catalogue.frameworks import frameworks, rows_for
from conda_gpu.explain.conflicts import clause
from conda_gpu.facts import locks
from support.channel import Channel
from support.wheel_index import make_wheel, serve

LINUX = "py3-none-manylinux2014_x86_64"
CUDA_11_7 = ["nvidia-cuda-runtime-cu11==11.7.99", "nvidia-cudnn-cu11==8.5.0.96"]
CUDA_12_8 = ["nvidia-cuda-runtime-cu12==12.8.90", "nvidia-cudnn-cu12==9.10.2.21"]
ADA = {"gpu": "RTX 4090", "driver": "550.54.15"}


def versions(plan):
    return {package.name: package.version for package in plan.lock.packages}


def add_pytorch(channel, version, python, cuda, cudnn):
    build = f"cuda{cuda[2:6].replace('.', '')}_py{python.replace('.', '')}_0"
    runtime = f"cudatoolkit {cuda}" if cuda.startswith(">=11") else f"cuda-version {cuda}"
    channel.add("pytorch", version, build, depends=[f"python {python}.*", "__cuda", runtime, f"cudnn {cudnn}"])


@pytest.fixture(scope="module")
def more(planner, tmp_path_factory):
    """The planner, with a second channel and an extra index beside the miniature world's."""
    folder = tmp_path_factory.mktemp("more")
    channel = Channel(folder / "channel")
    for version in ("3.13.9", "3.14.8", "3.15.0", "3.15.1", "3.16.0"):
        channel.add("python", version, f"h0_100_cp{version[:4].replace('.', '')}")
    channel.add("libpython", "3.15.0", "h1_100_cp315")
    channel.add("libpython", "3.15.1", "h1_100_cp315t")
    channel.add("triton", "3.5.1", depends=["python"])
    channel.add("r-base", "4.5.1")
    channel.add("r-reticulate", "1.46.0", depends=["r-base"])
    channel.add("newest-only", "1.0", depends=["python >=3.14"])
    for version, python in (("2.9.1", "3.14"), ("2.9.1", "3.13"), ("2.9.0", "3.14")):
        add_pytorch(channel, version, python, ">=12.9,<13", ">=9.10,<10")
    add_pytorch(channel, "1.11.0", "3.10", ">=11.2,<12", ">=8.1,<9")
    channel.index()
    for version, requires in (("1.13.1", CUDA_11_7), ("2.0.1", CUDA_11_7), ("2.9.0", CUDA_12_8)):
        make_wheel(folder / "wheels", "torch", version, requires=requires, tag=LINUX)
    make_wheel(folder / "wheels", "numpy", "2.2.6", tag="cp313-cp313-manylinux2014_x86_64")
    for requirement in CUDA_11_7:
        make_wheel(folder / "wheels", *requirement.split("=="))
    with pytest.MonkeyPatch.context() as patch, serve(folder / "wheels") as index:
        patch.setenv("CONDA_CHANNELS", ",".join([(folder / "channel").as_uri(), *context.channels]))
        patch.setenv("PIP_EXTRA_INDEX_URL", index.url)
        reset_context()
        yield planner
    reset_context()


@pytest.mark.parametrize(
    ("specs", "pip", "manager", "python"),
    [
        ("pytorch=2.9.1", [], "conda", "3.13.9"),
        # conda has this one only for Python 3.14.
        ("pytorch=2.9.0", [], "pip", "3.13.9"),
        ("pytorch=2.9.1 python>=3.12", [], "conda", "3.13.9"),
        ("", ["torch==2.0.1"], "pip", "3.10.8"),
    ],
)
def test_python_is_one_on_which_torch_compile_works(more, specs, pip, manager, python):
    plan = more(specs, pip=pip)
    assert (plan.lock.stacks[0].manager, plan.lock.python) == (manager, python)
    assert "torch.compile" in next(reason.why for reason in plan.reasons if reason.name == "python")
    assert not [warning for warning in plan.warnings if "needs Python" in warning]


@pytest.mark.parametrize("specs", ["pytorch=2.9.0 python=3.14", "pytorch=2.9.1 newest-only"])
def test_a_python_that_the_request_needs_wins_with_a_warning(more, specs):
    plan = more(specs)
    assert (plan.lock.stacks[0].manager, plan.lock.python) == ("conda", "3.14.8")
    assert [warning for warning in plan.warnings if "torch.compile" in warning and "3.13 or older" in warning]


@pytest.mark.parametrize(
    ("specs", "gpu", "warned"),
    [("pytorch=2.9.1", "A100", True), ("pytorch=2.9.1 triton", "A100", False), ("pytorch=2.9.1", "GTX 1080", False)],
)
def test_a_build_without_triton_is_warned_of_where_the_card_could_use_it(more, specs, gpu, warned):
    assert any("needs triton" in warning for warning in more(specs, gpu).warnings) == warned


def test_every_pytorch_2_has_a_python_for_torch_compile():
    framework = frameworks()["pytorch"]
    for release in framework.releases:
        limits = {row.feature: row.newest for row in rows_for(framework.python_limits, release.series)}
        assert (limits.get("torch.compile") in release.pythons) == release.series.startswith("2.")


@pytest.mark.parametrize("version", ["1.13.1", "2.0.1"])
def test_cuda_11_7_on_ada_is_refused_and_can_be_overruled(more, version):
    pip = [f"torch=={version}"]
    refusal = more.refusal(pip=pip, **ADA)
    assert (refusal.cause.value, "torch.fft" in refusal.message) == ("card-too-new", True)
    assert "--allow-unsupported" in str(refusal)
    # Only from 2.0 has PyTorch's own index a build on CUDA 11.8.
    assert ("--vendor-index" in str(refusal)) == (version == "2.0.1")
    plan = more(pip=pip, allow_unsupported=True, **ADA)
    assert versions(plan)["torch"] == version
    assert "torch.fft" in plan.warnings[0]
    assert "torch.fft" in clause(locks.conflict([plan.lock], plan.lock.machines[0]))
    assert not [warning for warning in more(pip=pip, gpu="RTX 3090").warnings if "fft" in warning]


@pytest.mark.parametrize("allow_unsupported", [False, True])
def test_ada_gets_the_build_on_cuda_11_8_where_there_is_one(more, tmp_path, allow_unsupported):
    make_wheel(tmp_path, "torch", "2.0.1+cu118", tag=LINUX)
    with serve(tmp_path) as vendor:
        settings = {"project_indexes": {"torch": vendor.url}}
        plan = more("pytorch=2.0", settings=settings, allow_unsupported=allow_unsupported, **ADA)
    assert versions(plan)["torch"] == "2.0.1+cu118"


def test_the_warning_is_about_the_build_that_was_planned(more):
    refusal = more.refusal(pip=["torch==1.12.1"], **ADA)
    assert ("torch.fft" in refusal.message, "--vendor-index" in str(refusal)) == (True, True)
    assert "has no code for" in more(pip=["torch==1.12.1"], allow_unsupported=True, **ADA).warnings[0]


def test_condas_older_build_is_mended_by_cuda_11_8(more):
    assert more("pytorch=1.11", **ADA).lock.stacks[0].cuda == "11.8"
    assert "torch.fft" in more.refusal("pytorch=1.11 cudatoolkit=11.2", **ADA).message


@pytest.mark.parametrize("specs", ["r-base", "r-reticulate"])
def test_r_gets_a_python_with_its_shared_library(more, specs):
    plan = more(f"cuda-version {specs}")
    assert (plan.lock.python, versions(plan)["libpython"]) == ("3.15.0", "3.15.0")
    assert not [warning for warning in plan.warnings if "libpython" in warning]


def test_without_r_the_newest_python_comes_alone(more):
    plan = more("cuda-version")
    assert (plan.lock.python, "libpython" in versions(plan)) == ("3.16.0", False)


def test_the_library_comes_unasked_where_the_channels_have_it(more):
    assert versions(more("cuda-version python=3.15.0"))["libpython"] == "3.15.0"
    assert more("cuda-version python=3.15").lock.python == "3.15.1"


def test_a_requested_python_without_the_library_is_warned_of(more):
    plan = more("cuda-version r-base python=3.16")
    assert plan.lock.python == "3.16.0"
    assert [warning for warning in plan.warnings if "libpython" in warning]
