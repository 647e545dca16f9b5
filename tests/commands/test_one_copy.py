"""The cache keeps one copy of each package, and still serves what a second copy served."""

import os
import shutil

import pytest

from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")

LOCK = "envs/dl/etc/conda-gpu/conda-lock.yml"


@pytest.fixture
def conda(cold_conda):
    return cold_conda


def archives(conda):
    return sorted(path.name for path in conda.cache.rglob("*") if path.name.endswith((".whl", ".conda", ".tar.bz2")))


def from_lock(conda, *arguments):
    return conda("gpu-create", "--lockfile", LOCK, "--gpu", "8.6", "--no-check", "-y", "--json", *arguments)


@pytest.mark.oldest
def test_an_install_leaves_no_archive_and_a_second_needs_no_network(conda):
    assert conda.create("tensorflow", "--pip", "einops").status == 0
    assert archives(conda) == []
    done = from_lock(conda, "-n", "again", "--offline")
    assert done.status == 0, done
    assert conda.python("again", "import tensorflow, einops; tensorflow.opened()").status == 0
    assert conda.create("tensorflow", "--pip", "einops", "--offline", name="planned").status == 0
    assert conda("create", "-qy", "-n", "plain", "--offline", f"python={PYTHON}").status == 0


def test_an_archive_that_conda_downloaded_stays(conda):
    assert conda("create", "-qy", "-n", "plain", f"python={PYTHON}", "tqdm").status == 0
    before = archives(conda)
    shutil.rmtree(next(path for path in conda.cache.glob("tqdm-*") if path.is_dir()))
    assert conda.create("tensorflow", "tqdm").status == 0
    assert archives(conda) == before != []


def test_download_only_fetches_the_archives_again_and_says_so_when_offline(conda):
    assert conda.create("tensorflow").status == 0
    refused = from_lock(conda, "--download-only", "carry", "--offline")
    assert (refused.json["cause"], "offline" in refused.json["message"]) == ("download-failed", True), refused
    assert from_lock(conda, "--download-only", "carry").status == 0
    shutil.rmtree(conda.cache)
    carried = sorted((conda.home / "carry").rglob("*"))
    options = ("--offline", "--gpu", "8.6", "--no-check", "-y")
    done = conda("gpu-create", "-n", "far", "--lockfile", "carry/conda-lock.yml", *options)
    assert done.status == 0, done
    assert sorted((conda.home / "carry").rglob("*")) == carried


def test_a_cache_whose_times_changed_still_serves_offline_and_an_edited_one_does_not(conda):
    assert conda.create("tensorflow", "--pip", "einops").status == 0
    files = [path for path in conda.cache.glob("**/unpacked-v1/*/*") if path.name.isdigit()]
    for path in files:
        os.utime(path, (1e9, 1e9))
    assert from_lock(conda, "-n", "restored", "--offline").status == 0
    edited = next(path for path in files if b"def opened" in path.read_bytes())
    edited.write_bytes(edited.read_bytes().replace(b"def opened", b"def broken"))
    assert from_lock(conda, "-n", "edited", "--offline").json["cause"] == "download-failed"
    assert from_lock(conda, "-n", "edited").status == 0
    assert conda.python("edited", "import tensorflow; tensorflow.opened()").status == 0


def test_a_wheel_with_no_stated_hash_is_downloaded_once(conda, tmp_path):
    make_wheel(tmp_path / "wheels", "bare", "1.0")
    with serve(tmp_path / "wheels", no_hashes=True) as server:
        conda.variables["PIP_EXTRA_INDEX_URL"] = server.url
        assert conda.create("tensorflow", "--pip", "bare").status == 0
        assert archives(conda) == []
        assert conda("gpu-install", "-n", "dl", "tqdm", "--gpu", "8.6", "-y", "--no-check").status == 0
        assert conda("gpu-lock", f"python={PYTHON}", "--pip", "bare", "--gpu", "8.6").status == 0
        assert conda.create("tensorflow", "--pip", "bare", name="again").status == 0
    assert server.downloads == ["bare-1.0-py3-none-any.whl"]


def test_a_wheels_metadata_is_read_from_its_unpacked_copy(conda):
    assert conda.create("tensorflow", "--pip", "einops").status == 0
    shutil.rmtree(next(conda.cache.glob("**/metadata-v1")))
    done = conda.create("tensorflow", "--pip", "einops", "--offline", "--dry-run", name="again")
    assert done.status == 0, done
