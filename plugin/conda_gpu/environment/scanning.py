"""Check the GPU code that was really installed against the cards."""

from __future__ import annotations

import json
from pathlib import Path

from .. import fit
from ..catalogue import cuda
from ..catalogue.frameworks import frameworks
from ..conflicts import Conflict, HoldsNoGpuCode
from ..errors import Cause
from ..facts.binaries import library_facts, scan_libraries
from ..facts.locks import gpu_packages
from ..model import Libraries
from .layout import Layout


def installed_conflicts(layout: Layout) -> list[Conflict]:
    """Read the libraries of the frameworks, the GPU packages and the runtime, and judge them for the lock's cards."""
    toolkit, cudnn = cuda.runtime_of(layout.lock)
    if not toolkit:
        return []
    conflicts = []
    facts = library_facts(scan_libraries(_files_of_gpu_packages(layout)))
    for stack in layout.lock.stacks:
        framework = frameworks()[stack.name]
        files = layout.binaries(framework.binaries)
        own = library_facts(scan_libraries(files))
        facts += own
        if files and not own:
            conflicts.append(Conflict(Cause.CPU_BUILD, HoldsNoGpuCode(f"{framework.title} {stack.version}")))
    runtime_files = [layout.library(each.name) for each in cuda.libraries(toolkit, cudnn)]
    facts += library_facts(scan_libraries([path for path in runtime_files if path]), is_runtime=True)
    conflicts += fit.conflicts(facts, Libraries(), layout.lock.machines)
    return list(dict.fromkeys(conflicts))


def _files_of_gpu_packages(layout: Layout) -> list[Path]:
    """Return the libraries of the user's own GPU packages. The code is often in a package such as libxgboost."""
    stems = [package.name.removeprefix("py-").removesuffix("-gpu") for package in gpu_packages(layout.lock)]
    files = []
    for package in layout.lock.managed_by("conda"):
        if any(stem in package.name for stem in stems):
            record = layout.prefix / "conda-meta" / f"{package.name}-{package.version}-{package.build}.json"
            files += json.loads(record.read_text(encoding="utf-8"))["files"]
    return [layout.prefix / name for name in files if ".so" in name or name.endswith((".dll", ".pyd"))]
