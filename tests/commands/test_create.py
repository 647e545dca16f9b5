"""conda gpu-create, as a user runs it."""

import hashlib
import json
from urllib.parse import urlsplit

import pytest
from ruamel.yaml import YAML

from support import standin
from support.real_conda import CONDA_EXE
from support.world import INSTALLABLE, PYTHON

installs = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
LINUX = ("--platform", "linux-64")


def test_a_dry_run_prints_one_json_plan_and_makes_nothing(conda):
    done = conda("gpu-create", "-n", "dl", "tensorflow=2.8", "--gpu", "RTX 3060", *LINUX, "--dry-run", "--json")
    plan = done.json
    assert (done.status, plan["success"], plan["python"]) == (0, True, "3.10.8")
    assert plan["frameworks"] == [
        {
            "name": "tensorflow",
            "version": "2.8.0",
            "manager": "pip",
            "cuda": "11.8",
            "cudnn": "8.9.7.29",
            "kernels": "native",
        }
    ]
    assert {"name": "keras", "version": "2.8.0", "build": None, "manager": "pip"}.items() <= next(
        package for package in plan["packages"] if package["name"] == "keras"
    ).items()
    assert plan["machines"][0]["gpus"][0]["compute_capability"] == "8.6"
    assert any("--driver" in warning for warning in plan["warnings"])
    assert conda.folders() == []


@pytest.mark.parametrize("solver", ["libmamba", "classic"])
@pytest.mark.oldest
def test_the_text_plan_gives_reasons_under_each_solver(conda, solver):
    done = conda("gpu-create", "-n", "dl", "--gpu", "GTX 1080 Ti", *LINUX, "--dry-run", "-v", "--solver", solver)
    assert done.status == 0, done
    assert "9.11 and later have no code for this card" in done.out
    assert "libcusolver" in done.out


@pytest.mark.oldest
def test_a_refusal_is_condas_json_error_with_a_cause_and_alternatives(conda):
    done = conda.spawn("gpu-create", "-n", "dl", "tensorflow=1.15", "--gpu", "RTX 3090", *LINUX, "--dry-run", "--json")
    assert (done.status, done.json["cause"], done.json["exception_name"]) == (1, "card-too-new", "Refusal")
    assert done.json["alternatives"][0]["specs"] == ["tensorflow=2.4"]


@pytest.mark.parametrize(
    ("arguments", "cause", "words"),
    [
        (["--gpu", "RTX 3060"], "bad-input", "-n NAME"),
        (["-n", "base", "--gpu", "RTX 3060"], "bad-input", "never replaced"),
        (["-p", "a#b", "--gpu", "RTX 3060"], "bad-input", "names cannot"),
        (["-n", "dl"], "no-gpu", "--machine"),
        (["-n", "dl", "--gpu", "RTX 3060", "100%s"], "bad-input", "100%s"),
        (["-n", "dl", "--gpu", "RTX 3060", "--platform", "linux-aarch64"], "bad-input", "--dry-run"),
        (["-n", "dl", "--machine", "absent.json"], "bad-input", "absent.json"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(conda, arguments, cause, words):
    done = conda("gpu-create", *arguments, "--json")
    assert (done.status, done.json["cause"]) == (1, cause), done
    assert words in done.json["message"]
    assert conda.folders() == []


def test_gpu_info_needs_no_network_and_its_json_is_a_machine_file(conda, driver, index):
    before = len(index.requests)
    over = standin.variables(driver, gpus=[("GeForce GTX 960M", "5.0", 4096)], driver="580.95.05", cuda="13.0")
    done = conda.spawn("gpu-info", "--json", **over, CONDA_OVERRIDE_CUDA=None)
    assert done.json["driver"] == {"version": "580.95.05", "cuda": "13.0"}
    assert {each["name"]: each["version"] for each in done.json["frameworks"]}["tensorflow"] == "2.16"
    assert len(index.requests) == before
    (conda.home / "laptop.json").write_text(done.out, encoding="utf-16")
    plan = conda("gpu-create", "-n", "dl", "--machine", "laptop.json", "--dry-run", "--json").json
    assert plan["frameworks"][0]["version"] == "2.16.2"


@installs
@pytest.mark.oldest
def test_it_reads_the_driver_asks_installs_and_locks(conda, driver, world):
    over = standin.variables(driver) | {"CONDA_OVERRIDE_CUDA": None}
    command = ("gpu-create", "-n", "dl", f"python={PYTHON}", "tqdm", "--pip", "einops", "--no-check")
    declined = conda.spawn(*command, stdin="n\n", **over)
    assert "to download" in declined.out
    assert conda.folders() == []

    # The real CONDA_EXE activates the half-built environment for the link script, as it does for a user.
    done = conda.spawn(*command, stdin="y\n", **over, CONDA_EXE=CONDA_EXE)
    assert done.status == 0, done
    assert "the GPU is unproven" in done.out
    assert "conda activate dl" in done.out
    assert conda.folders() == ["dl"]
    assert conda.python("dl", "import tqdm, einops, tensorflow; print(tensorflow.__version__)").out == "2.22.0\n"

    lock = YAML(typ="safe").load(conda.envs / "dl/etc/conda-gpu/conda-lock.yml")
    assert (lock["version"], lock["metadata"]["platforms"]) == (1, ["linux-64"])
    assert {p["name"]: p["version"] for p in lock["package"] if p["manager"] == "conda"} == conda.versions()
    for package in lock["package"]:
        subdir, name = urlsplit(package["url"]).path.split("/")[-2:]
        data = (world / (f"channel/{subdir}" if package["manager"] == "conda" else "wheels") / name).read_bytes()
        kinds = ("md5", "sha256") if package["manager"] == "conda" else ("sha256",)
        assert package["hash"] == {kind: hashlib.new(kind, data).hexdigest() for kind in kinds}
    record = json.loads(lock["metadata"]["custom_metadata"]["conda_gpu"])
    (machine,) = record["platforms"]["linux-64"]["machines"]
    assert (record["pip"], machine["driver"]["version"]) == (["einops"], "535.104.05")


@installs
def test_pips_own_settings_do_not_divert_the_install(conda):
    done = conda.create(PIP_USER="1", PIP_TARGET=str(conda.home / "elsewhere"), PIP_REQUIRE_VIRTUALENV="1")
    assert done.status == 0, done
    assert str(conda.envs) in conda.python("dl", "import tensorflow; print(tensorflow.__file__)").out
