"""The container files of `gpu-lock --export`, and installing a lock on a computer with no GPU."""

import json
import operator
import re
import shlex
import shutil
import sys
import zipfile

import pytest

from conda_gpu.catalogue.drivers import version_tuple
from conda_gpu.facts import locks as facts
from conda_gpu.model import Driver, Gpu, Machine
from conda_gpu.wheels import own_wheel
from conda_gpu.workflows import lockfiles
from support import standin
from support.channel import Channel
from support.mirror import serve_channel
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, PYTHON

installs = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")

RTX_3060 = ("--gpu", "RTX 3060", "--platform", "linux-64")
TOKEN = "MADEUP0123456789abcdef"
OPERATORS = {">=": operator.ge, "<": operator.lt}


def export(conda, *arguments, folder="image", **variables):
    done = conda("gpu-lock", *arguments, "--export", folder, "--json", **variables)
    assert done.status == 0, done
    return done


def dockerfile(conda, folder="image"):
    return (conda.home / folder / "Dockerfile.linux-64").read_text()


def docker_variables(conda):
    return dict(shlex.split(line)[1].split("=", 1) for line in re.findall(r"(?m)^ENV .*", dockerfile(conda)))


def runtime_admits(requirement, **host):
    """Evaluate NVIDIA_REQUIRE_CUDA as NVIDIA's runtime does."""

    def holds(term):
        name, sign, value = re.fullmatch(r"(cuda|arch)(>=|<)([\d.]+)", term).groups()
        return OPERATORS[sign](version_tuple(host[name]), version_tuple(value))

    return any(all(map(holds, clause.split(","))) for clause in requirement.split(" "))


@pytest.mark.parametrize("spec", ["tensorflow", "tensorflow=2.10", "pytorch=2.8", "pytorch", "jax", "cupy"])
def test_the_runtime_starts_an_image_exactly_where_its_lock_would_install(conda, spec):
    export(conda, spec, *RTX_3060)
    locks = lockfiles.read(conda.home / "image/container-linux-64.lock.yml")
    requirement = docker_variables(conda)["NVIDIA_REQUIRE_CUDA"]
    assert requirement in (conda.home / "image/apptainer-linux-64.def").read_text()
    answers = set()
    for cuda in ("10.2", "11.0", "11.4", "11.8", "12.0", "12.4", "12.8", "12.9", "13.0"):
        for card in facts.CAPABILITIES:
            fits = not facts.conflict(locks, Machine("linux-64", Driver(None, cuda), (Gpu("", card),)))
            assert runtime_admits(requirement, cuda=cuda, arch=str(card)) == fits, (requirement, cuda, card)
            answers.add(fits)
    assert answers == {True, False}


def test_an_unsupported_lock_still_builds_and_starts_on_its_own_machine(conda):
    export(conda, "tensorflow=2.22", "--gpu", "5.0", "--driver", "535.104", "--allow-unsupported", *RTX_3060[2:])
    assert "--allow-unsupported" in dockerfile(conda)
    assert runtime_admits(docker_variables(conda)["NVIDIA_REQUIRE_CUDA"], cuda="12.2", arch="5.0")


def test_a_cpu_lock_asks_for_no_gpu_and_windows_gets_no_container(conda):
    export(conda, "tqdm", "--cpu", *RTX_3060[2:])
    assert "NVIDIA" not in dockerfile(conda) and " --cpu;" in dockerfile(conda)
    export(conda, "tensorflow=2.10", "--gpu", "8.6", "--platform", "win-64", "-o", "win-lock.yml", folder="win")
    assert {path.suffix for path in (conda.home / "win").iterdir()} == {".txt", ".yml"}


def test_each_lock_of_a_fleet_gets_its_own_files(conda):
    for name, capability, driver, cuda in (("old", "3.7", "470.57.02", "11.4"), ("new", "12.0", "580.95.05", "13.0")):
        gpus = [{"name": name, "compute_capability": capability}]
        machine = {"format": 1, "platform": "linux-64", "driver": {"version": driver, "cuda": cuda}, "gpus": gpus}
        (conda.home / name).write_text(json.dumps(machine))
    for _ in range(2):
        export(conda, "--machine", "old", "--machine", "new", folder=".")
    for prefix in ("sm37-", "sm120-"):
        assert f'"{prefix}container-linux-64.lock.yml"' in (conda.home / f"{prefix}Dockerfile.linux-64").read_text()


@pytest.mark.parametrize("name", ["Dockerfile.linux-64", "apptainer-linux-64.def", own_wheel.FILENAME])
def test_a_file_that_was_edited_is_not_replaced(conda, name):
    export(conda, "tensorflow=2.10", *RTX_3060)
    path = conda.home / "image" / name
    first = path.read_bytes()
    export(conda, "tensorflow=2.10", *RTX_3060)
    assert path.read_bytes() == first
    if path.suffix == ".whl":
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("mine.py", "")
    else:
        path.write_bytes(first + b"# mine\n")
    edited = path.read_bytes()
    done = conda("gpu-lock", "tensorflow=2.8", *RTX_3060, "--export", "image", "--json")
    assert (done.json["cause"], path.read_bytes()) == ("bad-input", edited)


def test_the_plugins_wheel_installs_and_runs_by_itself(conda, tmp_path):
    export(conda, "tensorflow=2.10", *RTX_3060)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-compile"]
    done = conda.run([*pip, "--target", str(tmp_path / "site"), str(conda.home / "image" / own_wheel.FILENAME)])
    assert done.status == 0, done
    code = (
        "import conda_gpu.cli.create as c, conda_gpu.catalogue.cards as k; print(c.__file__, k.identify('a100').name)"
    )
    done = conda.run([sys.executable, "-c", code], PYTHONPATH=str(tmp_path / "site"))
    assert done.out.startswith(str(tmp_path / "site")) and "A100" in done.out, done
    assert "conda_gpu.plugin" in next((tmp_path / "site").glob("*.dist-info/entry_points.txt")).read_text()


def local_project(folder):
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").write_text('[project]\nname = "own"\nversion = "1"\n')


def test_local_sources_and_wheels_are_copied_from_a_context_that_holds_them(conda):
    local_project(conda.home / "my code/own")
    make_wheel(conda.home / "vendor", "inhouse", "1.0")
    (conda.home / "requirements.txt").write_text('-e "./my code/own"\n--find-links vendor\ninhouse\n')
    done = export(conda, "tensorflow", "-f", "requirements.txt", *RTX_3060, folder="deploy/image")
    assert any("An image gets a copy of" in warning for warning in done.json["warnings"])
    text = dockerfile(conda, "deploy/image")
    assert "-f Dockerfile.linux-64 ../..\n" in text
    copies = dict(map(json.loads, re.findall(r"(?m)^COPY (\[.*)", text)))
    assert all((conda.home / source).exists() for source in copies)
    assert copies["my code/own"] == "/opt/project/my code/own"
    assert copies["vendor/inhouse-1.0-py3-none-any.whl"].startswith("/opt/project/deploy/image/wheels/")
    assert 'COPY --from=installer ["/opt/project/my code/own", ' in text
    assert '"../../my code/own"' in (conda.home / "deploy/image/container-linux-64.lock.yml").read_text()


def test_exporting_into_a_project_does_not_change_what_its_lock_says_of_it(conda):
    local_project(conda.home / "own")
    export(conda, "tensorflow", "--pip", "./own", *RTX_3060, folder="own/image")
    first = (conda.home / "conda-lock.yml").read_bytes()
    export(conda, "tensorflow", "--pip", "./own", *RTX_3060, "--update", folder="own/image")
    assert (conda.home / "conda-lock.yml").read_bytes() == first


def test_a_path_that_a_builder_would_expand_gets_a_warning_and_no_container(conda):
    local_project(conda.home / "{{ own }}")
    (conda.home / "requirements.txt").write_text('-e "./{{ own }}"\n')
    done = export(conda, "tensorflow", "-f", "requirements.txt", *RTX_3060)
    assert any("No container files" in warning for warning in done.json["warnings"])
    assert {path.suffix for path in (conda.home / "image").iterdir()} == {".txt", ".yml"}


@installs
def test_the_image_is_activated_without_conda_and_keeps_no_secret(cold_conda, world, tmp_path):
    conda = cold_conda
    extra = Channel(tmp_path / "extra")
    extra.add("geo", "1.0", files={"etc/conda/activate.d/geo.sh": 'export GEO_DATA="$CONDA_PREFIX/share"; false\n'})
    flags = r"--a=$HOME \n {{ b }}"
    with serve_channel(world / "channel") as mirror:
        project = {
            "channels": [f"{mirror.origin}/${{LAB}}/lab", extra.index().url, "nodefaults"],
            "dependencies": [f"python={PYTHON}", "tensorflow", "geo"],
            "variables": {"XLA_FLAGS": flags, "OMP_NUM_THREADS": "4", "HUB": "private words"},
        }
        (conda.home / "environment.yml").write_text(json.dumps(project))
        export(conda, "-f", "environment.yml", *RTX_3060, LAB=TOKEN)
        lock = "image/container-linux-64.lock.yml"
        done = conda("gpu-create", "-n", "dl", "--lockfile", lock, "--no-check", "-y", LAB=TOKEN, HUB=TOKEN)
        assert done.status == 0, done
    assert 'ENV XLA_FLAGS="--a=\\$HOME \\\\n {{ b }}"' in dockerfile(conda)
    prefix = conda.envs / "dl"
    assert any(TOKEN.encode() in content for content in conda.contents().values())
    copied = tmp_path / "copied"
    for name in (".git/config", ".env", "app/.env.local", "app/environment.py", "app/.libs/libown.so"):
        (copied / name).parent.mkdir(parents=True, exist_ok=True)
        (copied / name).touch()
    done = conda.run([sys.executable, "-m", "conda_gpu.environment.image", str(prefix), str(copied)], LAB=TOKEN)
    assert done.status == 0, done
    assert {path.name for path in copied.rglob("*") if path.is_file()} == {"environment.py", "libown.so"}
    assert [path for path, content in conda.contents().items() if TOKEN.encode() in content] == []
    assert conda("list", "-n", "dl").status == 0

    start = json.loads(re.search(r"(?m)^ENTRYPOINT (.*)", dockerfile(conda))[1].replace("/opt/env", str(prefix)))
    code = "import json, os, sys, tensorflow; tensorflow.opened(); print(json.dumps([sys.prefix, dict(os.environ)]))"
    own_prefix, variables = conda.run([*start, "python", "-c", code], OMP_NUM_THREADS="2").json
    assert (own_prefix, variables["GEO_DATA"]) == (str(prefix), f"{prefix}/share")
    assert variables["XLA_FLAGS"].startswith(flags) and variables["OMP_NUM_THREADS"] == "2" and "HUB" not in variables


@installs
@pytest.mark.oldest
def test_a_computer_with_no_gpu_installs_a_lock_for_its_recorded_machines(conda, driver):
    export(conda, f"python={PYTHON}", "--gpu", "A100", "--driver", "550.54.15")
    install = ("gpu-create", "-n", "dl", "--lockfile", "conda-lock.yml", "--no-check", "-y", "--json")
    done = conda(*install)
    assert done.status == 0, done
    assert [machine["driver"]["version"] for machine in done.json["machines"]] == ["550.54.15"]
    assert any("shows no NVIDIA GPU" in warning for warning in done.json["warnings"])

    def cause(**variables):
        return conda(*install, "--dry-run", CONDA_OVERRIDE_CUDA=None, **variables).json.get("cause")

    assert cause(**standin.variables(driver, gpus=[])) is None
    assert cause(**standin.variables(driver, gpus=[("Tesla K80", "3.7", 11441)])) == "card-too-old"
    assert cause(**standin.variables(driver), CUDA_VISIBLE_DEVICES="") == "hidden-gpu"


def test_with_no_gpu_nothing_is_guessed(conda):
    export(conda, "tensorflow=2.10", *RTX_3060)
    export(conda, "tqdm", "--cpu", "-o", "cpu-lock.yml", folder="cpu")
    shutil.copy(conda.home / "conda-lock.yml", conda.home / "other-lock.yml")
    for names in (["conda-lock.yml", "other-lock.yml"], ["image/explicit-linux-64.txt"], ["cpu-lock.yml"]):
        options = [word for name in names for word in ("--lockfile", name)]
        assert conda("gpu-create", "-n", "dl", *options, "--dry-run", "--json").json["cause"] == "no-gpu"
