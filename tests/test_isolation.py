"""The tests can reach no real environment, kernel or setting."""

import gc
import logging
import os
import sys
from pathlib import Path

import pytest
from conda.base.context import context

from conda_gpu.environment import kernels
from support.channel import Channel
from support.real_conda import Conda, InProcessConda

pytestmark = pytest.mark.oldest


@pytest.mark.parametrize("kind", [Conda, InProcessConda])
def test_a_conda_that_a_test_starts_knows_only_its_own_home(kind, channel_url, index, cache, tmp_path):
    conda = kind(tmp_path / "home", channel_url, index.url, cache)
    info = conda("info", "--json").json
    places = [info["root_prefix"], info["default_prefix"], *info["envs_dirs"], *info["config_files"]]
    assert [place for place in places if not Path(place).is_relative_to(conda.home)] == []
    assert info["pkgs_dirs"] == [str(conda.cache)]


def test_a_command_in_process_leaves_the_process_as_it_was(channel_url, index, cache, tmp_path):
    def state():
        streams = [(stream, os.fstat(number).st_ino) for number, stream in enumerate((sys.stdin, sys.stdout))]
        logging_state = [(each.level, each.handlers[:]) for each in (logging.root, logging.getLogger("conda"))]
        return dict(os.environ), Path.cwd(), sys.argv[:], streams, logging_state, gc.get_threshold()

    conda = InProcessConda(tmp_path / "home", channel_url, index.url, cache)
    before = state()
    assert conda("gpu-lock", "tensorflow=2.10", "--gpu", "8.6", "--platform", "linux-64", "-vv", MINE="1").status == 0
    assert state() == before
    assert not Path(context.root_prefix).is_relative_to(conda.home)
    assert (context.verbosity, channel_url in context.channels) == (0, False)


def test_a_command_in_process_remembers_nothing_of_the_one_before(index, cache, tmp_path):
    """The channel's name stays the same, while its address, its packages and the loaded plugins change."""
    conda = InProcessConda(tmp_path / "home", "lab", index.url, cache)
    for place, version in (("first", "1.0"), ("second", "2.0"), ("second", "3.0")):
        channel = Channel(tmp_path / place / "lab", "noarch")
        channel.add("tool", version)
        channel.index()
        conda.configure(channel_alias=(tmp_path / place).as_uri())
        done = conda("create", "-n", "dl", "lab::tool", "--dry-run", "--json")
        assert [each["version"] for each in done.json["actions"]["LINK"]] == [version], done
    assert conda("--no-plugins", "gpu-templates").status == 2
    assert conda("gpu-templates").status == 0


def test_the_tests_own_process_knows_only_a_scratch_home():
    context.__init__()
    home = Path.home()
    assert home.name.startswith("conda-gpu-tests")
    places = [context.root_prefix, *context.envs_dirs, *context.pkgs_dirs, *context.config_files]
    places.append(kernels.choose(home / "dl", Path(sys.executable)).folder)
    assert [place for place in places if not Path(place).is_relative_to(home)] == []
    assert os.environ["PIP_CONFIG_FILE"] == os.devnull
