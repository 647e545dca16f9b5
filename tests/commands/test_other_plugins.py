"""Other plugins' hooks and conda's default packages apply to our commands as to `create` and `install`."""

import pytest

from support.mirror import serve_channel
from support.world import INSTALLABLE, PYTHON

pytestmark = [pytest.mark.oldest, pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages need Linux")]
TERMS = """
from conda import CondaError
from conda.base.context import context
from conda.plugins import hookimpl, types

def check(command):
    print("Checking the terms of service")
    if any("rejected" in channel for channel in context.channels):
        raise CondaError(f"The terms were rejected, so there is no {command}.")

@hookimpl
def conda_pre_commands():
    yield types.CondaPreCommand("terms", check, {"create", "install"})
"""


@pytest.fixture
def terms(tmp_path):
    """Return the variables that load a plugin like Anaconda's terms-of-service plugin."""
    info = tmp_path / "plugins/terms-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: terms\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[conda]\nterms = terms\n")
    (info.parent / "terms.py").write_text(TERMS)
    return {"PYTHONPATH": str(info.parent)}


def test_a_channel_whose_terms_were_rejected_is_never_read(conda, world, terms):
    with serve_channel(world / "channel") as mirror:
        rejected = f"{mirror.origin}/rejected"
        (conda.home / "env.yml").write_text(f"channels: [{rejected}]\ndependencies: [tqdm]\n")
        assert conda.create("-c", rejected).status == 0
        mirror.requests.clear()
        for command, arguments in (
            ("create", ["gpu-create", "-n", "new", "-f", "env.yml"]),
            ("create", ["gpu-create", "-n", "new", "--lockfile", conda.envs / "dl/etc/conda-gpu/conda-lock.yml"]),
            ("create", ["gpu-lock", "-c", rejected]),
            ("install", ["gpu-install", "-n", "dl", "tqdm"]),
        ):
            done = conda.spawn(*arguments, "--gpu", "RTX 3060", "--json", **terms)
            assert (done.status, f"there is no {command}" in done.json["message"]) == (1, True), done
        assert mirror.requests == []
    assert conda.create("--dry-run", spawn=True, **terms).json["success"]


def test_the_default_packages_come_with_a_new_environment(conda):
    def planned(*arguments):
        return {each["name"]: each["version"] for each in conda.create(*arguments, "--dry-run").json["packages"]}

    conda.configure(create_default_packages=["tqdm", "python=3.6", "numpy=1.26"])
    found = planned("numpy>=2")
    assert (found["tqdm"], found["python"], found["numpy"], found["tensorflow"]) == (
        "4.66",
        f"{PYTHON}.8",
        "2.2.6",
        "2.22.0",
    )
    assert "tqdm" not in planned("--no-default-packages")
