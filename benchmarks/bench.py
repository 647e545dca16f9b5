"""Define the workloads, measure commands with isolated caches, and print the rows of the results table."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from conda_gpu.wheels import pip_settings

CONDA = [sys.executable, "-m", "conda"]
FORGE = ["--override-channels", "-c", "conda-forge"]
MACHINE = ["--gpu", "RTX 3060", "--driver", "580.95.05", "--glibc", "2.36"]
ROUNDS = 5

# The stand-in driver and the shards come from the tests.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))


@dataclass(frozen=True)
class Workload:
    title: str
    #: The request that is given to gpu-create.
    specs: str
    #: The conda packages that the framework's own instructions install.
    documented_specs: str
    #: The wheels that those instructions install, with the version caps that they need today.
    documented_wheels: str
    #: The conda part of the plugin's plan, written as a request for plain conda.
    planned_specs: str


WORKLOADS = (
    Workload(
        "newest TensorFlow",
        "tensorflow",
        "python=3.12 pip",
        "tensorflow[and-cuda]",
        "python pip cuda-version=12.9 cudnn cuda-libraries cuda-nvcc-tools numpy protobuf grpcio",
    ),
    Workload("PyTorch", "pytorch", "python=3.12 pip", "torch numpy", "python pip numpy"),
    Workload("PyTorch with vllm", "pytorch --pip vllm", "python=3.12 pip", "vllm", "python=3.14 pip numpy ffmpeg"),
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    #: The peak memory use.
    megabytes: float
    output: str = ""

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.seconds + other.seconds, max(self.megabytes, other.megabytes))


class Bench:
    """Runs and measures commands. Every tool's cache starts empty, inside `folder`."""

    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir(parents=True)
        # pip's settings may name local wheels, which uv would not see. So every tool gets only pip's main index.
        index = pip_settings().index_url
        kept = ("PIP_CERT", "PIP_DEFAULT_TIMEOUT")
        inherited = {k: v for k, v in os.environ.items() if k in kept or not k.startswith(("PIP_", "UV_"))}
        self.variables = inherited | {
            "CONDA_PKGS_DIRS": str(folder / "pkgs"),
            "MAMBA_ROOT_PREFIX": str(folder / "mamba"),
            "PIP_CACHE_DIR": str(folder / "pip"),
            "UV_CACHE_DIR": str(folder / "uv"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": index,
            "UV_DEFAULT_INDEX": index,
            "UV_PYTHON_DOWNLOADS": "never",
            # Fetch each channel's index once, skip driver detection, and keep out of the user's `conda env list`.
            "CONDA_LOCAL_REPODATA_TTL": "7200",
            "CONDA_OVERRIDE_CUDA": "13.0",
            "CONDA_REGISTER_ENVS": "false",
        }

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, *command: object, status: int = 0, **variables: str | None) -> Cost:
        """Measure a command, and exit if its status is not `status`. A variable that is given as None is unset."""
        merged = {name: value for name, value in (self.variables | variables).items() if value is not None}
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), env=merged, stdout=out, stderr=errors)
            _, wait_status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(wait_status)
            out.seek(0)
            errors.seek(0)
            if process.returncode != status:
                sys.exit(f"{' '.join(map(str, command))[:300]} failed:\n{out.read()[-2000:]}{errors.read()[-2000:]}")
            return Cost(seconds, usage.ru_maxrss / 1024, out.read())

    def run_conda(self, *arguments: object, **variables: str | None) -> Cost:
        return self.run(*CONDA, *arguments, *FORGE, **variables)

    def plan(self, *arguments: object, status: int = 0, channel: Sequence[str] = FORGE) -> Cost:
        return self.run(*CONDA, "gpu-create", *arguments, "-n", "dl", "--dry-run", "--json", *channel, status=status)

    def dry_run(self, *specs: str, channel: Sequence[str] = FORGE) -> Cost:
        return self.run(*CONDA, "create", *specs, "-n", "dl", "--dry-run", "--json", *channel)


def medians(*tasks: Callable[[], Cost], rounds: int = ROUNDS) -> list[Cost]:
    """Return each task's median time and peak memory. The tasks take turns, after one round that fills the caches."""
    for task in tasks:
        task()
    results = [[task() for task in tasks] for _ in range(rounds)]
    return [
        Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))
        for costs in zip(*results, strict=True)
    ]


def print_row(work: str, case: str, ours: float, theirs: float | None, target: float | None, unit: str = "s") -> None:
    """Print one result. `target` is the limit for the ratio to `theirs`, or without `theirs`, for `ours` itself."""
    value = ours / theirs if theirs else ours
    against = _format(theirs, unit) if theirs else ""
    ratio = f"{value:.2f}" if theirs else ""
    verdict = ""
    if target is not None:
        verdict = f"{target:g}" if theirs else f"{target:g} {unit}"
        if value > target:
            verdict += ", missed"
    print(f"| {work} | {case} | {_format(ours, unit)} | {against} | {ratio} | {verdict} |", flush=True)


def _format(figure: float, unit: str) -> str:
    if figure >= 100:
        return f"{figure:.0f} {unit}"
    decimals = 2 if unit == "times" else 1
    return f"{figure:.{decimals}f} {unit}"
