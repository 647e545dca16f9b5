"""What binaries show goes back into the solve: a framework's symbols, NumPy 1, and the code in conda's packages."""

import subprocess
from datetime import datetime, timezone

import pytest

from support.binaries import Make
from support.channel import Channel
from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, SITE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
TAG = "py3-none-manylinux2014_x86_64"
#: Each release of the made-up PyTorch has one function that no other has.
RELEASES = {"2.96.0": 1, "2.97.0": 3, "2.98.0": 5, "2.99.0": 7}


def compiled(path, source, sass="", links=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    if sass:
        source += f"const char fatbin[] = {{{','.join(map(str, Make().fatbin(sass)))}}};"
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-x", "c", "-", "-x", "none", *links]
    subprocess.run(command, input=source.encode(), check=True)
    return path.read_bytes()


def month(number):
    return datetime(2040, number, 1, tzinfo=timezone.utc)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions")
    index = folder / "index"
    for version, released in RELEASES.items():
        library = compiled(folder / version / "libtorch_cuda.so", f"void aoti_torch_{released}(void) {{}}", "75 80")
        files = {"torch/__init__.py": "", "torch/lib/libtorch_cuda.so": library}
        requires = ["nvidia-cuda-runtime==13.0.96", "nvidia-cudnn-cu13==9.24.0.43"]
        make_wheel(index, "torch", version, requires=requires, files=files, tag=TAG, uploaded=month(released))
    for version, torch in (("1.0", "2.96.0"), ("2.0", "2.97.0")):
        function = f"aoti_torch_{RELEASES[torch]}"
        source = f"void {function}(void); void run(void) {{ {function}(); }}"
        library = compiled(folder / version / "_C.so", source, "75 80", [folder / torch / "libtorch_cuda.so"])
        files = {"ops/__init__.py": "", "ops/_C.so": library}
        make_wheel(index, "ops", version, requires=["torch"], files=files, tag=TAG, uploaded=month(RELEASES[torch] + 1))
    for number, torch in enumerate(["2.96.0", *["2.99.0"] * 10]):
        function = f"aoti_torch_{RELEASES[torch]}"
        source = f"void {function}(void); void run(void) {{ {function}(); }}"
        library = compiled(folder / "busy/_C.so", source, "75 80", [folder / torch / "libtorch_cuda.so"])
        files = {"busy/__init__.py": "", "busy/_C.so": library}
        make_wheel(index, "busy", f"{number}.0", files=files, tag=TAG, uploaded=month(RELEASES[torch] + 1))
    module = compiled(folder / "_old.so", 'const char text[] = "module compiled against ABI version 0x%x";')
    make_wheel(index, "oldarrays", "1.0", requires=["numpy"], files={"oldarrays/_old.so": module}, tag=TAG)
    return index


@pytest.fixture
def index_of(wheels):
    with serve(wheels) as index:
        yield index


def chosen(done, *names):
    assert done.status == 0, done
    versions = {each["name"]: each["version"] for each in done.json["packages"]}
    return [versions[name] for name in names]


def test_the_framework_steps_back_to_the_release_that_an_extension_links_to(cold_conda, index_of):
    done = cold_conda.create("pytorch", "--pip", "ops", PIP_EXTRA_INDEX_URL=index_of.url)
    assert chosen(done, "torch", "ops") == ["2.97.0", "2.0"]
    assert [name.split("-")[1] for name in index_of.downloads if name.startswith("torch-")] == ["2.99.0", "2.97.0"]


def test_an_index_with_no_dates_leads_to_the_same_plan(conda, wheels):
    with serve(wheels, no_upload_times=True) as index:
        done = conda.create("pytorch", "--pip", "ops", PIP_EXTRA_INDEX_URL=index.url)
    assert chosen(done, "torch", "ops") == ["2.97.0", "2.0"]


def test_an_extension_follows_a_pinned_framework_when_it_is_made_and_when_it_is_changed(conda, index_of):
    done = conda.create("pytorch=2.96", "--pip", "ops", PIP_EXTRA_INDEX_URL=index_of.url)
    assert chosen(done, "torch", "ops") == ["2.96.0", "1.0"]
    arguments = ["-n", "dl", "pytorch=2.97", "--no-check", "--json", "-y"]
    assert chosen(conda("gpu-install", *arguments, PIP_EXTRA_INDEX_URL=index_of.url), "torch", "ops") == [
        "2.97.0",
        "2.0",
    ]


def test_an_extension_with_many_later_releases_goes_straight_to_the_frameworks_time(cold_conda, index_of):
    done = cold_conda.create("pytorch=2.96", "--pip", "busy", PIP_EXTRA_INDEX_URL=index_of.url)
    assert chosen(done, "busy") == ["0.0"]
    assert [name.split("-")[1] for name in index_of.downloads if name.startswith("busy-")] == ["10.0", "0.0"]


def test_a_pair_that_cannot_link_is_refused_with_one_that_can_and_nothing_is_linked(conda, index_of):
    done = conda.create("pytorch=2.99", "--pip", "ops", PIP_EXTRA_INDEX_URL=index_of.url)
    assert (done.status, done.json["cause"], conda.folders()) == (1, "conflict", [])
    assert "ops 2.0 was built for PyTorch <2.98" in done.json["message"]
    assert done.json["alternatives"][0]["specs"][0] == "pytorch=2.97"


def test_a_lock_holds_a_pair_that_links(conda, index_of):
    arguments = ["pytorch", "--pip", "ops", "--gpu", "RTX 3060", "--json"]
    assert chosen(conda("gpu-lock", *arguments, PIP_EXTRA_INDEX_URL=index_of.url), "torch", "ops") == ["2.97.0", "2.0"]


def test_a_wheel_for_numpy_1_gets_it_and_keeps_it(conda, index_of):
    variables = {"PIP_EXTRA_INDEX_URL": index_of.url}
    assert chosen(conda.create("tensorflow", "--pip", "oldarrays", **variables), "numpy")[0].startswith("1.")
    done = conda("gpu-install", "-n", "dl", "numpy>=2", "--dry-run", "--json", **variables)
    assert (done.status, done.json["cause"]) == (1, "conflict")
    assert "oldarrays 1.0 was built for NumPy 1" in done.json["message"]


@pytest.fixture(scope="module")
def boost(tmp_path_factory):
    """A channel whose `boost` takes either build of `libboost`, and whose `direct` does not declare its CUDA."""
    folder = tmp_path_factory.mktemp("boost")
    channel = Channel(folder / "channel")
    for version, sass in (("1.0", "60 70 80"), ("2.0", "75 80 90"), ("3.0", "")):
        library = compiled(folder / version / "libboost.so", "", sass)
        channel.add("boost", version, "cpu_py_0", depends=["python", f"libboost {version}.*"])
        channel.add("libboost", version, "cpu_9")
        if sass:
            channel.add(
                "libboost", version, "cuda12_0", depends=["cuda-version 12.*"], files={"lib/libboost.so": library}
            )
            channel.add("direct", version, depends=["python"], files={f"{SITE}/direct/_direct.so": library})
    return channel.index().url


@pytest.mark.parametrize(("gpu", "version"), [("GTX 1080", "1.0"), ("RTX 3060", "2.0")])
def test_a_conda_spec_gets_the_gpu_build_of_its_library_with_code_for_the_card(conda, boost, gpu, version):
    done = conda.create("boost", "-c", boost, gpu=gpu)
    assert (chosen(done, "boost"), done.json["frameworks"]) == ([version], [])
    (library,) = done.json["gpu_packages"]
    assert [library[key] for key in ("name", "version", "kernels", "evidence")] == [
        "libboost",
        version,
        "native",
        "binary",
    ]


def test_a_conda_pin_with_no_code_for_the_card_is_refused_before_anything_is_linked(conda, boost):
    done = conda.create("boost=2.0", "-c", boost, gpu="GTX 1080")
    assert (done.status, done.json["cause"], conda.folders()) == (1, "card-too-old", [])
    assert done.json["alternatives"][0]["specs"][-1] == "boost"


def test_a_conda_package_that_declares_no_cuda_is_read_too(conda, boost):
    assert chosen(conda.create("tensorflow", "direct", "-c", boost, gpu="GTX 1080"), "direct") == ["1.0"]
