"""-f and --template, from the command line to an environment."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from conda_gpu import lockfile
from support.channel import Channel
from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, PYTHON, SITE

RTX_3060 = ("--gpu", "RTX 3060", "--platform", "linux-64")
BACKEND = """
import glob, os, shutil

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    with open("built", "a") as log:
        print(os.environ.get("CUDA_HOME"), os.environ.get("NVCC_PREPEND_FLAGS"), file=log)
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], wheel_directory))
"""


def local_project(folder, name, requires=()):
    make_wheel(folder, name, "1.0", requires=requires)
    (folder / "backend.py").write_text(BACKEND)
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )


@pytest.mark.skipif(not INSTALLABLE, reason="the miniature Python runs on Linux")
def test_a_projects_lock_moves_with_it_rebuilds_it_and_notices_a_change(conda):
    local_project(conda.home / "old" / "my lib", "mine", requires=["einops"])
    wheel = make_wheel(conda.home / "elsewhere", "own", "1.0", requires=["mine"])
    text = (
        f"dependencies:\n- python={PYTHON}\n- tensorflow\n- pip: [mine @ ./my lib, {wheel}]\nvariables: {{SEED: a b}}\n"
    )
    (conda.home / "old" / "environment.yml").write_text(text)
    done = conda("gpu-lock", "-f", "old/environment.yml", "--nvcc", "-o", "old/conda-lock.yml", *RTX_3060, "--json")
    assert done.json["deferred"] == [str(conda.home / "old" / "my lib")], done
    project = shutil.move(conda.home / "old", conda.home / "new")
    assert not (project / "my lib" / "built").exists()

    check = ("gpu-lock", "--check", "-o", "new/conda-lock.yml", "--json")
    assert conda(*check).status == 0
    (project / "environment.yml").write_text(text.replace("tensorflow", "tensorflow=2.20"))
    assert conda(*check).json["cause"] == "lock-outdated"

    done = conda(
        "gpu-create",
        "--lockfile",
        "new/conda-lock.yml",
        "-n",
        "dl",
        *RTX_3060,
        "--no-check",
        "-y",
        "--json",
        SEED="a b",
    )
    assert done.status == 0, done
    assert conda.python("dl", "import mine, own, einops, tensorflow").status == 0
    assert json.loads((conda.envs / "dl/conda-meta/state").read_text())["env_vars"] == {"SEED": "a b"}

    local_project(conda.home / "greedy", "greedy", requires=["tensorflow==2.20.0"])
    (conda.home / "more.txt").write_text("tqdm\n./greedy\n")
    before = conda.contents()
    done = conda("gpu-install", "-n", "dl", "-f", "more.txt", "tensorflow=2.22", "--no-check", "-y", "--json")
    assert (done.json["cause"], conda.contents()) == ("conflict", before), done
    assert (project / "my lib" / "built").read_text().endswith(" -ccbin=g++\n")


def test_a_file_brings_its_name_its_channels_and_the_vendors_index(conda, world):
    with serve(world / "vendor") as vendor:
        conda.configure(channels=["dead"], plugins={"gpu_vendor_indexes": {"pytorch": vendor.url}})
        pip = ["torch", "torchvision", f"--index-url {vendor.url.rstrip('/')}/cu126"]
        document = {"name": "lab", "channels": [conda.channel, "nodefaults"], "dependencies": [{"pip": pip}]}
        (conda.home / "environment.yml").write_text(json.dumps(document))
        done = conda("gpu-create", "-f", "environment.yml", *RTX_3060, "--dry-run", "--json")
    assert done.json.get("prefix") == str(conda.envs / "lab"), done
    assert "2.14.0+cu126" in [package["version"] for package in done.json["packages"]]
    assert vendor.url in done.err


def test_override_channels_overrides_a_templates_and_a_files(conda):
    (conda.home / "more.yml").write_text("channels: [dead]\ndependencies: [dead::tqdm]\n")
    channels = ("--override-channels", "-c", conda.channel)
    done = conda("gpu-create", "--template", "pytorch", "-f", "more.yml", *channels, *RTX_3060, "--dry-run", "--json")
    assert done.json.get("prefix") == str(conda.envs / "pytorch"), done
    assert {"torchvision", "tqdm"} <= {package["name"] for package in done.json["packages"]}


@pytest.fixture
def downloads(conda):
    """Give the address of a web folder that is no channel."""
    folder = conda.home / "downloads"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.skipif(not INSTALLABLE, reason="the miniature Python runs on Linux")
def test_a_conda_file_and_a_tied_wheel_are_installed_and_outlast_a_later_change(conda, downloads):
    patched = {f"{SITE}/tqdm.py": "patched = True"}
    archive = Channel(conda.home / "built").add("tqdm", "4.66", depends=["python"], files=patched)
    shutil.move(archive, conda.home / "downloads")
    make_wheel(conda.home / "own", "einops", "0.8.0", files={"einops.py": "patched = True"})
    (conda.home / "environment.yml").write_text(f"dependencies:\n- python={PYTHON}\n- {downloads}/{archive.name}\n")
    with serve(conda.home / "own", credentials=("ann", "s3cret")) as own:
        (conda.home / "pyproject.toml").write_text(
            f'[tool.poetry.dependencies]\neinops = {{version = "*", source = "own"}}\n[[tool.poetry.source]]\n'
            f'name = "own"\npriority = "explicit"\nurl = "{own.url.replace("//", "//ann:s3cret@")}"\n'
        )
        files = ("-f", "environment.yml", "-f", "pyproject.toml")
        done = conda("gpu-create", "-n", "dl", *files, "--cpu", "--no-check", "-y", "--json")
    assert done.status == 0, done
    path = conda.envs / "dl/etc/conda-gpu/conda-lock.yml"
    before = locked_urls(path)
    done = conda("gpu-install", "-n", "dl", "numpy", "--no-check", "-y", "--json")
    assert done.status == 0, done
    assert conda.python("dl", "import einops, tqdm; assert einops.patched and tqdm.patched").status == 0
    assert before < locked_urls(path)
    assert f"{downloads}/{archive.name}" in before and "s3cret" not in path.read_text()


def locked_urls(path):
    return {package.url for package in lockfile.loads(path.read_text(), "lock")[0].packages}
