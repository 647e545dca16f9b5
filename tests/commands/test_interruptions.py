"""Whenever a command is killed, the old environment or the new one is found whole."""

import random
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from signal import SIGTERM, raise_signal

import pytest

from conda_gpu.environment.changing.ownership import Ownership
from conda_gpu.environment.changing.target import TargetPrefix
from support import interrupted
from support.channel import Channel
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
OPTIONS = ("-n", "dl", "tensorflow=2.22", "tqdm", f"python={PYTHON}", "--gpu", "RTX 3060", "--no-check", "-qy")
SIGNALS = ["SIGKILL", "SIGKILL", "SIGKILL", "SIGINT", "SIGTERM"]


def without_kept(contents):
    return {path: content for path, content in contents.items() if "/conda-gpu-kept/" not in path}


@pytest.mark.parametrize(
    ("command", "seed", "count"), [("gpu-create", 1, 16), ("gpu-create", 2, 16), ("gpu-install", 3, 10)]
)
def test_an_interrupted_replacement_leaves_the_old_or_the_new(conda, tmp_path, command, seed, count):
    prefix, saved = conda.envs / "dl", tmp_path / "saved"
    assert conda.create("tensorflow=2.20").status == 0
    (prefix / "notes.txt").write_text("mine")
    old = conda.contents()
    shutil.copytree(prefix, saved, symlinks=True)

    def run(signal, number):
        shutil.rmtree(prefix)
        shutil.copytree(saved, prefix, symlinks=True)
        return conda.run(
            [sys.executable, interrupted.__file__, str(conda.envs), signal, str(number), command, *OPTIONS]
        )

    assert run("SIGKILL", 0).status == 0
    new = set(without_kept(conda.contents()))
    steps = (conda.envs / "steps").read_text().split()
    # The renames decide the outcome, so half of the interruptions come at a rename or just after one.
    renames = sorted({n + after for n, step in enumerate(steps, 1) if step == "os.rename" for after in (0, 1)})
    choose = random.Random(seed)
    points = {*renames[-2:], *choose.sample(renames, count // 2 - 2)}
    points |= set(choose.sample(sorted(set(range(1, len(steps))) - points), count - len(points)))

    outcomes = []
    for number in sorted(points):
        signal = choose.choice(SIGNALS)
        run(signal, number)
        with TargetPrefix(prefix).claimed():  # As the next command does.
            pass
        # What a killed command wrote in its last moments cannot be proved to be its own, and is set aside.
        found = without_kept(conda.contents()) if signal == "SIGKILL" or command == "gpu-create" else conda.contents()
        assert found == old or set(found) == new, (signal, number)
        assert (prefix / "notes.txt").read_text() == "mine"
        version = conda.python("dl", "import tensorflow; tensorflow.opened(); print(tensorflow.__version__)").out
        assert version == ("2.20.0\n" if found == old else "2.22.0\n"), (signal, number)
        assert conda.folders() == ["dl"], (signal, number)
        outcomes.append(version)
    assert len(set(outcomes)) == 2, "some points fall on each side of the moment of success"


@pytest.mark.oldest
def test_a_ctrl_c_that_something_swallows_still_keeps_the_old_environment(tmp_path):
    site = TargetPrefix(tmp_path / "dl")
    (site.prefix / "conda-meta").mkdir(parents=True)
    (site.prefix / "notes.txt").write_text("mine")
    with pytest.raises(KeyboardInterrupt), site.claimed(), site.changing(Ownership(site.prefix)) as journal:
        journal.remove(["notes.txt"])
        with suppress(KeyboardInterrupt):
            raise_signal(SIGTERM)
        site.accept(journal)
    assert (site.prefix / "notes.txt").read_text() == "mine"


def test_a_killed_first_install_is_cleared_away_by_plain_conda_too(conda):
    arguments = [str(conda.envs / "dl"), "SIGKILL", "80", "gpu-create", *OPTIONS]
    assert conda.run([sys.executable, interrupted.__file__, *arguments]).status == -9
    left = conda.contents()
    assert any("libcu" in path for path in left)
    for reading in (["list"], ["install", "tqdm", "--dry-run"], ["gpu-create", "--gpu", "8.6", "--dry-run"]):
        assert "was interrupted" in conda.spawn(*reading, "-n", "dl").err
    assert conda.contents() == left
    done = conda.spawn("create", "-qy", "-n", "dl", "tqdm", f"python={PYTHON}")
    assert (done.status, "What it installed is now removed" in done.err) == (0, True), done
    assert not list((conda.envs / "dl" / "lib").glob("libcu*"))
    assert conda.folders() == ["dl"]


def test_what_cannot_fit_on_the_disk_is_refused_before_any_download(conda, tmp_path):
    channel = Channel(tmp_path / "channel")
    archive = channel.add("huge", "1.0")
    channel.records["linux-64"][archive.name]["size"] = 1 << 50
    done = conda.create("huge", "-c", channel.index().url)
    assert (done.status, done.json["cause"]) == (1, "disk-full")
    assert not list(conda.cache.glob("huge*"))


def test_a_disk_that_fills_up_leaves_the_old_environment(conda, tmp_path):
    if not shutil.which("unshare") or conda.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", tmp_path]).status:
        pytest.skip("needs a mount namespace, for a small disk")
    # Zeros compress so well that the check of free space before the download passes.
    make_wheel(tmp_path / "wheels", "zeros", "1.0", files={"zeros.bin": bytes(150 << 20)})
    script = """
        mount -t tmpfs -o size=120m none "$0"
        "$@" --pip tensorflow==2.20.0 >/dev/null && echo mine >"$0/dl/notes.txt"
        "$@" --pip zeros | grep -o 'No space left' | head -1
        cat "$0/dl/notes.txt"; ls -d "$0"/*/ "$0"/.[a-z]*/ 2>/dev/null
        "$0/dl/bin/python" -c 'import tensorflow; print(tensorflow.__version__)'
    """
    create = conda.command("gpu-create", "-n", "dl", f"python={PYTHON}", "--gpu", "8.6", "--no-check", "-y", "--json")
    done = conda.run(
        ["unshare", "-rm", "sh", "-c", script, str(conda.envs), *create], PIP_FIND_LINKS=str(tmp_path / "wheels")
    )
    assert done.out.splitlines() == ["No space left", "mine", f"{Path(conda.envs)}/dl/", "2.20.0"], done
