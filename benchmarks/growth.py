"""Measure how a plan's cost grows with the request and with the channel, compared with plain conda's."""

from __future__ import annotations

import json
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench import MACHINE, WORKLOADS, Bench, Cost, medians, print_row

#: The large requests are drawn from these packages and their dependencies.
POOL_SPECS = "python=3.12 jupyterlab pandas scikit-learn matplotlib dask xarray seaborn sympy"
TENSORFLOW = WORKLOADS[1]


def with_the_request(bench: Bench) -> None:
    records = json.loads(bench.dry_run(*POOL_SPECS.split()).output)["actions"]["LINK"]
    pool = sorted(record["name"] for record in records if not record["name"].startswith(("_", "python")))
    names = random.Random(0).sample(pool, 200)
    ours = [partial(bench.plan, TENSORFLOW.specs, *names[:count], *MACHINE) for count in (20, 200)]
    theirs = [partial(bench.dry_run, *TENSORFLOW.planned_specs.split(), *names[:count]) for count in (20, 200)]
    _compare("200 packages against 20", *ours, *theirs)


def with_the_channel(bench: Bench) -> None:
    """Compare conda-forge's index with one that has nine more copies of each record, under other names."""
    bench.dry_run("python")
    for state in (bench.folder / "pkgs/cache").glob("*.info.json"):
        url = json.loads(state.read_text()).get("url", "")
        if "conda-forge" not in url:
            continue
        index = state.with_name(state.name.replace(".info", ""))
        subdir = "noarch" if "noarch" in url else "linux-64"
        # Keep this process small, because a measured child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as worker:
            for size in 1, 10:
                target = bench.folder / f"served/{size}/{subdir}/repodata.json"
                worker.submit(_multiply, index, target, size).result()
    with _serving(bench.folder / "served") as address:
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


@contextmanager
def _serving(folder: Path) -> Iterator[str]:
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
