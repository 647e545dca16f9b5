"""Plain conda and pip in an environment that conda-gpu made.

Plain conda is spawned, because the guard has to work in a conda that has loaded nothing else of the plugin.
"""

import importlib.util
import shlex
import shutil

import pytest
from conda.plugins import types

from support import standin
from support.channel import Channel
from support.world import INSTALLABLE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
SOLVERS = ["libmamba", "classic", *(["rattler"] if importlib.util.find_spec("conda_rattler_solver") else [])]
STACK = ("python", "cuda-version", "cudnn", "libcublas", "cuda-nvcc-tools", "numpy")


@pytest.fixture
def prefix(conda):
    assert conda.create(gpu="GTX 1080 Ti").status == 0
    return conda.envs / "dl"


def stack(conda, name="dl"):
    return {package: conda.versions(name).get(package) for package in (*STACK, "tensorflow")}


def assert_refused(done, *words):
    said = " ".join((done.out + done.err).split())
    assert done.status == 1, done
    assert [word for word in (*words, "conda gpu-install -n") if word not in said] == [], done
    assert "conda-gpu-pins" not in said, done
    assert "<0a0" not in said, done


def first_advice(done):
    """Return the arguments of the first command that a refusal suggests."""
    line = next(line for line in done.err.splitlines() if line.startswith("  - To "))
    return shlex.split(line.partition(": conda ")[2])


@pytest.fixture
def extra(tmp_path):
    """Return a channel that is not in conda's settings."""
    channel = Channel(tmp_path / "extra")
    channel.add("torchvision", "0.23.0", "cpu_0", depends=["python", "pytorch 2.8.*"])
    channel.add("detector", "1.0", depends=["torchvision"])
    channel.add("timm", "1.0", depends=["pytorch"])
    channel.add("lightning", "2.6", depends=["python"])
    channel.add("wants-cpu-build", "1.0", depends=["pytorch * cpu*"])
    # Each of these two can be installed alone. Together they need a Python that the guard rules out.
    channel.add("shared", "1.0", depends=["python"])
    channel.add("shared", "2.0", depends=["python 3.8.*"])
    channel.add("shared", "3.0", depends=["python"])
    channel.add("left", "1.0", depends=["shared <3"])
    channel.add("right", "1.0", depends=["shared >1"])
    return channel.index().folder.as_uri()


@pytest.mark.parametrize("solver", ["libmamba", "classic"])
@pytest.mark.oldest
def test_a_blocked_request_is_explained_before_the_solve_with_a_command_that_works(conda, extra, solver):
    assert conda.create("--pip", "torch==2.8.0").status == 0
    wheel = "but PyTorch 2.8.0 is installed from a wheel"
    for arguments, words, advice in (
        (["torchvision"], "PyTorch 2.8.0 needs torchvision 0.23.*", "pytorch torchvision"),
        (["-c", extra, "torchvision"], f"It needs conda's pytorch, {wheel}", "pytorch torchvision"),
        (["-c", extra, "timm"], f"It needs conda's pytorch, {wheel}", "--pip timm"),
        (["-c", extra, "detector"], f"It needs torchvision, which needs conda's pytorch, {wheel}", None),
        (["old-tool"], "It needs old-core, which needs python <3.9, but PyTorch 2.8.0 is installed for Python 3", None),
    ):
        done = conda("install", "-y", "-n", "dl", "--solver", solver, *arguments)
        assert_refused(done, f"conda cannot install {arguments[-1]} in this environment.", words)
        assert "Solving environment" not in done.out
        if advice:
            assert " ".join(first_advice(done)).endswith(advice)
            assert conda(*first_advice(done), "--dry-run").status == 0
    assert conda("install", "-y", "-n", "dl", "--solver", solver, "lightning", "--json").json["cause"] == "guarded"


def test_the_advice_fits_the_request(conda, prefix):
    done = conda("install", "-y", "-n", "dl", "pandas=3")
    assert_refused(done, "It needs numpy >=2.5, but TensorFlow 2.22.0 needs numpy")
    assert first_advice(done) == ["install", "-n", "dl", "pandas"]
    # The framework must be named, although this package's name starts with it.
    assert_refused(conda("install", "-y", "-n", "dl", "tensorflow-hub"), "-n dl tensorflow tensorflow-hub")
    done = conda("remove", "-y", "-n", "dl", "libcublas")
    assert first_advice(done) == ["gpu-install", "-n", "dl", "--lift-guard"]


def test_a_dependency_on_another_build_of_the_framework_is_explained(conda, extra):
    assert conda.create("pytorch=2.10").status == 0
    done = conda("install", "-y", "-n", "dl", "-c", extra, "wants-cpu-build")
    assert_refused(done, "It needs pytorch * cpu*, but this build of PyTorch 2.10.0 was chosen for", "RTX 3060")


@pytest.mark.oldest
def test_a_build_in_the_channels_of_an_environment_file_is_not_refused(conda, extra):
    assert conda.create("--pip", "torch==2.8.0").status == 0
    (conda.home / "env.yml").write_text(f"name: dl\nchannels: ['{extra}']\ndependencies: [lightning]\n")
    done = conda("env", "update", "-f", "env.yml")
    assert done.status == 0, done
    # Nor is the installed build, once its channel is no longer named.
    assert conda("install", "-y", "-n", "dl", "lightning").status == 0
    assert conda.versions()["lightning"] == "2.6"


@pytest.mark.skipif(not hasattr(types, "CondaErrorHint"), reason="this conda lets no plugin explain a failed solve")
def test_a_conflict_that_only_the_solver_finds_is_explained_without_the_list_of_pins(conda, prefix, extra):
    done = conda("install", "-y", "-n", "dl", "-c", extra, "left", "right")
    assert_refused(done, "conda-gpu pins python, because TensorFlow 2.22.0 is installed for Python 3")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.oldest
def test_harmless_changes_go_through_and_harmful_ones_are_explained(conda, prefix, solver):
    conda.configure(solver=solver)
    before = stack(conda)
    assert conda.spawn("install", "-qy", "-n", "dl", "pandas").status == 0
    assert conda.versions()["pandas"] == "1.5.3"
    assert conda.spawn("update", "-qy", "-n", "dl", "--all").status == 0
    assert conda.spawn("remove", "-qy", "-n", "dl", "pandas").status == 0
    assert stack(conda) == before

    assert_refused(conda.spawn("install", "-qy", "-n", "dl", "cudnn=9.12"), "cudnn", "GTX 1080 Ti")
    assert_refused(conda.spawn("install", "-qy", "-n", "dl", "tensorflow"), "installed from a wheel")
    assert_refused(conda.spawn("install", "-qy", "-n", "dl", "pandas=3"), "pandas=3", "TensorFlow 2.22.0 needs numpy")
    assert_refused(conda.spawn("remove", "-qy", "-n", "dl", "libcublas"), "libcublas", "to use the GPU")
    (conda.home / "env.yml").write_text("name: dl\ndependencies: [tensorflow-hub]\n")
    assert_refused(conda.spawn("env", "update", "-f", "env.yml"), "tensorflow-hub", "installed from a wheel")
    assert stack(conda) == before
    assert conda.python("dl", "import tensorflow; tensorflow.opened()").status == 0


def test_a_removal_that_only_the_solution_shows_is_vetoed(conda, prefix):
    done = conda.spawn("remove", "-y", "-n", "dl", "pip", "cuda-v*", "--json")
    assert (done.status, done.json["cause"]) == (1, "guarded")
    assert "cudnn" in conda.versions()


def test_the_answer_comes_from_the_recorded_hardware_and_not_from_the_driver(conda, prefix, driver):
    over = standin.variables(driver, gpus=[("H100", "9.0", 81559)]) | {"STANDIN_TRACE": "1"}
    done = conda.spawn("install", "-qy", "-n", "dl", "cudnn=9.12", **over)
    assert_refused(done, "GTX 1080 Ti")
    assert "standin:" not in done.err


def test_the_users_own_pins_survive(conda, prefix):
    pinned = prefix / "conda-meta" / "pinned"
    pinned.write_text(pinned.read_text() + "# mine\nnumpy <2\ntqdm 4.*")
    assert conda.spawn("install", "-qy", "-n", "dl", "numpy").status == 0
    assert conda.versions()["numpy"] == "1.26.4"
    assert conda("gpu-install", "-y", "-n", "dl", "--no-check", "pandas").status == 0
    assert conda.versions()["numpy"] == "1.26.4"
    assert conda("gpu-install", "-n", "dl", "--lift-guard").status == 0
    assert pinned.read_text() == "# mine\nnumpy <2\ntqdm 4.*\n"


def test_a_clone_is_guarded_too(conda, prefix):
    assert conda.spawn("create", "-qy", "-n", "copy", "--clone", "dl").status == 0
    assert conda.spawn("remove", "-qy", "-n", "dl", "--all").status == 0
    assert "cudnn" in (conda.envs / "copy/conda-meta/pinned").read_text()
    assert_refused(conda.spawn("install", "-qy", "-n", "copy", "cudnn=9.12"), "GTX 1080 Ti")
    assert str(conda.envs / "copy") in conda.python("copy", "import tensorflow; print(tensorflow.opened())").out


def test_without_the_plugin_the_pins_still_bind(conda, prefix):
    before = stack(conda)
    assert conda.spawn("--no-plugins", "update", "-qy", "-n", "dl", "--all", "--solver", "classic").status == 0
    assert conda.spawn("--no-plugins", "install", "-qy", "-n", "dl", "tqdm", "--solver", "classic").status == 0
    assert stack(conda) == before
    assert conda.python("dl", "import tqdm, tensorflow; tensorflow.opened()").status == 0


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_micromamba_is_bound_by_the_pins(conda, prefix):
    def micromamba(*arguments):
        options = ["-y", "-p", prefix, "-r", conda.home / "mamba", "--no-rc", "--override-channels", "-c"]
        return conda.run(
            ["micromamba", *arguments, *map(str, options), conda.channel], CONDA_OVERRIDE_CUDA="13.0", CONDARC=None
        )

    before = stack(conda)
    done = micromamba("install", "pandas")
    assert done.status == 0, done
    assert micromamba("update", "--all").status == 0
    for spec in ("cudnn=9.12", "tensorflow-hub"):
        done = micromamba("install", spec)
        assert (done.status, "pin" in done.out + done.err) == (1, True), done
    assert stack(conda) == before


def test_pip_is_held_to_the_same_limits(conda, tmp_path):
    conda.envs = conda.home / "my envs"
    conda.configure()
    assert conda.create("tensorflow=2.20").status == 0
    (tmp_path / "empty.conf").touch()

    def pip(*arguments):
        command = [conda.envs / "dl/bin/python", "-m", "pip", "install", *arguments]
        # The machine's own files are read too, so the variables must overrule their sources.
        sources = {"PIP_EXTRA_INDEX_URL": conda.variables["PIP_INDEX_URL"], "PIP_FIND_LINKS": str(tmp_path)}
        return conda.run(list(map(str, command)), PIP_CONFIG_FILE=str(tmp_path / "empty.conf"), **sources).status

    assert [pip("-U", "tensorflow"), pip("einops")] == [0, 0]
    assert [pip("tensorflow==2.22.0"), pip("tensorflow-cpu"), pip("keras==2.14.0")] == [1, 1, 1]
    assert conda.python("dl", "import einops, tensorflow; print(tensorflow.__version__)").out == "2.20.0\n"


def test_the_guard_can_be_overruled_once_or_lifted(conda, prefix):
    assert conda.spawn("install", "-qy", "-n", "dl", "cudnn=9.12", "--no-pin", "--dry-run").status == 0
    assert conda("gpu-install", "-n", "dl", "--lift-guard").status == 0
    assert not (prefix / "pip.conf").exists()
    assert conda.spawn("install", "-qy", "-n", "dl", "cudnn=9.12", "pandas=3").status == 0
    assert conda.spawn("remove", "-qy", "-n", "dl", "pandas").status == 0
    assert conda("gpu-install", "-y", "-n", "dl", "--gpu", "GTX 1080 Ti", "--no-check").status == 0
    assert conda.versions()["cudnn"] == "9.10.2.21"
    assert_refused(conda.spawn("install", "-qy", "-n", "dl", "cudnn=9.12"))


@pytest.mark.parametrize("name", ["record.json", "conda-lock.yml"])
def test_a_damaged_file_warns_and_never_blocks(conda, prefix, name):
    path = prefix / "etc/conda-gpu" / name
    path.write_bytes(path.read_bytes()[:200] + b"\xff\x00")
    done = conda.spawn("install", "-qy", "-n", "dl", "tqdm")
    assert (done.status, done.err.count("conda-gpu warning"), "damaged" in done.err) == (0, 1, True), done
    assert conda("gpu-install", "-y", "-n", "dl", "--gpu", "GTX 1080 Ti", "--no-check").status == 0
    assert "conda-gpu warning" not in conda.spawn("install", "-qy", "-n", "dl", "pandas").err
