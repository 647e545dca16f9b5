"""conda gpu-cache, `conda clean`, eviction, and the disk space in a plan."""

import json
import os
import random
import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from conda_gpu.environment.cache.entries import measure
from conda_gpu.wheels import sha256_of
from support.mirror import serve_channel
from support.sources import Projects
from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")

MIB = 1 << 20
NAMES = ("ash", "birch", "cedar")


@pytest.fixture(scope="module")
def big_wheels(tmp_path_factory):
    """Serve wheels that each have a library of 2 MiB."""
    folder = tmp_path_factory.mktemp("big-wheels")
    for name in NAMES:
        library = random.Random(name).randbytes(MIB) + bytes(MIB)
        make_wheel(folder, name, "1.0", files={f"{name}/__init__.py": "", f"{name}/lib{name}.so": library})
    with serve(folder) as server:
        yield server


@pytest.fixture
def conda(cold_conda, big_wheels):
    cold_conda.variables["PIP_EXTRA_INDEX_URL"] = big_wheels.url
    return cold_conda


def create(conda, wheel, *specs, **options):
    done = conda.create("tensorflow", *specs, "--pip", wheel, name=options.pop("name", wheel), **options)
    assert done.status == 0, done
    return done


def states(conda, *arguments):
    """Return the state of each of the large wheels that the cache has."""
    done = conda("gpu-cache", "--json", *arguments)
    assert done.status == 0, done
    found = {each["name"].partition("-")[0]: each["state"] for each in done.json["entries"]}
    return {name: state for name, state in found.items() if name in NAMES}


def remove(conda, *names):
    for name in names:
        shutil.rmtree(conda.envs / name)


def test_an_empty_cache_is_shown_and_pruned_without_making_one(conda):
    assert "is empty" in conda("gpu-cache").out
    assert conda("gpu-cache", "--prune", "--json").json["removed"] == []
    assert conda("clean", "--all", "-y").status == 0
    assert not (conda.cache / "conda-gpu").exists()


@pytest.mark.oldest
def test_prune_removes_what_no_environment_uses_and_no_more(conda):
    assert conda("create", "-qy", "-n", "plain", f"python={PYTHON}", "tqdm").status == 0
    create(conda, "ash")
    create(conda, "birch", "xgboost=3.0")
    remove(conda, "birch", "plain")
    assert states(conda) == states(conda, "--prune", "--dry-run") == {"ash": "used", "birch": "unused"}
    shown = conda.spawn("gpu-cache", "-v").out
    assert "birch-1.0" in shown and "conda gpu-cache --prune" in shown
    assert conda("gpu-cache", "--prune", stdin="n\n").status == 0
    assert "birch" in states(conda)

    pruned = conda("gpu-cache", "--prune", "--json").json
    assert sorted(each["name"].partition("-")[0] for each in pruned["removed"]) == ["birch", "xgboost"]
    assert pruned["unused_bytes"] == 0 and pruned["removed_bytes"] > 2 * MIB
    assert not list(conda.cache.glob("xgboost*"))
    assert len(list(conda.cache.glob("tqdm*"))) == 2  # conda downloaded it, so it is conda's to remove.
    create(conda, "ash", "--offline", name="again")
    create(conda, "birch", "xgboost=3.0")


def test_a_built_wheel_stays_while_its_environment_does_and_is_evicted_last(conda):
    def builds():
        return [each["state"] for each in conda("gpu-cache", "--json").json["entries"] if each["kind"] == "built"]

    project = Projects(conda.home).write("own")
    create(conda, project, name="own")
    conda("gpu-cache", "--prune", "-y")
    assert builds() == ["used"]
    create(conda, "ash")
    remove(conda, "own", "ash")
    conda.configure(plugins={"gpu_cache_limit_gb": 1 / 1024})
    create(conda, "einops")
    assert (builds(), states(conda)) == (["unused"], {})
    conda("clean", "--packages", "-y")
    assert builds() == []


def test_the_sizes_account_for_every_file(conda):
    create(conda, "ash")
    shown = conda("gpu-cache", "--json").json
    packages = [each for each in shown["entries"] if each["kind"] == "conda-package"]
    markers = measure(conda.cache / "conda-gpu/conda-packages-v1").size
    assert shown["bytes"] + markers == measure(conda.cache / "conda-gpu").size + sum(p["bytes"] for p in packages)
    assert shown["bytes"] - shown["own_bytes"] >= 2 * MIB


@pytest.mark.parametrize("how", ["copied", "moved"])
def test_an_environment_that_conda_does_not_list_keeps_its_wheels(conda, tmp_path, how):
    conda.configure(register_envs=False, always_copy=how == "copied")
    options = ("--gpu", "8.6", "--no-check", "-y")
    assert conda("gpu-create", "-p", tmp_path / "far", f"python={PYTHON}", "--pip", "ash", *options).status == 0
    if how == "moved":
        (tmp_path / "far").rename(tmp_path / "further")
    assert states(conda, "--prune") == {"ash": "used"}


@pytest.mark.oldest
@pytest.mark.parametrize("option", ["--all", "--packages"])
def test_conda_clean_prunes_too(conda, option):
    create(conda, "ash")
    create(conda, "birch")
    remove(conda, "birch")
    assert "Would remove" in conda("clean", option, "--dry-run").out
    assert conda("clean", "--index-cache", "-y").status == 0
    assert not (conda.cache / "conda-gpu/listings-v1").exists()
    assert states(conda) == {"ash": "used", "birch": "unused"}
    assert conda("clean", option, "-y", "--json").json["success"]
    assert states(conda) == {"ash": "used"}


def test_the_least_recently_used_goes_past_the_limit(conda):
    for name in NAMES:
        create(conda, name)
    create(conda, "ash", name="again")
    remove(conda, "again", *NAMES)
    conda.configure(plugins={"gpu_cache_limit_gb": -1})
    create(conda, "einops")
    assert len(states(conda)) == 3
    conda.configure(plugins={"gpu_cache_limit_gb": 5 / 1024})
    create(conda, "einops")
    assert states(conda) == {"ash": "unused", "cedar": "unused"}
    conda.configure(plugins={"gpu_cache_limit_gb": 0})
    done = conda("gpu-install", "-n", "einops", "--pip", "cedar", "--gpu", "8.6", "--no-check", "-y")
    assert "past its limit" in done.out
    assert states(conda) == {"cedar": "used"}


def test_a_limit_that_is_no_number_is_named_and_fails_no_install(conda):
    conda.configure(plugins={"gpu_cache_limit_gb": "lots"})
    assert "gpu_cache_limit_gb" in create(conda, "ash").err
    assert "gpu_cache_limit_gb" in conda("gpu-cache", "--json").json["message"]


def test_what_a_failed_install_downloaded_stays_for_the_next_try(conda):
    conda.configure(plugins={"gpu_cache_limit_gb": 0})
    assert conda.create("tensorflow", "fails-to-link", "--pip", "ash").status == 1
    assert states(conda) == {"ash": "unused"}


@contextmanager
def stalled_install(conda, tmp_path):
    """Start an install that has `ash` and its conda packages, and waits for one more wheel."""
    make_wheel(tmp_path / "slow", "slow", "1.0", files={"blob": random.Random(0).randbytes(MIB)})
    with serve(tmp_path / "slow") as server:
        variables = {"PIP_FIND_LINKS": server.links_url}
        arguments = ("tensorflow", "xgboost=3.0", "--pip", "ash", "--pip", "slow")
        assert conda.create(*arguments, "--dry-run", **variables).status == 0
        server.quirks.stalls = ".whl"
        options = ("-n", "dl", "--gpu", "8.6", "--no-check", "-y")
        command = conda.command("gpu-create", f"python={PYTHON}", *arguments, *options)
        with subprocess.Popen(command, env=conda.variables | variables, stdout=subprocess.DEVNULL) as process:
            try:
                while not (list(conda.cache.glob("conda-gpu/conda-packages-v1/xgboost*")) and "ash" in states(conda)):
                    assert process.poll() is None
                    time.sleep(0.1)
                yield
            finally:
                process.kill()


def test_a_running_command_keeps_its_files_and_a_killed_one_does_not(conda, tmp_path):
    with stalled_install(conda, tmp_path):
        assert conda("gpu-cache", "--prune", "--json").json["removed_bytes"] == 0
        assert states(conda) == {"ash": "running"}
    (conda.cache / "conda-gpu/unpacked-v1/draft-left/new").mkdir(parents=True)
    assert conda("gpu-cache", "--prune", "--json").json["entries"] == []
    assert not list(conda.cache.glob("xgboost*"))


def test_installs_at_the_same_time_fetch_each_conda_package_once(conda, world):
    with serve_channel(world / "channel") as mirror, ThreadPoolExecutor(3) as pool:
        conda.configure(channels=[f"{mirror.origin}/lab"])
        list(pool.map(lambda name: create(conda, name, spawn=True), NAMES))
    fetched = Counter(path for path, _ in mirror.requests if path.endswith(".tar.bz2"))
    assert set(fetched.values()) == {1}


def test_a_plan_leaves_alone_a_package_that_another_command_is_unpacking(conda, world):
    archive = next((world / "channel/linux-64").glob("cudnn-*.tar.bz2"))
    unfinished = conda.cache / archive.name.removesuffix(".tar.bz2") / "first-file"
    unfinished.parent.mkdir(parents=True)
    unfinished.touch()
    shutil.copy(archive, conda.cache)
    create(conda, "ash", "--dry-run", spawn=True)
    assert list(unfinished.parent.iterdir()) == [unfinished]


def as_released(conda, wheel):
    """Give the cache the layout of conda-gpu 0.1: among conda's indexes, with no CRCs, and with the packed wheel."""
    cache = conda.cache / "conda-gpu"
    for name in ("running-v1", "environments-v1", "conda-packages-v1"):
        shutil.rmtree(cache / name)
    for manifest in cache.glob("unpacked-v1/*/manifest.json"):
        manifest.write_text(json.dumps([member[:5] for member in json.loads(manifest.read_text())]))
    packed = cache / "files" / sha256_of(wheel)
    packed.mkdir()
    shutil.copy(wheel, packed)
    (conda.cache / "cache").mkdir(exist_ok=True)
    cache.rename(conda.cache / "cache/conda-gpu")


@pytest.mark.parametrize("unpacked_copy", ["intact", "touched"])
def test_a_cache_of_the_first_release_serves_offline_and_loses_its_second_copies(conda, big_wheels, unpacked_copy):
    create(conda, "ash")
    as_released(conda, next(big_wheels.folder.glob("ash-*")))
    if unpacked_copy == "touched":
        os.utime(next(conda.envs.glob("ash/**/libash.so")), (0, 0))
    create(conda, "ash", "--offline", name="again")
    assert not list(conda.cache.rglob("*.whl")) and not (conda.cache / "cache/conda-gpu").exists()
    remove(conda, "again")
    assert states(conda, "--prune") == {"ash": "used"}


def test_the_plan_says_how_much_disk_is_needed(conda):
    create(conda, "einops")
    cold = create(conda, "ash", "--dry-run").json["disk_bytes"]
    assert 1.5 * MIB < cold < 3 * MIB
    create(conda, "ash")
    assert create(conda, "ash", "--dry-run", name="again").json["disk_bytes"] < MIB / 4
    conda.configure(always_copy=True)
    assert create(conda, "ash", "--dry-run", name="again").json["disk_bytes"] > 2 * MIB
    assert "MB more on disk" in conda("gpu-create", "-n", "x", "--pip", "ash", "--gpu", "8.6", "--dry-run").out
