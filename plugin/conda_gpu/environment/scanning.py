"""Check the GPU code that was really installed against the cards."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from .. import fit
from ..catalogue import cuda, filenames
from ..catalogue.frameworks import frameworks
from ..conda_api import downloaded, package_cache
from ..conflicts import Conflict, HoldsNoGpuCode
from ..errors import Cause
from ..facts.binaries import library_facts, scan_libraries, scans_folder
from ..model import Libraries
from ..scanner.ahead import scanning_ahead
from ..wheels import Unpacked
from .fetching import Fetched
from .layout import Layout

#: A smaller library takes less time to read than a process takes to start.
_LARGE = 20 * 2**20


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


def reading_ahead(layout: Layout, fetched: Fetched) -> AbstractContextManager[None]:
    """Read the caches' copies of the large libraries that `installed_conflicts` needs. Linking leaves a core idle."""
    toolkit, cudnn = cuda.runtime_of(layout.lock)
    folder = scans_folder()
    if not (toolkit and folder):
        return nullcontext()
    patterns = [PurePosixPath(each).name for stack in layout.lock.stacks for each in frameworks()[stack.name].binaries]
    patterns += [filenames.pattern(each.name, windows=layout.windows) for each in cuda.libraries(toolkit, cudnn)]
    names = {path: PurePosixPath(name).name for path, name in _large_files(fetched)}
    wanted = {path: name for path, name in names.items() if any(fnmatch(name, f"{each}*") for each in patterns)}
    return scanning_ahead(wanted, folder)


def _large_files(fetched: Fetched) -> Iterator[tuple[Path, str]]:
    """Yield each large file of the fetched packages, with its path inside its package."""
    for wheel in fetched.wheels.values():
        if isinstance(wheel, Unpacked):
            numbered = enumerate(wheel.members)
            yield from ((wheel.folder / str(number), each.name) for number, each in numbered if each.size >= _LARGE)
    for record in filter(None, map(package_cache.cached, fetched.changes.added("conda"))):
        folder = Path(record.extracted_package_dir)
        yield from ((folder / name, name) for name, size in downloaded.contents(folder).items() if size >= _LARGE)
