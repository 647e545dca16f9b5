"""What a plan and the plugin's mere presence cost, beside plain conda in the same run. `python dev.py bench`."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONDA = [sys.executable, "-m", "conda"]
DRY_RUN = ["-n", "benchmark", "--dry-run", "--json", "--override-channels", "-c", "conda-forge"]
MACHINE = ["--gpu", "RTX 3060", "--driver", "580.95.05"]
#: Ours, and what someone who knew the versions would ask of conda for the same conda half.
REQUESTS = {
    "TensorFlow 2.8": (
        ["tensorflow=2.8"],
        "python=3.10 pip cudatoolkit=11.8 cudnn=8 numpy=1 protobuf=3.19 h5py grpcio",
    ),
    "newest TensorFlow": (
        [],
        "python pip cuda-version=12.9 cudnn cuda-libraries cuda-nvcc-tools numpy protobuf grpcio",
    ),
}
ROUNDS = 5
KINDS = ("6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0")

# All that another command pays: importing the plugin, building its command lines, and the hooks that always run.
PRESENCE = """
import argparse, sys, time
import conda.cli.main, conda.cli.conda_argparse, conda.cli.helpers, conda.plugins.manager
from conda.base.context import context
context.__init__()
conda.cli.helpers.add_parser_channels(argparse.ArgumentParser())
context.plugin_manager  # Loads conda's own plugins, which is not our cost, and ours, which is forgotten again.
for name in [name for name in sys.modules if name.startswith("conda_gpu")]:
    del sys.modules[name]
start = time.perf_counter()
from conda_gpu import plugin
for command in plugin.conda_subcommands():
    command.configure_parser(argparse.ArgumentParser())
list(plugin.conda_settings())
for hook in plugin.conda_pre_commands():
    hook.action("list")
print(time.perf_counter() - start)
"""


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds of wall time, and peak memory in MB."""
    # Both sides use the cached index, and neither looks for a driver.
    variables = os.environ | {"CONDA_LOCAL_REPODATA_TTL": "3600", "CONDA_OVERRIDE_CUDA": "13.0"}
    start = time.perf_counter()
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:
        assert process.stdout
        document = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    if not document.get("success"):
        sys.exit(f"{' '.join(command)} failed: {document.get('message')}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compare(title: str, command: list[str], baseline: list[str]) -> None:
    rounds = [(measure(command), measure(baseline)) for _ in range(ROUNDS + 1)][1:]  # The first fills the caches.
    ours, theirs = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
    memory = max(each[0][1] for each in rounds)
    print(f"{title}: {ours:.2f} s against {theirs:.2f} s, ratio {ours / theirs:.2f}, peak {memory:.0f} MB", flush=True)


def fleet(folder: Path, count: int) -> list[str]:
    options = []
    for number in range(count):
        card = KINDS[number % len(KINDS)]
        driver, gpus = {"version": "580.95.05", "cuda": "13.0"}, [{"name": f"sm {card}", "compute_capability": card}]
        path = folder / f"node{number}.json"
        path.write_text(json.dumps({"format": 1, "platform": "linux-64", "driver": driver, "gpus": gpus}))
        options += ["--machine", str(path)]
    return options


def main() -> None:
    print(f"Medians of {ROUNDS} alternating runs, on {os.cpu_count()} cores, at load {os.getloadavg()[0]:.1f}.")
    plan = [*CONDA, "gpu-create", *DRY_RUN]
    for title, (ours, theirs) in REQUESTS.items():
        compare(
            f"{title}, against conda create", [*plan, *MACHINE, *ours], [*CONDA, "create", *DRY_RUN, *theirs.split()]
        )
    with tempfile.TemporaryDirectory() as folder:
        compare(
            "1,000 machine files, against 10", [*plan, *fleet(Path(folder), 1000)], [*plan, *fleet(Path(folder), 10)]
        )
    times = [float(subprocess.check_output([sys.executable, "-c", PRESENCE])) for _ in range(3 * ROUNDS)]
    print(f"Added to any other conda command: {statistics.median(times) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
