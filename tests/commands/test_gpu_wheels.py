"""Wheels that no catalogue knows, compiled for real, are read before they are linked and fitted to the card."""

import subprocess

import pytest

from conda_gpu import lockfile
from support.binaries import Make
from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
TAG = "py3-none-manylinux2014_x86_64"
LOADS = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libkernels.so'))\n"


def library(folder, sass, links):
    """Compile a library with machine code for some cards. Its RUNPATH keeps Python's own folder from its search."""
    folder.mkdir(parents=True)
    (folder / "empty.c").write_text("")
    (folder / "kernels.c").write_text(f"const char fatbin[] = {{{','.join(map(str, Make().fatbin(sass)))}}};")
    for name in links:
        subprocess.run(["cc", "-shared", f"-Wl,-soname,{name}", "-o", name, "empty.c"], cwd=folder, check=True)
    flags = ["-shared", "-fPIC", "-Wl,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN"]
    subprocess.run(["cc", *flags, "-o", "out.so", "kernels.c", *links], cwd=folder, check=True)
    return (folder / "out.so").read_bytes()


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """An index with three releases of `kernels`, an `app` that depends on it, and some faulty wheels."""
    folder = tmp_path_factory.mktemp("kernels")
    for version, sass, cublas in (("1.0", "60 70 75 80", 12), ("2.0", "75 80 90", 12), ("3.0", "75 80 90", 13)):
        binary = library(folder / version, sass, [f"libcublas.so.{cublas}"])
        files = {"kernels/__init__.py": f"VERSION = {version!r}\nfrom . import load", "kernels/load.py": LOADS}
        make_wheel(folder / "index", "kernels", version, files=files | {"kernels/libkernels.so": binary}, tag=TAG)
    make_wheel(folder / "index", "app", "1.0", requires=["kernels"])
    make_wheel(folder / "index", "broken", "1.0", files={"broken/libkernels.so": binary[:2000]}, tag=TAG)
    make_wheel(folder / "index", "recent", "1.0", tag="py3-none-manylinux_2_39_x86_64")
    make_wheel(folder / "index", "recent-app", "1.0", requires=["recent"])
    make_wheel(folder / "index", "mxnet-cu117", "1.0.0")
    with serve(folder / "index") as index:
        yield {"PIP_EXTRA_INDEX_URL": index.url}


def gpu_packages(done):
    assert done.status == 0, done
    return [(each["name"], each["version"], each["kernels"], each["evidence"]) for each in done.json["gpu_packages"]]


@pytest.mark.parametrize(("gpu", "version"), [("GTX 1080", "1.0"), ("RTX 3060", "2.0")])
def test_a_dependency_gets_the_newest_release_that_fits_and_its_cuda_in_place_of_tensorflow(
    conda, kernels, gpu, version
):
    done = conda.create("--pip", "app", "--driver", "560.35.05", gpu=gpu, **kernels)
    assert (gpu_packages(done), done.json["frameworks"]) == ([("kernels", version, "native", "binary")], [])
    loaded = conda.python("dl", "import kernels; print(kernels.VERSION, open('/proc/self/maps').read())")
    assert loaded.out.startswith(version) and f"{conda.envs}/dl/lib/libcublas.so.12" in loaded.out


def test_beside_a_framework_it_gets_the_release_for_that_cuda_and_a_later_change_keeps_it(conda, kernels):
    expected = [("kernels", "2.0", "native", "binary")]
    assert gpu_packages(conda.create("tensorflow", "--pip", "kernels", **kernels)) == expected
    later = conda("gpu-install", "-n", "dl", "tqdm", "--no-check", "--json", **kernels)
    assert (gpu_packages(later), later.json["added"]) == (expected, ["tqdm"])


def test_a_changed_plan_is_shown_again(conda, kernels):
    arguments = ["-n", "dl", f"python={PYTHON}", "--pip", "kernels", "--gpu", "GTX 1080", "--no-check", "-y"]
    shown = conda("gpu-create", *arguments, **kernels).out.split("The packages' binaries need another plan")
    assert "tensorflow" in shown[0] and "tensorflow" not in shown[-1]
    assert "kernels" in shown[-1] and "Next: conda activate" in shown[-1]


def test_a_pin_that_cannot_work_is_refused_before_anything_is_linked(conda, kernels):
    done = conda.create("--pip", "kernels==2.0", gpu="GTX 1080", **kernels)
    assert (done.status, done.json["cause"], conda.folders()) == (1, "card-too-old", [])
    assert done.json["message"].startswith("libkernels.so in kernels 2.0 has no code for the GeForce GTX 1080")
    allowed = conda.create("--pip", "kernels==2.0", "--allow-unsupported", gpu="GTX 1080", **kernels)
    assert gpu_packages(allowed) == [("kernels", "2.0", "none", "binary")]
    assert "Unsupported" in allowed.json["warnings"][0]


def test_a_dry_run_downloads_nothing_and_names_what_it_has_not_read(cold_conda, kernels):
    done = cold_conda.create("--pip", "app", "--dry-run", **kernels)
    assert "kernels" in done.json["unread"] and "kernels" in done.json["advice"][-1]
    assert not list(cold_conda.cache.rglob("manifest.json"))


def test_a_lock_is_the_same_with_a_cold_and_a_warm_cache_and_is_refused_on_a_card_that_it_lacks(cold_conda, kernels):
    texts = []
    for name in ("cold-lock.yml", "warm-lock.yml"):
        done = cold_conda(
            "gpu-lock", "--pip", "app", "--gpu", "RTX 3060", "--driver", "560.35.05", "-o", name, **kernels
        )
        assert done.status == 0, done
        texts.append((cold_conda.home / name).read_text())
    (lock,) = lockfile.loads(texts[0], "lock")
    assert texts[0] == texts[1] and "6.1" not in lock.serves.compute_capabilities
    done = cold_conda(
        "gpu-create", "-n", "dl", "--lockfile", name, "--gpu", "GTX 1080", "--dry-run", "--json", **kernels
    )
    assert (done.status, done.json["cause"]) == (1, "card-too-old")


def test_a_damaged_binary_gets_a_clear_error(conda, kernels):
    done = conda.create("--pip", "broken", **kernels)
    assert (done.status, done.json["cause"], conda.folders()) == (1, "bad-input", [])
    assert "broken/libkernels.so" in done.json["message"]


@pytest.mark.parametrize("name", ["recent", "recent-app"])
def test_a_wheel_for_a_newer_glibc_than_the_assumed_one_names_the_option(conda, kernels, name):
    done = conda.create("--pip", name, "--dry-run", **kernels)
    said = " ".join([done.json["message"], *(each["note"] for each in done.json["alternatives"])])
    assert done.status == 1 and "glibc 2.39" in said and "--glibc" in said
    assert conda.create("--pip", name, "--dry-run", "--glibc", "2.39", **kernels).status == 0


def test_an_empty_release_of_a_gpu_project_gets_a_warning(conda, kernels):
    done = conda.create("--pip", "mxnet-cu117==1.0.0", **kernels)
    assert any("mxnet-cu117 1.0.0 has no GPU code" in each for each in done.json["warnings"]), done
