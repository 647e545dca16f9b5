"""Time whole installs with cold and warm caches, against other installers and against the limit. Each runs once."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import time
from collections.abc import Callable
from pathlib import Path

import requests
from bench import CONDA, FORGE, MACHINE, Bench, Cost, Workload, medians, print_row

from conda_gpu import lockfile
from conda_gpu.lockfile.exports import exports

HERE = Path(__file__).parent
SETTLING_SECONDS = 8
# Reads every library under a folder as an install does. Its peak memory includes the import of conda.
READ_ALL = """
import pathlib, sys
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.facts import linkage, wheels
files = {path.as_posix(): path for path in pathlib.Path(sys.argv[1]).rglob("*.so*") if path.is_file()}
wheels.read_files("all", files)
linkage.module_for_numpy_1(files)
for framework in frameworks().values():
    linkage.missing_symbols(files, framework, [])
"""


def installs(scratch: Path, workload: Workload, uv: str) -> None:
    title = workload.title
    answer = scratch / "answer"
    shutil.rmtree(answer, ignore_errors=True)
    cold, warm, locked = _ours(scratch, workload, answer)

    def with_conda(bench: Bench, prefix: Path) -> Cost:
        made = bench.run_conda("create", "-qy", "-p", prefix, *workload.documented_specs.split())
        return made + bench.run(
            prefix / "bin/python", "-m", "pip", "install", "-q", *workload.documented_wheels.split()
        )

    def with_micromamba(bench: Bench, prefix: Path) -> Cost:
        made = bench.run("micromamba", "create", "-qy", "-p", prefix, "--file", answer / "explicit-linux-64.txt")
        wheels = ["--no-deps", "-r", answer / "requirements-linux-64.txt"]
        return made + bench.run(uv, "pip", "install", "-q", "--python", prefix / "bin/python", *wheels)

    mamba_cold, mamba_warm = _cold_and_warm(scratch, with_micromamba)
    print_row("cold install, against micromamba + uv", title, cold, mamba_cold, 0.9)
    print_row("second from a lock, against micromamba + uv", title, locked, mamba_warm, 1.0)
    with Bench(scratch / "install") as bench:
        _settle()
        limit = bench.run(sys.executable, HERE / "limit.py", answer / "urls.txt", bench.folder / "files")
    print_row("cold install, against the limit", title, cold, limit.seconds, 1.2)
    if "--pip" not in workload.specs:
        conda_cold, conda_warm = _cold_and_warm(scratch, with_conda)
        print_row("cold install, against conda + pip", title, cold, conda_cold, 0.5)
        print_row("second environment, against conda + pip", title, warm, conda_warm, 0.3)


def _ours(scratch: Path, workload: Workload, answer: Path) -> tuple[float, float, float]:
    """Return the seconds of a cold install, a warm one, and one from a lock. Write what they installed to `answer`."""
    title = workload.title

    def install(prefix: Path, *request: object) -> tuple[float, float]:
        """Return the seconds in all, and those of reading binaries."""
        _settle()
        options = ["-qy", "-p", prefix, "--no-check", *FORGE, *MACHINE]
        cost = bench.run(sys.executable, HERE / "timed_reading.py", "gpu-create", *request, *options)
        return cost.seconds, float(cost.output.split()[-1])

    with Bench(scratch / "install") as bench:
        first, second, third = (bench.folder / name for name in ("first", "second", "third"))
        lock = first / lockfile.LOCK_PATH
        cold, cold_reading = install(first, *workload.specs.split())
        warm, warm_reading = install(second, *workload.specs.split())
        locked, _ = install(third, "--lockfile", lock)
        _write_answer(lock, answer)
        print_row("reading binaries, against the cold install", title, cold_reading, cold, 0.05)
        print_row("reading binaries in a warm install", title, warm_reading, None, 0.5)
        memory = bench.run(sys.executable, "-c", READ_ALL, first).megabytes
        print_row("peak memory of reading binaries", title, memory, None, 200, "MB")
        print_row(
            "its disk, against the first's", title, _megabytes(third, skip_links=True), _megabytes(first), 0.1, "MB"
        )

        doctor = [*CONDA, "gpu-doctor", "-p", first, *MACHINE]
        (quick,) = medians(lambda: bench.run(*doctor, "--no-check"))
        print_row("`gpu-doctor --no-check`", title, quick.seconds, None, 3)
        print_row("the self-test, on the CPU", title, bench.run(*doctor).seconds - quick.seconds, None, None)
    return cold, warm, locked


def _write_answer(path: Path, folder: Path) -> None:
    """Write a lock's exports, and the address of each of its files, the largest first."""
    (lock,) = lockfile.loads(path.read_text(), path.name)
    folder.mkdir()
    for name, text in exports(lock).items():
        (folder / name).write_text(text)
    urls = sorted((package.url for package in lock.packages), key=_download_size, reverse=True)
    (folder / "urls.txt").write_text("\n".join(urls))


def _download_size(url: str) -> int:
    with requests.get(url, stream=True, timeout=60) as response:
        return int(response.headers.get("Content-Length", 0))


def _cold_and_warm(scratch: Path, install: Callable[[Bench, Path], Cost]) -> tuple[float, float]:
    """Return the seconds that an install takes with empty caches, and then with full ones."""
    with Bench(scratch / "install") as bench:
        _settle()
        cold = install(bench, bench.folder / "first")
        shutil.rmtree(bench.folder / "first")
        _settle()
        warm = install(bench, bench.folder / "second")
    return cold.seconds, warm.seconds


def _settle() -> None:
    """Give every installer the same start. In a virtual machine, memory that was just freed is quicker to take."""
    os.sync()
    time.sleep(SETTLING_SECONDS)


def _megabytes(prefix: Path, *, skip_links: bool = False) -> float:
    """Return the disk space of an environment. `skip_links` leaves out files that are hard links to a cache."""
    blocks_by_inode = {}
    for path in prefix.rglob("*"):
        status = path.lstat()
        is_hard_link = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
        if not (skip_links and is_hard_link):
            blocks_by_inode[status.st_ino] = status.st_blocks
    return sum(blocks_by_inode.values()) * 512 / 1e6
