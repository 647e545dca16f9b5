"""Measure how a plan's cost grows with the request and with the channel, compared with plain conda's."""

from __future__ import annotations

import json
import random
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from bench import MACHINE, WORKLOADS, Bench, Cost, medians, print_row
from channels import cached_indexes, serving

#: The large requests are drawn from these packages and their dependencies.
POOL_SPECS = "python=3.12 jupyterlab pandas scikit-learn matplotlib dask xarray seaborn sympy"
TENSORFLOW = WORKLOADS[0]


def with_the_request(bench: Bench) -> None:
    records = json.loads(bench.dry_run(*POOL_SPECS.split()).output)["actions"]["LINK"]
    pool = sorted(record["name"] for record in records if not record["name"].startswith(("_", "python")))
    names = random.Random(0).sample(pool, 200)
    ours = [partial(bench.plan, TENSORFLOW.specs, *names[:count], *MACHINE) for count in (20, 200)]
    theirs = [partial(bench.dry_run, *TENSORFLOW.planned_specs.split(), *names[:count]) for count in (20, 200)]
    _compare("200 packages against 20", *ours, *theirs)


def with_the_channel(bench: Bench) -> None:
    """Compare conda-forge's index with one that has nine more copies of each record, under other names."""
    for subdir, index in cached_indexes(bench).items():
        # Keep this process small, because a measured child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as worker:
            for size in 1, 10:
                target = bench.folder / f"served/{size}/{subdir}/repodata.json"
                worker.submit(_multiply, index, target, size).result()
    with serving(bench.folder / "served") as address:
        channels = [["--override-channels", "-c", f"{address}/{size}"] for size in (1, 10)]
        ours = [partial(bench.plan, TENSORFLOW.specs, *MACHINE, channel=channel) for channel in channels]
        theirs = [partial(bench.dry_run, *TENSORFLOW.planned_specs.split(), channel=channel) for channel in channels]
        _compare("a channel ten times the size", *ours, *theirs)


def _compare(case: str, *tasks: Callable[[], Cost]) -> None:
    """Print the growth of time and memory. `tasks` are our small and large runs, and then conda's."""
    small, large, their_small, their_large = medians(*tasks, rounds=2)
    for title, measure in ("time", "seconds"), ("memory", "megabytes"):
        ours = getattr(large, measure) / getattr(small, measure)
        theirs = getattr(their_large, measure) / getattr(their_small, measure)
        print_row(f"growth of {title}, against conda's", case, ours, theirs, 1.0, "times")


def _multiply(source: Path, target: Path, size: int) -> None:
    """Write a repodata file that is `size` times as large as `source`."""
    index = json.loads(source.read_bytes())
    for section in "packages", "packages.conda":
        records = list(index.get(section, {}).items())
        for number in range(1, size):
            prefix = f"copy{number}_"
            for filename, record in records:
                index[section][prefix + filename] = record | {"name": prefix + record["name"]}
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(json.dumps(index, separators=(",", ":")))
