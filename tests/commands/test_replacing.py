"""What is at the prefix before gpu-create, and what is there after it fails."""

import pytest

from conda_gpu.environment.changing.target import TargetPrefix
from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, PYTHON, SITE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
CREATE = ("gpu-create", "-n", "dl", f"python={PYTHON}", "--gpu", "RTX 3060")


@pytest.fixture
def notes(conda):
    """Return a file of the user's, in an environment that plain conda made."""
    assert conda("create", "-qy", "-n", "dl", f"python={PYTHON}").status == 0
    path = conda.envs / "dl" / "notes.txt"
    path.write_text("mine")
    return path


def test_an_existing_environment_is_replaced_only_after_a_yes(conda, notes):
    assert conda(*CREATE, "--json").json["cause"] == "environment-exists"
    assert conda(*CREATE, "--dry-run").status == 0
    assert "Replace it" in conda.spawn(*CREATE, stdin="\n").out
    assert "cudnn" not in conda.versions()
    prefix = notes.parent
    (prefix / "conda-meta/pinned").write_text("python <3\n")
    (prefix / SITE / "sitecustomize.py").write_text("raise SystemExit")
    prefix.chmod(0o2750)
    before = prefix.stat()

    done = conda.spawn(*CREATE, "--no-check", stdin="y\n")
    assert (done.status, notes.read_text(), "cudnn" in conda.versions()) == (0, "mine", True), done
    assert (prefix.stat().st_ino, prefix.stat().st_mode) == (before.st_ino, before.st_mode)
    # Files that would change how the new environment behaves are moved aside.
    (kept,) = prefix.glob("conda-gpu-kept/*")
    assert (str(kept) in done.err, (kept / "conda-meta/pinned").read_text()) == (True, "python <3\n")
    assert (kept / SITE / "sitecustomize.py").exists()
    assert conda.python("dl", "import tensorflow").status == 0
    assert conda.folders() == ["dl"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["impossible"], "conflict"),
        (["fails-to-link"], "install-failed"),
        (["--pip", "fails-to-install"], "install-failed"),
    ],
)
def test_a_failure_leaves_the_old_environment_or_nothing(conda, notes, arguments, cause):
    before = conda.versions()
    for name in ("dl", "fresh"):
        done = conda.create(*arguments, name=name)
        assert (done.status, done.json["cause"]) == (1, cause), done
    assert (notes.read_text(), conda.versions(), conda.folders()) == ("mine", before, ["dl"])
    assert conda.python("dl", "print('runs')").out == "runs\n"


def test_a_corrupt_download_leaves_the_old_environment(conda, notes, tmp_path):
    make_wheel(tmp_path / "wheels", "never-cached", "1.0")
    with serve(tmp_path / "wheels", corrupts=1000) as index:
        done = conda.create("--pip", "never-cached", PIP_EXTRA_INDEX_URL=index.url)
    assert (done.status, done.json["cause"], notes.read_text()) == (1, "download-failed", "mine")


def test_a_failed_self_test_keeps_a_new_environment_and_rolls_back_a_replacement(conda, notes):
    # The miniature TensorFlow imports and finds its libraries, and cannot train.
    done = conda(*CREATE, "-y", "--json")
    assert (done.status, done.json["check"]["status"], done.json["rolled_back"]) == (1, "failed", True)
    assert notes.read_text() == "mine"
    done = conda("gpu-create", "-n", "fresh", *CREATE[3:], "-y")
    assert done.status == 1
    assert "The check failed" in done.out
    assert "cudnn" in conda.versions("fresh")


def test_a_folder_that_is_not_an_environment_is_never_replaced(conda):
    (conda.envs / "dl").mkdir()
    (conda.envs / "dl" / "thesis.tex").touch()
    assert conda.create().json["cause"] == "environment-exists"
    assert (conda.envs / "dl" / "thesis.tex").exists()


def test_two_commands_on_one_prefix_do_not_interleave(conda):
    with TargetPrefix(conda.envs / "dl").claimed():
        assert conda.create(spawn=True).json["cause"] == "environment-busy"
        assert conda.spawn("create", "-y", "-n", "dl", "tqdm", "--json").json["cause"] == "environment-busy"
    assert conda.create().status == 0
