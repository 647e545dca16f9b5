"""conda gpu-create --lockfile."""

import random
import re
import shutil

import pytest
from ruamel.yaml import YAML

from conda_gpu import lockfile
from support.channel import Channel
from support.mirror import serve_channel
from support.real_conda import InProcessConda
from support.wheel_index import serve
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")

OPENS = "import tensorflow, einops; tensorflow.opened()"


@pytest.fixture(scope="module")
def made(world, tmp_path_factory):
    """Return a folder with a lock and its exports. The mirrors that they came from no longer run."""
    with (
        serve_channel(world / "channel", token="s3cret") as channel,
        serve(world / "wheels", credentials=("bo", "s3cret")) as wheels,
    ):
        index = wheels.url.replace("://", "://bo:s3cret@")
        conda = InProcessConda(tmp_path_factory.mktemp("maker"), f"{channel.origin}/t/s3cret/lab", index)
        done = conda("gpu-lock", f"python={PYTHON}", "--pip", "einops", "--gpu", "RTX 3060", "--export", ".")
    assert done.status == 0, done
    return conda.home


@pytest.fixture
def conda(cold_conda):
    return cold_conda


@pytest.fixture
def text(made):
    return (made / "conda-lock.yml").read_text()


def install(conda, text, *arguments, gpu="RTX 3060"):
    (conda.home / "given.yml").write_text(text)
    return conda("gpu-create", "-n", "dl", "--lockfile", "given.yml", "--gpu", gpu, "--no-check", "--json", *arguments)


def conda_versions(text):
    return {package.name: package.version for package in lockfile.loads(text, "lock")[0].managed_by("conda")}


@pytest.mark.oldest
def test_a_lock_made_behind_one_mirror_installs_behind_another(conda, made, text):
    assert not [path for path in made.glob("*.*") if path.is_file() and b"s3cret" in path.read_bytes()]
    done = install(conda, text)
    assert done.status == 0, done
    assert conda.versions() == conda_versions(text)
    assert conda.python("dl", OPENS).status == 0
    assert conda("install", "-qy", "-n", "dl", "cudnn=8").status == 1


@pytest.mark.parametrize("name", ["cudnn", "einops"])
def test_a_wrong_hash_installs_nothing(conda, name):
    conda("gpu-lock", f"python={PYTHON}", "--pip", "einops", "--gpu", "RTX 3060")
    text = (conda.home / "conda-lock.yml").read_text()
    digest = next(package.sha256 for package in lockfile.loads(text, "lock")[0].packages if package.name == name)
    done = install(conda, text.replace(digest, "0" * 64))
    assert (done.status, done.json["cause"]) == (1, "download-failed"), done
    assert re.search(rf"(?is){name}.*(hash|sha256)|(hash|sha256).*{name}", done.json["message"])
    assert conda.folders() == []


def test_a_wrong_hash_is_caught_in_a_download_too(conda, world):
    with serve_channel(world / "channel") as mirror:
        conda.configure(channels=[f"{mirror.origin}/lab"])
        conda("gpu-lock", f"python={PYTHON}", "--gpu", "RTX 3060")
        text = (conda.home / "conda-lock.yml").read_text()
        done = install(conda, re.sub(r"sha256: \w+", f"sha256: {'f' * 64}", text, count=1))
    assert (done.json["cause"], "sha256" in done.json["message"], conda.folders()) == ("download-failed", True, [])


@pytest.mark.oldest
def test_a_cut_package_is_resumed_though_a_lock_states_no_size(conda, tmp_path):
    lab = Channel(tmp_path / "lab")
    lab.add("weights", "1.0", files={"share/weights": random.Random(1).randbytes(8 << 20)})
    with serve_channel(lab.index().folder) as mirror:
        conda.configure(channels=[f"{mirror.origin}/lab", conda.channel])
        conda("gpu-lock", "tensorflow", "weights", f"python={PYTHON}", "--gpu", "RTX 3060")
        text = (conda.home / "conda-lock.yml").read_text()
        # Each cut halves what is left, so this mirror never gets to the end.
        mirror.cuts = 10**6
        assert install(conda, text).json["cause"] == "download-failed"
        resumed = [(path, start) for path, start in mirror.requests if start]
        assert len(set(resumed)) > 4
        mirror.cuts = 0
        mirror.requests.clear()
        done = install(conda, text)
    assert done.status == 0, done
    assert resumed[-1] in mirror.requests
    assert not [*conda.cache.glob("*.partial"), *conda.cache.glob("*.tar.bz2")]


@pytest.mark.parametrize("name", [".conda", "...conda", "conda-gpu.conda", "..%2Fa-1-0.conda", "cudnn-1-0.zip"])
def test_an_address_that_names_no_package_deletes_nothing_in_the_cache(conda, text, name):
    (conda.cache / "conda-gpu").mkdir(parents=True)
    (conda.cache / "conda-gpu/mine").touch()
    done = install(conda, re.sub(r"/cudnn-\S+\.tar\.bz2", f"/{name}", text))
    assert (done.status, conda.folders(), (conda.cache / "conda-gpu/mine").exists()) == (1, [], True), done
    assert done.json["cause"] == "bad-input"


def test_a_truncated_lock_installs_nothing(conda, text):
    done = install(conda, text[: text.rindex("- name:")])
    assert (done.status, done.json["cause"], conda.folders()) == (1, "bad-input", [])
    assert "given.yml is damaged" in done.json["message"]


def test_a_wrong_machine_is_refused_with_a_request_that_fits_it(conda, text):
    done = install(conda, text, gpu="GTX 960M")
    assert (done.status, done.json["cause"], conda.folders()) == (1, "card-too-old", []), done
    nearest = done.json["alternatives"][0]["specs"]
    assert conda("gpu-lock", *nearest, "--pip", "einops", "--gpu", "GTX 960M").status == 0
    assert install(conda, text, "--driver", "470.57.02").json["cause"] == "driver-too-old"
    assert install(conda, text, "--platform", "win-64", "--dry-run").json["cause"] == "wrong-platform"


def test_another_tools_lock_is_judged_by_its_packages(conda, text):
    document = YAML(typ="safe").load(text)
    del document["metadata"]["custom_metadata"]
    foreign = lockfile.format.to_yaml(document)
    assert install(conda, foreign, gpu="GTX 960M").json["cause"] == "card-too-old"
    done = install(conda, foreign)
    assert (done.status, done.json["frameworks"][0]["kernels"]) == (0, "native"), done
    assert conda.python("dl", OPENS).status == 0


def test_an_explicit_list_says_so_when_it_has_no_framework(conda, made):
    explicit = (made / "explicit-linux-64.txt").read_text()
    done = install(conda, explicit)
    assert "holds no known framework" in done.json["warnings"][-1]
    assert conda.versions() == conda_versions(explicit)


def test_a_cpu_lock_is_installed_only_with_cpu(conda):
    assert conda("gpu-lock", "tensorflow", f"python={PYTHON}", "--cpu").status == 0
    text = (conda.home / "conda-lock.yml").read_text()
    assert install(conda, text).json["cause"] == "cpu-build"
    assert conda("gpu-create", "-n", "dl", "--lockfile", "given.yml", "--cpu", "--no-check", "-y").status == 0


def test_an_explicit_list_of_a_gpu_build_is_held_against_the_card(conda):
    assert conda("gpu-lock", "pytorch=2.10", f"python={PYTHON}", "--gpu", "RTX 3060", "--export", ".").status == 0
    explicit = (conda.home / "explicit-linux-64.txt").read_text()
    assert install(conda, explicit, "--dry-run").json["frameworks"][0]["kernels"] == "native"
    assert install(conda, explicit, gpu="Tesla K80").json["cause"] == "card-too-old"


@pytest.mark.oldest
def test_a_downloaded_folder_installs_with_no_network(conda, text, tmp_path):
    done = install(conda, text, "--download-only", "usb stick")
    assert (done.status, conda.folders()) == (0, []), done
    node = InProcessConda(tmp_path / "node", "http://127.0.0.1:9/lab", "http://127.0.0.1:9/simple")
    shutil.move(conda.home / "usb stick", node.home / "moved")
    options = ("--gpu", "RTX 3060", "--no-check", "-y", "--offline")
    done = node("gpu-create", "-n", "dl", "--lockfile", "moved/conda-lock.yml", *options)
    assert done.status == 0, done
    assert node.versions() == conda_versions(text)
    assert node.python("dl", OPENS).status == 0

    for number, pattern in enumerate(["linux-64/cudnn-*", "wheels/einops-*"]):
        other = InProcessConda(tmp_path / f"node{number}", "http://127.0.0.1:9/lab", "http://127.0.0.1:9/simple")
        shutil.copytree(node.home / "moved", other.home / "moved")
        with next((other.home / "moved").glob(pattern)).open("ab") as file:
            file.write(b"\0")
        done = other("gpu-create", "-n", "dl", "--lockfile", "moved/conda-lock.yml", *options, "--json")
        assert (done.json["cause"], other.folders()) == ("download-failed", []), done


def test_a_folder_is_filled_from_specs_for_another_platform(conda):
    done = conda("gpu-create", "--gpu", "RTX 3060", "--platform", "win-64", "--download-only", "stick", "--json")
    assert done.status == 0, done
    (lock,) = lockfile.loads((conda.home / "stick/conda-lock.yml").read_text(), "lock")
    assert (lock.platform, lock.stacks[0].version) == ("win-64", "2.10.1")
    assert {path.name for path in conda.home.glob("stick/*/*")} == {package.filename for package in lock.packages}


def test_plain_conda_and_pip_install_the_exports(conda):
    assert conda("gpu-lock", f"python={PYTHON}", "--pip", "einops", "--gpu", "RTX 3060", "--export", ".").status == 0
    expected = conda_versions((conda.home / "conda-lock.yml").read_text())
    done = conda("create", "-qy", "-n", "dl", "--file", "explicit-linux-64.txt")
    assert (done.status, conda.versions()) == (0, expected), done
    pip = [str(conda.envs / "dl/bin/python"), "-m", "pip", "install", "--no-deps", "-r", "requirements-linux-64.txt"]
    assert conda.run(pip).status == 0
    assert conda.python("dl", "import tensorflow, einops").status == 0
    done = conda("env", "create", "-qy", "-n", "yml", "-f", "environment-linux-64.yml", CONDA_OVERRIDE_CUDA="13.0")
    assert (done.status, conda.versions("yml")) == (0, expected), done
