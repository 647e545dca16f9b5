"""Check the GPU code that was really installed against the cards."""

from __future__ import annotations

from .. import fit
from ..catalogue import cuda
from ..catalogue.frameworks import frameworks
from ..conflicts import Conflict, HoldsNoGpuCode
from ..errors import Cause
from ..facts.binaries import library_facts, scan_libraries
from ..model import Libraries
from .layout import Layout


def installed_conflicts(layout: Layout) -> list[Conflict]:
    """Read the libraries of the frameworks and the runtime, and judge them for the lock's cards."""
    toolkit, cudnn = cuda.runtime_of(layout.lock)
    if not toolkit:
        return []
    conflicts = []
    facts = []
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
