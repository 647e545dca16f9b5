"""What needs no running cluster: sinfo's listings, GRES names and the options."""

import pytest

from conda_gpu.errors import Cause, Refusal
from conda_gpu.machine import Cluster, choose, choose_machines, sinfo, slurm
from conda_gpu.machine.srun import Outcome

LISTING = """\
c1|cpu|up|idle|(null)|avx2
g1|gpu|up|mixed|gpu:v100:4(S:0,1),shard:8|avx2,ib
g1|short|down|mixed|gpu:v100:4(S:0,1),shard:8|avx2,ib
g2|gpu|up|down*|gpu:v100:2|ib,avx2
g3|gpu|up|idle~|gpu:v100:4|avx2,ib,nvlink
g4|gpu|up|drained|gpu:t4:1,gpu:a100:2|(null)
g5|gpu|up|allocated|gpu:2|(null)
"""


def test_nodes_are_told_apart_by_gres_and_features():
    kinds = sinfo.read_kinds(LISTING, [])
    assert [(kind.gres, kind.nodes, kind.excluded, kind.outage) for kind in kinds] == [
        ("gpu:v100", ("g1", "g2"), ("g3",), None),
        ("gpu:v100", ("g3",), ("g1", "g2"), None),
        ("gpu:t4", ("g4",), (), "drained"),
        ("gpu:a100", ("g4",), (), "drained"),
        ("gpu", ("g5",), ("g1", "g2", "g3", "g4"), None),
    ]
    assert {"--partition=gpu", "--gres=gpu:v100:1", "--exclude=g3"} <= set(Cluster().launcher(kinds[0]))


@pytest.mark.parametrize(("gres", "count", "kinds"), [("gpu:2", 3, 3), ("gpu:t4:2", 3, 1), ("gpu:2", 9, 1)])
def test_nodes_whose_card_slurm_does_not_name_are_each_probed(gres, count, kinds):
    found = sinfo.read_kinds("".join(f"g{number}|gpu|up|idle|{gres}|(null)\n" for number in range(count)), [])
    assert len(found) == kinds
    assert all(len(kind.nodes) + len(kind.excluded) == count for kind in found)


def test_where_no_node_has_gres_every_node_counts():
    (kind,) = sinfo.read_kinds(LISTING, ["cpu"])
    assert kind.nodes == ("c1",)
    assert [word for word in Cluster().launcher(kind) if "gres" in word] == []


@pytest.mark.parametrize(
    ("capability", "names"),
    [
        ("7.0", "v100 tesla_v100 V100-SXM2-32GB v100-32 titanv"),
        ("7.5", "t4 rtx2080ti geforce_rtx_2080_ti 2080ti"),
        ("8.0", "a100 a100_80gb a100-40 nvidia_a100-sxm4-80gb a100_3g.20gb"),
        ("9.0", "h100 nvidia_h100_80gb_hbm3"),
        (None, "tesla volta pascal titan rtx mi250 1g.10gb rtx6000 big"),
    ],
)
def test_gres_names(capability, names):
    cards = {name: slurm.card_in_gres(f"gpu:{name}") for name in names.split()}
    assert {name: card and str(card.capability) for name, card in cards.items()} == dict.fromkeys(cards, capability)


def survey(monkeypatch, listing):
    monkeypatch.setattr(slurm, "ask_kinds", lambda partitions: sinfo.read_kinds(listing, []))
    return slurm.survey(Cluster())


def test_a_kind_that_is_neither_probed_nor_named_is_reported(monkeypatch):
    (machine,) = survey(monkeypatch, "g1|gpu|up|down|gpu:t4:1|a\ng2|gpu|up|maint|gpu:big:1|b\n")
    assert "Node g2 (gpu:big) was not probed: it is maint. It is left out" in machine.notes[-1]


def test_a_cluster_with_no_gpu_is_refused(monkeypatch):
    answer = '{"machine": {"format": 1, "platform": "linux-64"}, "notes": ["No NVIDIA driver is installed."]}'
    monkeypatch.setattr(slurm, "run_all", lambda jobs: [Outcome("c1", 0, answer)])
    with pytest.raises(Refusal, match="On node c1: No NVIDIA driver") as caught:
        survey(monkeypatch, "c1|cpu|up|idle|(null)|(null)\n")
    assert caught.value.cause is Cause.NO_GPU


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--slurm"], "sinfo is not on PATH"),
        (["--account", "lab"], "Add --slurm"),
        (["--slurm", "--time", "soon"], "--time is 'soon'"),
        (["--slurm", "--slurm-wait", "0"], "--slurm-wait is '0'"),
        (["--slurm", "--srun-option", "hostname"], "--srun-option is 'hostname'"),
    ],
)
def test_bad_options_are_refused(conda, arguments, words):
    done = conda("gpu-info", *arguments, "--json", PATH=str(conda.home))
    assert (done.status, done.json["cause"]) == (1, "bad-input"), done
    assert words in done.json["message"]


def test_files_with_the_same_text_are_parsed_once_and_keep_their_names(monkeypatch):
    parsed, read = [], choose.read_computers
    monkeypatch.setattr(choose, "read_computers", lambda name, text: parsed.append(text) or read(name, text))
    files = [(name, "GPU 0: Tesla T4 (UUID: GPU-1)\n") for name in ("a", "b", "c")]
    found = choose_machines(files=files, gpus=[], driver=None, platform=None, glibc=None)
    assert ([machine.label for machine in found], len(parsed)) == (["a", "b", "c"], 1)
    assert all(f"as {machine.label} does not show its system" in machine.notes[0] for machine in found)
