"""Holds the GPU code that was really installed against the cards. It needs no GPU and runs nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..catalogue import cuda, rules
from ..catalogue.drivers import driver_runs, minimum_driver
from ..catalogue.frameworks import frameworks
from ..catalogue.tables import table
from ..conda_api import settings
from ..errors import Cause
from ..model import Finding, Machine, Severity
from ..scanner import LibraryCode, exempt, needed_ptx, support
from ..scanner.remembered import scan_remembered
from ..storage import Cache
from .guard.holds import gpu_packages
from .layout import Layout

_THREADS = 4


def scan_installed(layout: Layout, severity: Severity = "error") -> tuple[Finding, ...]:
    toolkit, cudnn = cuda.runtime_of(layout.lock)
    if not toolkit:
        return ()
    findings: list[Finding] = []
    runtime = scan_libraries(list(filter(None, (layout.library(each.name) for each in cuda.libraries(toolkit, cudnn)))))
    own = scan_libraries(_of_gpu_packages(layout))
    for stack in layout.lock.stacks:
        framework = frameworks()[stack.name]
        files = layout.binaries(framework.data["binaries"])
        own += (found := scan_libraries(files))
        if files and not any(library.fatbins for library in found):
            message = f"The installed {framework.title} {stack.version} holds no GPU code: it is a CPU build."
            findings.append(Finding(Cause.CPU_BUILD, "error", message, "Take it from another index or channel."))
    for machine in layout.lock.machines:
        for library in (*own, *runtime):
            # NVIDIA's libraries have machine code for all that they need, and their PTX is optional.
            findings += judge(library, machine, severity, ptx_matters=library in own)
    return tuple(dict.fromkeys(findings))


def scan_libraries(files: Sequence[Path]) -> list[LibraryCode]:
    """Those that a card must be able to run. A file that is no library is for the self-test to find."""
    cache = Cache(folder / "scans-v1") if (folder := settings.cache_dir_if_any()) else None
    # Half of the time goes in waiting for the disk.
    with ThreadPoolExecutor(_THREADS) as pool:
        found = pool.map(partial(scan_remembered, cache=cache), dict.fromkeys(path.resolve() for path in files))
        return [library for library in found if library and not exempt(library)]


def _of_gpu_packages(layout: Layout) -> list[Path]:
    """The libraries of the user's own GPU packages. The code is often in a package such as libxgboost."""
    stems = [package.name.removeprefix("py-").removesuffix("-gpu") for package in gpu_packages(layout.lock)]
    files = []
    for package in layout.lock.managed_by("conda"):
        if any(stem in package.name for stem in stems):
            record = layout.prefix / "conda-meta" / f"{package.name}-{package.version}-{package.build}.json"
            files += json.loads(record.read_text(encoding="utf-8"))["files"]
    return [layout.prefix / name for name in files if ".so" in name or name.endswith((".dll", ".pyd"))]


def judge(library: LibraryCode, machine: Machine, severity: Severity, *, ptx_matters: bool) -> Iterator[Finding]:
    for gpu in machine.gpus:
        if support(library, gpu.capability) == "none":
            newest = max(arch.capability for targets, _ in library.fatbins for arch in targets.sass + targets.ptx)
            newer = gpu.capability > newest
            yield Finding(
                Cause.CARD_TOO_NEW if newer else Cause.CARD_TOO_OLD,
                severity,
                f"{library.filename} has no code for {rules.card(gpu)}.",
                f"Ask for {'a newer' if newer else 'an older'} release.",
            )
        elif ptx_matters and (version := needed_ptx(library, gpu.capability)):
            toolkit = table("cuda")["ptx_isa"].get(version)
            if toolkit and not driver_runs(machine, toolkit, full=True):
                driver = minimum_driver(toolkit, windows=machine.windows or machine.wsl, full=True)
                message = f"On {rules.card(gpu)}, {library.filename} needs the driver to compile PTX {version}."
                yield Finding(Cause.DRIVER_TOO_OLD, severity, message, f"Update the driver to {driver} or newer.")
