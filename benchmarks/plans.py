"""Time plans, refusals and what the plugin adds to other commands, against plain conda."""

from __future__ import annotations

import json
import shutil
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import CONDA, MACHINE, ROUNDS, Bench, Cost, Workload, medians, print_row
from channels import serving, write_sharded

from support import standin

CAPABILITIES = ("6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0")

# Times what the plugin adds to any conda command: its import, its argument parsers, and the hooks that always run.
OVERHEAD_SCRIPT = """
import argparse, sys, time
import conda.cli.main, conda.cli.conda_argparse, conda.cli.helpers, conda.plugins.manager
from conda.base.context import context
context.__init__()
conda.cli.helpers.add_parser_channels(argparse.ArgumentParser())
context.plugin_manager  # Load every plugin outside the timing. Ours is then unloaded, to be timed alone.
for name in [name for name in sys.modules if name.startswith("conda_gpu")]:
    del sys.modules[name]
start = time.perf_counter()
from conda_gpu import plugin
for command in plugin.conda_subcommands():
    command.configure_parser(argparse.ArgumentParser())
list(plugin.conda_settings())
for hook in plugin.conda_pre_commands():
    if "list" in hook.run_for:
        hook.action("list")
print(time.perf_counter() - start)
"""


def plans(bench: Bench, workload: Workload, uv: str) -> None:
    def plan() -> Cost:
        return bench.plan(*workload.specs.split(), *MACHINE)

    def first_plan() -> Cost:
        shutil.rmtree(bench.folder / "pkgs/conda-gpu", ignore_errors=True)
        return plan()

    dry, first, again, cold, warm = medians(
        lambda: bench.dry_run(*workload.planned_specs.split()),
        first_plan,
        plan,
        partial(_compile, bench, workload, uv, "--no-cache"),
        partial(_compile, bench, workload, uv),
        rounds=3,
    )
    target = 1.5 if "--pip" in workload.specs else 1.0
    print_row("first plan", workload.title, first.seconds, (dry + cold).seconds, target)
    print_row("repeated plan", workload.title, again.seconds, (dry + warm).seconds, target)
    print_row("peak memory of a plan", workload.title, (first + again).megabytes, None, 600, "MB")


def sharded(bench: Bench, workload: Workload, uv: str) -> None:
    """Plan on a sharded channel that is 30 ms away. A first plan starts with no index of either kind."""
    write_sharded(bench, bench.folder / "sharded")
    with serving(bench.folder / "sharded", latency=0.03) as address, Bench(bench.folder / "far") as far:

        def first(task: Callable[[], Cost]) -> Cost:
            shutil.rmtree(far.folder / "pkgs", ignore_errors=True)
            return task()

        for solver in ("libmamba", "rattler"):
            channel = ["--override-channels", "-c", address, "--solver", solver]
            ours = partial(far.plan, *workload.specs.split(), *MACHINE, channel=channel)
            theirs = partial(far.dry_run, *workload.planned_specs.split(), channel=channel)
            compiling = partial(_compile, far, workload, uv)
            tasks = [partial(first, ours), ours, partial(first, theirs), theirs, partial(compiling, "--no-cache")]
            our_first, our_again, dry_first, dry_again, cold, warm = medians(*tasks, compiling, rounds=3)
            print_row("first plan on shards", solver, our_first.seconds, (dry_first + cold).seconds, 1.0)
            print_row("repeated plan on shards", solver, our_again.seconds, (dry_again + warm).seconds, 1.0)


def _compile(bench: Bench, workload: Workload, uv: str, *options: str) -> Cost:
    wheels = bench.folder / "wheels.txt"
    wheels.write_text("\n".join(workload.documented_wheels.split()))
    python = workload.documented_specs.split()[0].partition("=")[2]
    return bench.run(uv, "pip", "compile", *options, "--python", sys.executable, "--python-version", python, wheels)


def refusals(bench: Bench) -> None:
    for case, refused, offered in (
        ("the card is too new", ["tensorflow=1.15"], ["tensorflow=2.4"]),
        ("two specs clash", ["tensorflow=2.10", "pandas>=3"], ["tensorflow=2.14", "pandas>=3"]),
        ("many releases clash", ["tensorflow=2.12", "protobuf>=6"], ["tensorflow=2.20", "protobuf>=6"]),
    ):
        ours, plan = medians(partial(bench.plan, *refused, *MACHINE, status=1), partial(bench.plan, *offered, *MACHINE))
        print_row("refusal, against a plan of its alternative", case, ours.seconds, plan.seconds, 1.5)


def machine_files(bench: Bench) -> None:
    many = _write_machine_files(bench.folder, 1000)
    few = _write_machine_files(bench.folder, 10)
    large, small = medians(lambda: bench.plan(*many), lambda: bench.plan(*few))
    print_row("plan for 1,000 machine files, against 10", "10 kinds", large.seconds, small.seconds, 1.5)


def commands(bench: Bench) -> None:
    driver = standin.variables(standin.build(bench.folder / "driver")) | {"CONDA_OVERRIDE_CUDA": None}
    ours, theirs = medians(lambda: bench.run(*CONDA, "gpu-info", **driver), lambda: bench.run(*CONDA, "info", **driver))
    print_row("`conda gpu-info`, against `conda info`", "stand-in driver", ours.seconds, theirs.seconds, 1.0)
    times = [float(bench.run(sys.executable, "-c", OVERHEAD_SCRIPT).output) for _ in range(3 * ROUNDS)]
    print_row("added to any other conda command", "", statistics.median(times) * 1000, None, 10, "ms")


def _write_machine_files(folder: Path, count: int) -> list[str]:
    """Write `count` machine files with ten kinds of card, and return the options that name them."""
    options = []
    for number in range(count):
        card = CAPABILITIES[number % len(CAPABILITIES)]
        driver = {"version": "580.95.05", "cuda": "13.0"}
        gpus = [{"name": f"sm {card}", "compute_capability": card}]
        path = folder / f"node{number}.json"
        path.write_text(json.dumps({"format": 1, "platform": "linux-64", "driver": driver, "gpus": gpus}))
        options += ["--machine", str(path)]
    return options
