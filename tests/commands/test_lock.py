"""conda gpu-lock."""

import json
import shutil

import pytest

from conda_gpu import lockfile
from support.channel import Channel
from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, PYTHON

RTX_3060 = ("--gpu", "RTX 3060", "--platform", "linux-64")


def read(conda, name="conda-lock.yml"):
    return lockfile.loads((conda.home / name).read_text(), name)


def versions(lock):
    return {package.name: package.version for package in lock.packages}


def machine(conda, name, capability, driver="580.95.05", cuda="13.0", platform="linux-64"):
    gpus = [{"name": name, "compute_capability": capability}]
    document = {"format": 1, "platform": platform, "driver": {"version": driver, "cuda": cuda}, "gpus": gpus}
    (conda.home / f"{name}.json").write_text(json.dumps(document))
    return "--machine", f"{name}.json"


def test_the_same_request_gives_the_same_bytes_and_exports(conda, world):
    conda.configure(channels=[(world / "channel").as_uri()])
    request = ("gpu-lock", "tensorflow=2.10", "tqdm", *RTX_3060)
    done = conda(*request, "--export", "out", "--json")
    assert done.json["serves"]["driver"] == "460.27.03", done
    assert any("file: address" in warning for warning in done.json["warnings"])
    again = conda.spawn(*request, "-o", "gpu.lock", PYTHONHASHSEED="7")
    assert "micromamba makes an empty environment" in again.out + again.err
    assert (conda.home / "gpu.lock").read_bytes() == (conda.home / "conda-lock.yml").read_bytes()
    assert conda.folders() == []

    (lock,) = read(conda)
    (wheel,) = (package for package in lock.packages if package.name == "tensorflow")
    out = conda.home / "out"
    assert f"tensorflow==2.10.1 --hash=sha256:{wheel.sha256}\n" in (out / "requirements-linux-64.txt").read_text()
    assert "- tqdm==4.66=0\n" in (out / "environment-linux-64.yml").read_text()


@pytest.mark.oldest
def test_pins_stay_until_they_are_updated(cold_conda, world, tmp_path):
    conda, extra = cold_conda, Channel(tmp_path / "extra")
    shutil.copytree(world / "wheels", tmp_path / "wheels")
    conda.configure(channels=[extra.url, conda.channel])

    def release(version):
        for name in ("left", "right"):
            extra.add(name, version)
        extra.index()
        make_wheel(tmp_path / "wheels", "third", version)

    def lock(*arguments):
        with serve(tmp_path / "wheels") as index:  # At a new address each time, so nothing comes from a cache.
            done = conda("gpu-lock", *arguments, "-i", index.url, "--json")
        assert done.status == 0, done
        held = versions(*read(conda))
        return [held[name] for name in ("left", "right", "third")], done.json["changes"]

    release("1")
    lock("left", "right", "--pip", "third", *RTX_3060)
    release("2")
    assert lock("left", "right", "tqdm", "--pip", "third") == (
        ["1", "1", "1"],
        [{"name": "tqdm", "from": None, "to": "4.66 0"}],
    )
    assert lock("--update", "left") == (["2", "1", "1"], [{"name": "left", "from": "1 0", "to": "2 0"}])
    assert lock("--update")[0] == ["2", "2", "2"]
    assert conda("gpu-lock", "--update", "absent", "--json").json["cause"] == "bad-input"


def test_check_tells_whether_the_lock_matches_and_writes_nothing(conda):
    assert conda("gpu-lock", "--check", *RTX_3060, "--json").json["cause"] == "lock-outdated"
    conda("gpu-lock", "tensorflow=2.10", *RTX_3060)
    before = (conda.home / "conda-lock.yml").read_bytes()
    assert conda("gpu-lock", "--check", "tensorflow=2.10", "--gpu", "GTX 1080", "--platform", "linux-64").status == 0
    for arguments, words in (
        (["tensorflow=2.13"], "was made for tensorflow=2.10"),
        (machine(conda, "kepler", "3.0", "470.57.02", "11.4"), "no lock serves kepler"),
    ):
        done = conda("gpu-lock", "--check", *arguments, "--json")
        assert (done.status, done.json["cause"], words in done.json["message"]) == (1, "lock-outdated", True), done
    assert (conda.home / "conda-lock.yml").read_bytes() == before


@pytest.mark.parametrize("text", ["title: mine\n", "@EXPLICIT\nhttps://example.org/linux-64/python-3.10.8-0.conda\n"])
def test_a_file_that_we_did_not_write_is_not_written_over(conda, text):
    (conda.home / "mine.yml").write_text(text)
    assert conda("gpu-lock", *RTX_3060, "-o", "mine.yml", "--json").json["cause"] == "bad-input"
    assert (conda.home / "mine.yml").read_text() == text


@pytest.mark.oldest
def test_windows_and_linux_share_one_stack_and_the_laggard_is_named(conda):
    laptop = machine(conda, "laptop", "8.6", "560.94", "12.6", "win-64")
    done = conda("gpu-lock", *laptop, *machine(conda, "server", "8.0"))
    assert done.status == 0, done
    assert "held back by laptop" in " ".join(done.out.split())
    assert {lock.platform: lock.stacks[0].version for lock in read(conda)} == {"linux-64": "2.10.1", "win-64": "2.10.1"}


def test_machines_that_no_stack_serves_get_the_fewest_locks_and_each_finds_its_own(conda):
    old, new = machine(conda, "K80", "3.7", "470.57.02", "11.4"), machine(conda, "RTX5090", "12.0")
    refusal = conda("gpu-create", "-n", "dl", *old, *new, "--json").json
    assert "No one stack" in refusal["message"]
    assert "gpu-lock" in refusal["alternatives"][0]["note"]
    done = conda("gpu-lock", *old, *new, *machine(conda, "A100", "8.0"), "--json")
    assert done.status == 0, done
    assert "No one stack serves all" in done.json["plans"][0]["warnings"][0]
    files = sorted(path.name for path in conda.home.glob("*conda-lock.yml"))
    assert files == ["sm37-conda-lock.yml", "sm80-conda-lock.yml"]
    both = [word for name in files for word in ("--lockfile", name)]
    for target, name in zip((old, new), files, strict=True):
        plan = conda("gpu-create", "-n", "dl", *both, *target, "--dry-run", "--json").json
        assert plan["frameworks"][0]["version"] == read(conda, name)[0].stacks[0].version
    assert conda("gpu-lock", "--check").status == 0


@pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
def test_an_environment_is_locked_as_it_stands(conda):
    assert conda.create().status == 0
    assert conda("install", "-qy", "-n", "dl", "tqdm").status == 0
    pip = [str(conda.envs / "dl/bin/python"), "-m", "pip", "install", "--isolated", "--no-deps", "einops"]
    assert conda.run([*pip, "-i", conda.variables["PIP_INDEX_URL"]]).status == 0
    done = conda("gpu-lock", "-n", "dl")
    assert done.status == 0, done
    (lock,) = read(conda)
    assert versions(lock).items() >= (conda.versions() | {"einops": "0.8.0", "tensorflow": "2.22.0"}).items()
    assert (lock.request.specs, lock.stacks[0].kernels) == ((f"python={PYTHON}", "tqdm"), "native")


def test_an_export_takes_the_place_only_of_an_export_that_nobody_edited(conda):
    def export(*specs):
        return conda("gpu-lock", "tensorflow=2.10", *specs, *RTX_3060, "--export", ".", "--json")

    mine = conda.home / "requirements-linux-64.txt"
    mine.write_text("# mine\n")
    assert (export().json["cause"], mine.read_text()) == ("bad-input", "# mine\n")
    assert not (conda.home / "conda-lock.yml").exists()
    mine.unlink()
    assert export().status == 0
    mine.write_text(mine.read_text().partition("\n")[2])  # As the released version wrote it.
    assert export("--pip", "einops").status == 0
    mine.write_text(edited := mine.read_text() + "docopt\n")
    assert (export().json["cause"], mine.read_text()) == ("bad-input", edited)


@pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
def test_no_command_cuts_a_lock_to_one_platform(conda):
    linux, windows = machine(conda, "a", "8.6"), machine(conda, "b", "8.6", "581.15", platform="win-64")
    assert conda("gpu-lock", "tensorflow=2.10", *linux, *windows).status == 0
    whole = (conda.home / "conda-lock.yml").read_text()
    assert conda("gpu-create", "--lockfile", "conda-lock.yml", *linux, "--download-only", ".").status == 0
    assert conda("gpu-create", "tqdm", *linux, "--download-only", ".", "--json").json["cause"] == "bad-input"
    assert conda.create().status == 0
    assert conda("gpu-lock", "-n", "dl", "--json").json["cause"] == "bad-input"
    assert (conda.home / "conda-lock.yml").read_text() == whole

    assert conda("gpu-lock", *machine(conda, "c", "7.5")).status == 0
    assert [[gpu.name for each in lock.machines for gpu in each.gpus] for lock in read(conda)] == [["c"], ["b"]]


def test_a_download_leaves_the_files_that_are_in_its_folder(conda):
    def download():
        return conda("gpu-create", "--pip", "einops", *RTX_3060, "--download-only", "stick", "--json")

    for name in ("conda-lock.yml", "wheels/einops-0.8.0-py3-none-any.whl"):
        (mine := conda.home / "stick" / name).parent.mkdir(parents=True, exist_ok=True)
        mine.write_text("# mine")
        assert (download().json["cause"], mine.read_text()) == ("bad-input", "# mine")
        mine.unlink()
    assert (download().status, download().status) == (0, 0)
