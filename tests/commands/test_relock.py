"""Locking a lock's request again: for a colleague with another card, and with no specs."""

import shlex
import shutil

import pytest

from conda_gpu import lockfile
from support.sources import Projects, commit
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, PYTHON

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature Python runs on Linux")


@pytest.fixture
def conda(conda):
    """Return a conda in a project that has a source, a wheel by its path, a variable and a constraint."""
    Projects(conda.home).write("mine", folder="library", requires=["einops"])
    wheel = make_wheel(conda.home / "elsewhere", "own", "1.0")
    (conda.home / "limits.txt").write_text("absl-py<2\n")
    pip = f"[mine @ ./library, {wheel}, absl-py, -c limits.txt]"
    text = f"dependencies:\n- python={PYTHON}\n- pytorch\n- tqdm\n- pip: {pip}\nvariables: {{SEED: 7}}\n"
    (conda.home / "environment.yml").write_text(text)
    return conda


def besides_the_stack(path):
    lock = lockfile.loads(path.read_text(), str(path))[0]
    names = {each.name for each in (*lock.packages, *lock.deferred)} & {"mine", "own", "absl-py", "tqdm"}
    return sorted(names), lock.variables, lock.request.constraints, lock.tied


def test_the_command_that_a_refusal_offers_keeps_every_requirement(conda):
    assert conda("gpu-lock", "-f", "environment.yml", "--gpu", "RTX 3060").status == 0
    theirs = conda.home / "conda-lock.yml"
    text, expected = theirs.read_text(), besides_the_stack(theirs)
    assert len(expected[0]) == 4
    (conda.home / "environment.yml").unlink()
    mine = ("--gpu", "RTX 3060", "--driver", "535.104.05")
    install = ("gpu-create", "-n", "dl", *mine, "--no-check", "-y", "--json", "--lockfile")
    note = conda(*install, "conda-lock.yml").json["alternatives"][0]["note"]
    done = conda(*shlex.split(note.partition(": conda ")[2]), *mine)
    assert done.status == 0, done
    assert (besides_the_stack(conda.home / "local-conda-lock.yml"), theirs.read_text()) == (expected, text)
    assert conda(*install, "local-conda-lock.yml").json["frameworks"][0]["version"] == "2.10.0"
    assert conda.python("dl", "import mine, own, tqdm").status == 0


def test_a_source_outlasts_changes_and_relocking_until_it_is_removed(conda):
    assert conda.create("--driver", "535.104.05", "-f", "environment.yml").status == 0
    own_lock = conda.envs / "dl" / lockfile.LOCK_PATH
    expected = besides_the_stack(own_lock)
    change = ("-n", "dl", "--no-check", "--json")
    assert conda("install", "-qy", "-n", "dl", "pandas=1").status == 0
    assert conda("gpu-update", *change).status == 0
    shutil.copy(own_lock, conda.home)
    assert conda("gpu-lock", "--update").status == 0
    assert besides_the_stack(conda.home / "conda-lock.yml") == besides_the_stack(own_lock) == expected

    assert conda("gpu-remove", "mine", *change).json["removed"] == ["einops", "mine"]
    assert (conda.python("dl", "import mine").status, "mine" in besides_the_stack(own_lock)[0]) == (1, False)
    assert conda("gpu-install", "--revision", "0", *change).status == 0
    assert conda.python("dl", "import mine").status == 0


def test_another_tools_lock_has_no_request_to_start_from(conda):
    assert conda("gpu-lock", "pytorch", "--gpu", "RTX 3060", "--export", ".").status == 0
    done = conda("gpu-lock", "--from", "explicit-linux-64.txt", "--gpu", "RTX 3060", "--json")
    assert (done.json["cause"], "another tool" in done.json["message"]) == ("bad-input", True)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_repository_moves_only_when_it_is_updated_and_can_go_back(conda):
    def publish(text):
        folder = Projects(conda.home).write("tool", folder="repository")
        (folder / "tool/__init__.py").write_text(f"print({text!r})")
        commit(folder)
        return f"git+{folder.as_uri()}"

    def after(*command):
        done = conda(*command, "-n", "dl", "--no-check", "--json")
        assert done.status == 0, done
        return conda.python("dl", "import tool").out.strip(), [each["name"] for each in done.json["changes"]]

    assert conda.create("tqdm", "--pip", publish("first"), "--pip", "./library").status == 0
    publish("second")
    shutil.rmtree(conda.home / "library")
    assert after("gpu-update", "tqdm") == ("first", [])
    assert after("gpu-update", "tool") == ("second", ["tool"])
    publish("third")
    assert after("gpu-update") == ("third", ["tool"])
    assert after("gpu-install", "--revision", "0") == ("first", ["tool"])
    assert conda("gpu-install", "-n", "dl", "--list-revisions", "--json").json["unlocked"] == []
