"""Benchmark the plugin against other tools, and print the table of docs/speed.md. Linux only.

The installs need micromamba on PATH and 20 GB of disk, and take 20 minutes.
"""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import folders
import growth
import large
import plans
from bench import CONDA, FORGE, WORKLOADS, Bench
from installs import installs

PARTS = ("installs", "plans", "sharded", "large", "commands", "growth")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the workloads with this in their titles")
    args = parser.parse_args()
    parts = args.parts or PARTS
    unknown = set(parts) - set(PARTS)
    if unknown:
        parser.error(f"there is no part {unknown.pop()}")
    if "installs" in parts and not shutil.which("micromamba"):
        parser.error("the installs need micromamba on PATH")
    workloads = [each for each in WORKLOADS if args.k.lower() in each.title.lower()]

    print(f"On {os.cpu_count()} cores, at load {os.getloadavg()[0]:.1f}.\n")
    print("| Work | Case | conda-gpu | Against | Ratio | Target |\n| --- | --- | --- | --- | --- | --- |", flush=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with Bench(scratch / "tools") as tools, Bench(scratch / "plans") as bench:
            tools.run(*CONDA, "create", "-qy", "-p", tools.folder / "env", *FORGE, "uv")
            uv = str(tools.folder / "env/bin/uv")
            if "installs" in parts:
                for workload in workloads:
                    installs(scratch, workload, uv)
            if "plans" in parts:
                for workload in workloads:
                    plans.plans(bench, workload, uv)
                plans.refusals(bench)
                plans.machine_files(bench)
            if "sharded" in parts:
                plans.sharded(bench, WORKLOADS[0], uv)
            if "large" in parts:
                large.fleet(bench)
                large.many_wheels(bench)
                large.old_export(bench)
            if "commands" in parts:
                plans.commands(bench)
                folders.reading_code()
            if "growth" in parts:
                growth.with_the_request(bench)
                growth.with_the_channel(bench)


if __name__ == "__main__":
    main()
