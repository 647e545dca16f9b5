"""Asks Slurm's sinfo which kinds of node the cluster has.

Slurm describes a node's GPUs as generic resources (GRES), such as `gpu:a100:4`.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import Alternative, Cause, Refusal

#: The seconds to wait for sinfo, which retries for a long time if it cannot reach Slurm's controller.
TIME_LIMIT = 30

#: If the GRES does not name the card, nodes that look alike may differ. Up to this many are probed one by one.
MAX_PROBED_SINGLY = 8

# A star marks a node that does not respond.
_OUT_OF_SERVICE = re.compile(r"^(down|drain|fail|future|inval|maint|unknown)|\*$")


@dataclass(frozen=True)
class NodeKind:
    """The nodes that have the same type of GPU and the same features."""

    #: The GRES to request, such as `gpu:a100`, or `gpu` if it has no type. Empty if Slurm knows of no GPU.
    gres: str
    nodes: tuple[str, ...]
    partitions: tuple[str, ...]
    #: The nodes of other kinds that Slurm could allocate for this GRES in these partitions. A job must exclude them.
    excluded: tuple[str, ...]
    #: The state of the nodes if none of them accepts jobs, and otherwise None.
    outage: str | None

    @property
    def title(self) -> str:
        title = f"Node {self.nodes[0]}"
        if len(self.nodes) > 1:
            title += f" and {len(self.nodes) - 1} more like it"
        if self.gres:
            title += f" ({self.gres})"
        return title


@dataclass(frozen=True)
class _Row:
    """One node in one partition."""

    node: str
    partition: str
    outage: str | None
    gres: tuple[str, ...]
    features: frozenset[str]

    def offers(self, gres: str) -> bool:
        return not gres or gres in self.gres or (gres == "gpu" and bool(self.gres))


def ask_kinds(partitions: Sequence[str]) -> list[NodeKind]:
    """Return the kinds of node in `partitions`. If that is empty, use all partitions that the user may use."""
    # A hidden partition can still be asked for by name.
    return read_kinds(_sinfo(["--all"] if partitions else []), partitions)


def read_kinds(listing: str, partitions: Sequence[str]) -> list[NodeKind]:
    """Group the nodes in sinfo's output into kinds. Nodes with no GPU count only if no node has one."""
    rows = []
    for line in listing.splitlines():
        fields = line.strip().split("|")
        if len(fields) == 6:
            rows.append(_parse_row(*fields))
    _require_partitions(rows, partitions)
    if partitions:
        rows = [row for row in rows if row.partition in partitions]

    gpu_rows = [row for row in rows if row.gres]
    groups = defaultdict(list)
    for row in gpu_rows or rows:
        for gres in row.gres or ("",):
            groups[gres, row.features].append(row)
    kinds = []
    for (gres, _), members in groups.items():
        kinds += [_kind(gres, group, rows) for group in _split_unnamed(gres, members)]
    return kinds


def _require_partitions(rows: list[_Row], partitions: Sequence[str]) -> None:
    known = sorted({row.partition for row in rows})
    if not known:
        raise Refusal(Cause.NO_GPU, "Slurm lists no node that you may use.")
    for name in partitions:
        if name not in known:
            hint = Alternative("The word after --slurm is read as a partition, so put packages before --slurm.")
            raise Refusal(Cause.BAD_INPUT, f"Slurm has no partition {name!r}. It has {', '.join(known)}.", [hint])


def _split_unnamed(gres: str, members: list[_Row]) -> list[list[_Row]]:
    """Split nodes that have the same GRES and features, so that probing one node of each group is enough."""
    by_node = defaultdict(list)
    for row in members:
        by_node[row.node].append(row)
    names_the_card = ":" in gres
    if names_the_card or len(by_node) > MAX_PROBED_SINGLY:
        return [members]
    return list(by_node.values())


def _kind(gres: str, members: list[_Row], rows: list[_Row]) -> NodeKind:
    working = [row for row in members if not row.outage]
    nodes = dict.fromkeys(row.node for row in members)
    partitions = dict.fromkeys(row.partition for row in working or members)
    excluded = {row.node for row in rows if row.partition in partitions and row.offers(gres) and row.node not in nodes}
    outage = None if working else members[0].outage
    return NodeKind(gres, tuple(nodes), tuple(partitions), tuple(sorted(excluded)), outage)


def _parse_row(node: str, partition: str, availability: str, state: str, gres: str, features: str) -> _Row:
    outage = None
    if _OUT_OF_SERVICE.search(state):
        outage = "not responding" if state.endswith("*") else state.rstrip("~#!%$@^-")
    elif availability != "up":
        outage = f"in a partition whose state is {availability}"
    return _Row(node, partition, outage, _gpu_types(gres), frozenset(features.split(",")))


def _gpu_types(gres: str) -> tuple[str, ...]:
    """Return the GPU types in a GRES list such as `gpu:v100:4(S:0,1),gpu:2,shard:8`."""
    found = []
    for entry in re.sub(r"\(.*?\)", "", gres).split(","):
        name, *rest = (part for part in entry.split(":") if part != "no_consume")
        count = rest.pop() if rest and rest[-1].isdigit() else "1"
        if name == "gpu" and count != "0":
            found.append(":".join([name, *rest]))
    return tuple(dict.fromkeys(found))


def _sinfo(options: list[str]) -> str:
    missing = [name for name in ("sinfo", "srun") if not shutil.which(name)]
    if missing:
        alternatives = [
            Alternative("Run this on the cluster's login node, with its Slurm module loaded."),
            Alternative("Or save `conda gpu-info --json` on a compute node, and give that file with --machine."),
        ]
        raise Refusal(Cause.BAD_INPUT, f"--slurm needs Slurm, and {missing[0]} is not on PATH.", alternatives)
    try:
        done = subprocess.run(
            ["sinfo", "--noheader", "--Node", "--format=%N|%R|%a|%T|%G|%f", *options],
            # The SINFO_ variables change what sinfo prints.
            env={name: value for name, value in os.environ.items() if not name.startswith("SINFO_")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        problem = f"it gave no answer in {TIME_LIMIT} seconds"
    except OSError as error:
        problem = str(error)
    else:
        if not done.returncode:
            return done.stdout
        problem = " ".join(done.stderr.strip().splitlines()[-2:]) or f"exit status {done.returncode}"
    raise Refusal(Cause.BAD_INPUT, f"sinfo could not list the cluster's nodes: {problem.rstrip('.')}.")
