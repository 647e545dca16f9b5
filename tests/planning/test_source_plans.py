"""What is built, with which compilers and against which framework. Nothing is installed."""

from dataclasses import replace

import pytest
from conda.base.context import context

from conda_gpu import lockfile
from conda_gpu.builder import toolchain
from conda_gpu.builder.reader import SourceReader
from conda_gpu.conda_api import settings
from conda_gpu.errors import Cause, Refusal
from conda_gpu.lockfile.exports import exports
from conda_gpu.machine import choose_machines
from conda_gpu.model import Origin
from conda_gpu.projects.inputs import read_inputs
from conda_gpu.wheels import WheelIndex, pip_settings
from conda_gpu.workflows.planning import Baseline
from conda_gpu.workflows.source_planning import SourcePlanner
from support.channel import Channel
from support.sources import Projects
from support.wheel_index import make_sdist, make_wheel, serve
from support.world import PYTHON

ON_TORCH = "import torch\next_modules = [CUDAExtension()]"
LINUX = "manylinux2014_x86_64"


@pytest.fixture
def projects(tmp_path):
    return Projects(tmp_path)


@pytest.fixture
def plan(planner, tmp_path, monkeypatch):
    """Plan with the files in `tmp_path / "more"` beside the index, on a computer with no nvcc."""
    monkeypatch.setattr(toolchain, "system_nvcc", lambda *_: None)
    (tmp_path / "more").mkdir()

    def plan(specs, *pip, gpu="RTX 3060", driver=None, platform="linux-64", channels=(), **options):
        inputs = read_inputs(Origin((), (), tuple(specs.split()), tuple(map(str, pip))), cpu=False)
        machines = choose_machines(files=[], gpus=[gpu], driver=driver, platform=platform, glibc=None)
        chosen = replace(pip_settings(), find_links=((tmp_path / "more").as_uri(),))
        with WheelIndex(chosen, settings.session_for, settings.cache_dir()) as index:
            planner = SourcePlanner(index, reader=SourceReader(index, print), **options)
            return planner.plan(inputs, machines, Baseline(channels=(*context.channels, *channels)))

    return plan


def refusal(plan, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        plan(*arguments, **options)
    return caught.value


def why(made, name):
    return next(reason.why for reason in made.reasons if reason.name == name)


def test_the_framework_of_a_build_is_implied_and_its_nvcc_is_locked(plan, projects):
    made = plan("", projects.write("ops", setup=ON_TORCH))
    assert [(stack.name, stack.version, stack.cuda) for stack in made.lock.stacks] == [("pytorch", "2.14.0", "13.0")]
    assert {"cuda-nvcc": "13.0.1", "gxx": "14.3.0"}.items() <= {p.name: p.version for p in made.lock.toolchain}.items()
    (read,) = lockfile.loads(lockfile.dumps([made.lock], projects.folder), str(projects.folder / "lock"))
    assert (read.sources, read.request, read.origin) == (made.lock.sources, made.lock.request, made.lock.origin)
    assert {each.url for each in read.toolchain} == {each.url for each in made.lock.toolchain}
    assert "ops==" not in "".join(exports(made.lock).values())


def test_an_older_cxx_standard_holds_the_framework_back(plan, projects):
    folder = projects.write("ops", setup=f"{ON_TORCH}\nflags = ['-std=c++17']")
    made = plan("pytorch", folder)
    assert (made.lock.stacks[0].version, why(made, "pytorch")) == ("2.10.0", "the newest that ops compiles against")
    refused = refusal(plan, "pytorch=2.14", folder)
    assert (refused.cause, "C++17" in refused.message) == (Cause.CONFLICT, True)
    (alternative,) = refused.alternatives
    assert plan(" ".join(alternative.specs), folder).lock.sources


def test_a_row_refuses_an_old_card_before_the_source_is_read(plan, tmp_path):
    (tmp_path / "more/flash_attn-2.8.3.tar.gz").write_text("not an archive")
    refused = refusal(plan, "pytorch", "flash-attn", gpu="T4")
    assert (refused.cause, refused.alternatives[0].pip) == (Cause.CARD_TOO_OLD, ())


def test_condas_gpu_build_is_taken_where_it_goes_with_the_framework(plan, projects, tmp_path):
    projects.sdist(tmp_path / "more", "ops", setup=ON_TORCH)
    channel = Channel(tmp_path / "channel")
    channel.add("ops", "1.0", "cuda129_0", depends=[f"python {PYTHON}.*", "pytorch 2.10.*", "cuda-version 12.9.*"])
    channels = [channel.index().url]
    made = plan("pytorch", "ops", channels=channels)
    assert (made.lock.sources, made.lock.toolchain, made.lock.request.pip) == ((), (), ("ops",))
    assert "conda's GPU build" in why(made, "ops")
    assert "compiled for compute 8.6 with nvcc 12.6" in why(plan("pytorch=2.8", "ops", channels=channels), "ops")


def test_a_projects_own_wheel_page_is_asked_only_with_the_vendor_option(plan, projects, tmp_path, monkeypatch):
    projects.sdist(tmp_path / "more", "torch_scatter", "2.1.2", setup=ON_TORCH)
    wheel = make_wheel(tmp_path / "site/files", "torch_scatter", "2.1.2+pt28cu128", tag="py3-none-linux_x86_64")
    (tmp_path / "site/torch-2.8.0+cu128.html").write_text(f'<a href="files/{wheel.name}">{wheel.name}</a>')
    monkeypatch.setitem(context.plugins._cache_, "gpu_vendor_indexes", {"torch-scatter": (tmp_path / "site").as_uri()})
    made = plan("pytorch=2.8", "torch-scatter")
    assert made.lock.sources and any("--vendor-index" in line for line in made.advice)
    made = plan("pytorch=2.8", "torch-scatter", vendor_index=True)
    assert (made.lock.sources, wheel.name in [each.filename for each in made.lock.packages]) == ((), True)
    assert plan("pytorch=2.14", "torch-scatter", vendor_index=True).lock.sources
    (tmp_path / "site/torch-2.8.0+cu128.html").unlink()
    assert plan("pytorch=2.8", "torch-scatter", locks=[made.lock]).lock.packages == made.lock.packages


def test_cuda_11_takes_a_channels_nvcc_or_the_systems_and_is_otherwise_refused(plan, projects, tmp_path, monkeypatch):
    folder = projects.write("ops", setup="import tensorflow\next_modules = [CUDAExtension()]")
    refused = refusal(plan, "tensorflow=2.10", folder)
    nearest, channel = refused.alternatives
    assert (refused.cause, "-c nvidia" in channel.note) == (Cause.MISSING_COMPILER, True)
    assert plan(" ".join(nearest.specs), folder).lock.stacks[0].cuda.startswith("12.")
    assert refusal(plan, "tensorflow", folder, driver="470.82.01").cause is Cause.DRIVER_TOO_OLD

    nvidia = Channel(tmp_path / "nvidia")
    nvidia.add("cuda-nvcc", "11.8.89")
    nvidia.add("gxx", "11.4.0")
    made = plan("tensorflow=2.10", folder, channels=[nvidia.index().url])
    assert {each.name: each.version for each in made.lock.toolchain} == {"cuda-nvcc": "11.8.89", "gxx": "11.4.0"}

    monkeypatch.setattr(toolchain, "system_nvcc", lambda *_: tmp_path / "bin/nvcc")
    assert "the nvcc of this computer" in why(plan("tensorflow=2.10", folder), "ops")


def test_a_source_is_no_way_round_a_wheel_for_another_python_or_glibc(plan, tmp_path):
    more = tmp_path / "more"
    for name, tag in (("recent", "py3-none-manylinux_2_39_x86_64"), ("older", f"cp310-cp310-{LINUX}")):
        make_wheel(more, name, "1.0", tag=tag)
        make_sdist(more, name, "1.0")
        make_sdist(more, name, "0.1")
        make_wheel(more, f"needs-{name}", "1.0", requires=[name])
    assert refusal(plan, "tensorflow", "recent").cause is Cause.SYSTEM_TOO_OLD
    assert "need glibc 2.39" in str(refusal(plan, "tensorflow", "needs-recent"))
    for request in ("older", "needs-older"):
        made = plan("tensorflow", request)
        assert (made.lock.python, made.lock.sources) == ("3.10.8", ())

    make_wheel(more, "pins-older", "1.0", requires=["older==0.1.*"])
    for request in ("older<1", "pins-older"):
        assert [each.version for each in plan("tensorflow", request).lock.sources] == ["0.1"]
    assert [each.version for each in plan("tensorflow", "older --no-binary older").lock.sources] == ["1.0"]


def test_a_project_whose_wheels_leave_windows_out_is_not_built_there(plan, tmp_path):
    make_wheel(tmp_path / "more", "server", "1.0", tag=f"py3-none-{LINUX}")
    for version in ("0.1", "1.0"):
        make_sdist(tmp_path / "more", "server", version)
    assert "--no-binary" in str(refusal(plan, "tensorflow=2.10", "server", platform="win-64"))


def test_a_dry_run_fetches_no_address(plan, tmp_path, monkeypatch):
    monkeypatch.setitem(context._cache_, "dry_run", True)
    with serve(tmp_path / "more") as served:
        monkeypatch.setenv("CONDA_DRY_RUN", "true")
        made = plan("", f"git+{served.origin}/team/detectron2.git")
    assert (served.requests, made.lock.stacks[0].name) == ([], "pytorch")
    assert any("does not fetch detectron2" in warning for warning in made.warnings)


def test_an_old_python_gets_the_header_that_its_own_include(plan, projects, tmp_path):
    folder = projects.write("fast", setup="ext_modules = []")
    (folder / "fast.c").write_text("")
    channel = Channel(tmp_path / "channel")
    channel.add("libxcrypt", "4.4.36")
    channels = [channel.index().url]
    for release, expected in (("1.15", {"gxx", "libxcrypt"}), ("2.20", {"gxx"})):
        made = plan(f"tensorflow={release}", folder, gpu="GTX 1080 Ti", channels=channels)
        assert {each.name for each in made.lock.toolchain} == expected


def test_windows_is_told_of_microsofts_compiler(plan, projects):
    folder = projects.write("fast", setup="ext_modules = []")
    (folder / "fast.c").write_text("")
    assert any("winget install" in each for each in plan("tensorflow=2.10", folder, platform="win-64").warnings)


def test_two_sources_of_one_package_are_refused(plan, projects):
    refused = refusal(plan, "", projects.write("ops", folder="one"), projects.write("ops", folder="other"))
    assert (refused.cause, "both" in refused.message) == (Cause.CONFLICT, True)
