"""conda gpu-install."""

import pytest

from conda_gpu import lockfile
from support import standin
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
WORKS = "import tensorflow; tensorflow.opened(); print(tensorflow.__version__)"


def install(run, *arguments, **variables):
    """Run gpu-install with `run`, which is `conda` or `conda.spawn`."""
    return run("gpu-install", "-n", "dl", "--no-check", "--json", *arguments, **variables)


def changed(done):
    assert done.status == 0, done
    return done.json["added"], done.json["removed"]


def lock(conda):
    return lockfile.loads((conda.envs / "dl" / lockfile.LOCK_PATH).read_text(), "the lock")[0]


def pip(conda, *arguments):
    assert conda.run([str(conda.envs / "dl/bin/python"), "-m", "pip", "install", *arguments]).status == 0


@pytest.mark.parametrize("solver", ["libmamba", "classic"])
@pytest.mark.oldest
def test_adding_a_package_changes_nothing_else(conda, solver):
    conda.configure(solver=solver)
    # These versions are not the newest. They must stay only because they are already installed.
    assert conda.create("tensorflow=2.20", "protobuf=4", "--driver", "560.35.05", gpu="GTX 1080").status == 0
    (conda.envs / "dl" / "notes.txt").write_text("mine")
    assert changed(install(conda, "tensorflow", "protobuf", "--gpu", "RTX 3060")) == ([], [])
    assert changed(install(conda.spawn, "tqdm", "--pip", "einops")) == (["einops", "tqdm"], [])
    assert conda.python("dl", f"import tqdm, einops; {WORKS}").out == "2.20.0\n"
    assert {p.name: p.version for p in lock(conda).managed_by("conda")} == conda.versions()
    assert ("tqdm" in lock(conda).request.specs, lock(conda).request.pip) == (True, ("einops",))
    assert (conda.envs / "dl" / "notes.txt").read_text() == "mine"
    assert conda.folders() == ["dl"]


def test_moving_the_framework_keeps_what_the_user_added_since(conda):
    assert conda.create("tensorflow=2.20", "protobuf=4").status == 0
    assert conda("install", "-qy", "-n", "dl", "tqdm").status == 0
    pip(conda, "einops")
    refused = install(conda, "tensorflow=2.22")
    assert (refused.status, refused.json["cause"]) == (1, "conflict")
    assert changed(install(conda, "tensorflow=2.22", "protobuf")) == (["protobuf", "tensorflow"],) * 2
    assert conda.python("dl", f"import tqdm, einops; {WORKS}").out == "2.22.0\n"
    assert {"tqdm", "einops"} <= {package.name for package in lock(conda).packages}
    assert "tensorflow==2.22.0" in (conda.envs / "dl/etc/conda-gpu/constraints.txt").read_text()


def test_moving_to_another_python_and_cuda_is_planned_whole(conda):
    assert conda.create("tqdm").status == 0
    done = install(conda, "tensorflow=2.10", "--dry-run")
    added, removed = changed(done)
    assert {"cudatoolkit", "cudnn", "tensorflow", "keras"} <= set(added)
    assert {"cuda-version", "libcublas", "cuda-nvcc-tools"} <= set(removed) - set(added)
    assert done.json["python"] == "3.10.8"
    assert "tqdm" in {package["name"] for package in done.json["packages"]}
    assert conda.python("dl", WORKS).out == "2.22.0\n"


def test_with_no_specs_it_refits_to_the_card_that_is_there(conda, driver):
    assert conda.create().status == 0
    pascal = standin.variables(driver, gpus=[("GeForce GTX 1080", "6.1", 8192)], driver="580.95.05", cuda="13.0")
    pascal["CONDA_OVERRIDE_CUDA"] = None
    assert changed(install(conda, "tqdm", **pascal)) == (["tqdm"], [])
    assert changed(install(conda, **pascal)) == (["cudnn"], ["cudnn"])
    assert (conda.versions()["cudnn"], lock(conda).machines[0].gpus[0].name) == ("9.10.2.21", "GeForce GTX 1080")


def test_it_adopts_an_environment_that_pip_filled(conda):
    assert (
        conda("create", "-qy", "-n", "dl", f"python={PYTHON}", "pip", "numpy=2.2", "h5py", "protobuf", "tqdm").status
        == 0
    )
    pip(conda, "tensorflow==2.20.0", "einops")
    assert conda.python("dl", WORKS).status == 1
    added, removed = changed(install(conda, "--gpu", "RTX 3060"))
    assert ("cudnn" in added, "tensorflow" in added, removed) == (True, False, [])
    assert conda.python("dl", f"import tqdm, einops; {WORKS}").out == "2.20.0\n"
    assert conda("install", "-qy", "-n", "dl", "tensorflow").status == 1


def test_it_adopts_an_environment_with_condas_cpu_build(conda):
    assert conda("create", "-qy", "-n", "dl", "tensorflow=2.19", "tqdm").status == 0
    assert install(conda, "--gpu", "RTX 3060").status == 0
    assert not {"tensorflow", "tensorflow-base"} & set(conda.versions())
    assert conda.python("dl", f"import tqdm; {WORKS}").out == "2.20.0\n"


def test_a_failed_change_leaves_everything_as_it_was(conda):
    assert conda.create("tensorflow=2.20").status == 0
    (conda.envs / "dl" / "notes.txt").write_text("mine")
    before = conda.contents()
    for arguments in (["impossible"], ["fails-to-link"], ["tensorflow=2.22", "--pip", "fails-to-install"]):
        assert install(conda, *arguments).status == 1
    # The miniature TensorFlow cannot train.
    done = conda("gpu-install", "-n", "dl", "tensorflow=2.22", "tqdm", "--json")
    assert (done.status, done.json["check"]["status"], done.json["rolled_back"]) == (1, "failed", True)
    assert (conda.contents(), conda.folders()) == (before, ["dl"])


@pytest.mark.parametrize(("name", "words"), [("dl", "gpu-create"), ("base", "conda itself")])
def test_it_needs_an_environment_other_than_base(conda, name, words):
    done = conda("gpu-install", "-n", name, "--gpu", "RTX 3060", "--json")
    assert (done.status, done.json["cause"]) == (1, "bad-input")
    assert words in done.json["message"]
