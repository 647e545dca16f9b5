"""Time whole installs with cold and warm caches, against conda with pip and micromamba with uv. Each runs once."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

from bench import CONDA, FORGE, MACHINE, Bench, Cost, Workload, medians, print_row


def installs(scratch: Path, workload: Workload, uv: str) -> None:
    specs = workload.documented_specs.split()
    wheels = workload.documented_wheels.split()
    title = workload.title

    def with_conda(bench: Bench, prefix: Path) -> Cost:
        made = bench.run(*CONDA, "create", "-qy", "-p", prefix, *FORGE, *specs)
        return made + bench.run(prefix / "bin/python", "-m", "pip", "install", "-q", *wheels)

    def with_micromamba(bench: Bench, prefix: Path) -> Cost:
        made = bench.run("micromamba", "create", "-qy", "-p", prefix, *FORGE, *specs)
        return made + bench.run(uv, "pip", "install", "-q", "--python", prefix / "bin/python", *wheels)

    def ours(bench: Bench, prefix: Path, *request: object) -> Cost:
        return bench.run(*CONDA, "gpu-create", *request, "-qy", "-p", prefix, "--no-check", *FORGE, *MACHINE)

    conda_cold, conda_warm = _cold_and_warm(scratch, with_conda)
    mamba_cold, mamba_warm = _cold_and_warm(scratch, with_micromamba)

    with Bench(scratch / "install") as bench:
        first, second, third = (bench.folder / name for name in ("first", "second", "third"))
        os.sync()
        cold = ours(bench, first, *workload.specs.split())
        print_row("cold install, against conda + pip", title, cold.seconds, conda_cold, 0.5)
        print_row("cold install, against micromamba + uv", title, cold.seconds, mamba_cold, 0.8)
        os.sync()
        warm = ours(bench, second, *workload.specs.split())
        print_row("second environment, against conda + pip", title, warm.seconds, conda_warm, 0.3)
        locked = ours(bench, third, "--lockfile", first / "etc/conda-gpu/conda-lock.yml")
        print_row("second from a lock, against micromamba + uv", title, locked.seconds, mamba_warm, 1.5)
        print_row(
            "its disk, against the first's", title, _megabytes(third, skip_links=True), _megabytes(first), 0.1, "MB"
        )

        doctor = [*CONDA, "gpu-doctor", "-p", first, *MACHINE]
        (quick,) = medians(lambda: bench.run(*doctor, "--no-check"))
        print_row("`gpu-doctor --no-check`", title, quick.seconds, None, 3)
        print_row("the self-test, on the CPU", title, bench.run(*doctor).seconds - quick.seconds, None, None)


def _cold_and_warm(scratch: Path, install: Callable[[Bench, Path], Cost]) -> tuple[float, float]:
    """Return the seconds that an install takes with empty caches, and then with full ones."""
    with Bench(scratch / "install") as bench:
        os.sync()
        cold = install(bench, bench.folder / "first")
        shutil.rmtree(bench.folder / "first")
        os.sync()
        warm = install(bench, bench.folder / "second")
    return cold.seconds, warm.seconds


def _megabytes(prefix: Path, *, skip_links: bool = False) -> float:
    """Return the disk space of an environment. `skip_links` leaves out files that are hard links to a cache."""
    blocks_by_inode = {}
    for path in prefix.rglob("*"):
        status = path.lstat()
        is_hard_link = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
        if not (skip_links and is_hard_link):
            blocks_by_inode[status.st_ino] = status.st_blocks
    return sum(blocks_by_inode.values()) * 512 / 1e6
