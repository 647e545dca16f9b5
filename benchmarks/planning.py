"""What a plan and the plugin's mere presence cost, beside plain conda in the same run. `python dev.py bench`."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time

CONDA = [sys.executable, "-m", "conda"]
DRY_RUN = ["-n", "benchmark", "--dry-run", "--json", "--override-channels", "-c", "conda-forge"]
MACHINE = ["--gpu", "RTX 3060", "--driver", "580.95.05"]
#: Ours, and what someone who knew the versions would ask of conda for the same conda half.
REQUESTS = {
    "TensorFlow 2.8": (["tensorflow=2.8"], "python=3.10 pip cudatoolkit=11.8 cudnn=8 numpy=1 protobuf=3.19 h5py grpcio"),
    "newest TensorFlow": ([], "python pip cuda-version=12.9 cudnn cuda-libraries cuda-nvcc-tools numpy protobuf grpcio"),
}
ROUNDS = 5

# All that another command pays: importing the plugin, building its command lines, and the hooks that every command meets.
PRESENCE = """
import argparse, time
import conda.cli.main, conda.cli.conda_argparse, conda.cli.helpers, conda.plugins.manager
from conda.base.context import context
context.__init__()
conda.cli.helpers.add_parser_channels(argparse.ArgumentParser())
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


def main() -> None:
    print(f"Medians of {ROUNDS} alternating runs, on {os.cpu_count()} cores, at load {os.getloadavg()[0]:.1f}.")
    for title, (ours, theirs) in REQUESTS.items():
        commands = [[*CONDA, "gpu-create", *ours, *MACHINE, *DRY_RUN], [*CONDA, "create", *theirs.split(), *DRY_RUN]]
        rounds = [[measure(command) for command in commands] for _ in range(ROUNDS + 1)][1:]  # The first fills caches.
        plan, plain = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
        memory = max(each[0][1] for each in rounds)
        print(f"{title}: plan {plan:.2f} s, conda create {plain:.2f} s, ratio {plan / plain:.2f}, peak {memory:.0f} MB")
    times = [float(subprocess.check_output([sys.executable, "-c", PRESENCE])) for _ in range(3 * ROUNDS)]
    print(f"Added to any other conda command: {statistics.median(times) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
