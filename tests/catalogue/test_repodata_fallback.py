"""The channels can still be read and solved after conda changes the private methods that we read an index with."""

from types import SimpleNamespace

import pytest
from conda.core.subdir_data import SubdirData
from conda.models.match_spec import MatchSpec

from conda_gpu.conda_api import repodata, settings, solver
from conda_gpu.conda_api.index import ChannelIndex
from support.channel import Channel

pytestmark = pytest.mark.oldest


class ChangedSubdirData:
    """Stands for a later conda's SubdirData. Its public query works, and one of the methods that we use has changed."""

    def __init__(self, channel, changes):
        data = SubdirData(channel)
        names = ("query", "repo_fetch", "_get_base_url", "_process_raw_repodata")
        members = {name: getattr(data, name) for name in names} | changes
        vars(self).update({name: member for name, member in members.items() if member is not None})


@pytest.fixture
def channel(tmp_path):
    channel = Channel(tmp_path)
    channel.add("tool", "1", depends=["core"])
    channel.add("tool", "2", depends=["core 2.*"])
    channel.add("core", "2", subdir="noarch")
    return channel.index()


def test_this_conda_needs_no_fallback(channel):
    assert repodata.Subdir(f"{channel.url}/linux-64").read_by_name


@pytest.mark.parametrize(
    "changes",
    [
        {"_process_raw_repodata": None},
        {"_process_raw_repodata": lambda repodata: {}},
        {"_process_raw_repodata": lambda repodata, state: {}},
        {"_process_raw_repodata": lambda repodata, state: {"_package_records": []}},
        {"_get_base_url": None},
        {"repo_fetch": None},
    ],
    ids=["removed", "other arguments", "other keys", "no records", "no base url", "no fetcher"],
)
def test_the_public_query_gives_the_same_records_and_solution(channel, monkeypatch, changes):
    def outcome():
        index = ChannelIndex([channel.url])
        records = [record.dump() for name in ("tool", "core", "absent") for record in index.matching(name)]
        return records, sorted(record.fn for record in solver.solve(index, [MatchSpec("tool")], ()))

    with settings.targeting("linux-64", None, None):
        expected = outcome()
        changed = SimpleNamespace(SubdirData=lambda channel: ChangedSubdirData(channel, changes))
        monkeypatch.setattr(repodata, "subdir_data", changed)
        assert not repodata.Subdir(f"{channel.url}/linux-64").read_by_name
        assert outcome() == expected
    assert (len(expected[0]), expected[1]) == (3, ["core-2-0.tar.bz2", "tool-2-0.tar.bz2"])
