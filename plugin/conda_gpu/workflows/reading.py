"""Read the binaries of a plan's wheels before anything is linked, and find out whether the plan must change."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from .. import fit
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.gpu_packages import gpu_package
from ..conda_api import progress
from ..environment.fetching import check_addresses
from ..errors import Alternative, Cause, Refusal
from ..facts.cache import FactsCache
from ..facts.locks import facts_of_other
from ..facts.packages import row_facts
from ..facts.wheels import read_wheel
from ..model import GpuFacts, Libraries, Lock, Package
from ..wheels import Unpacked, WheelIndex, is_cached, unpacking

#: How often a plan is made again because of what its wheels turned out to need. Each time may cost a download.
MAX_ROUNDS = 8


class ReadWheels:
    """The facts of the wheels that one command has read."""

    def __init__(self) -> None:
        #: By name and file name. None stands for a wheel that has no part in using the GPU.
        self._facts: dict[tuple[str, str], GpuFacts | None] = {}

    def facts_of(self, package: Package) -> GpuFacts | None:
        """Return the best facts at hand of a package that is no framework."""
        key = (package.name, package.filename)
        return self._facts[key] if key in self._facts else facts_of_other(package)

    def by_name(self) -> dict[str, GpuFacts]:
        return {name: facts for (name, _), facts in self._facts.items() if facts}

    def take_from(self, lock: Lock) -> None:
        """Take over what was read when a lock was made."""
        for package in lock.managed_by("pip"):
            if package.facts and package.facts.evidence == "binary" and package.facts.modules:
                self._facts[package.name, package.filename] = package.facts

    def applied_to(self, lock: Lock) -> Lock:
        """Return a lock in which each wheel that has been read has those facts."""
        packages = [
            replace(each, facts=self._facts.get((each.name, each.filename), each.facts)) for each in lock.packages
        ]
        return replace(lock, packages=tuple(packages))

    def unread(self, lock: Lock, packages: Iterable[Package]) -> list[Package]:
        """Return those of a lock's packages that may hold GPU code, and have not been read."""
        if lock.request.cpu or not any(machine.gpus for machine in lock.machines):
            return []
        of_frameworks = _of_frameworks(lock)
        return [
            package
            for package in packages
            if _has_binaries(package)
            and package.name not in of_frameworks
            and not package.name.startswith("nvidia-")
            and (package.name, package.filename) not in self._facts
        ]

    def read(self, lock: Lock, packages: Sequence[Package], index: WheelIndex) -> bool:
        """Download and read some of a lock's wheels. Say whether the lock must be planned again."""
        cache = FactsCache()
        found = {}
        missing = []
        for package in packages:
            try:
                found[package.name] = cache.get(package.sha256)
            except KeyError:
                missing.append(package)
        for package, wheel in _unpacked(missing, index):
            found[package.name] = read_wheel(f"{package.name} {package.version}", wheel)
            cache.put(wheel.sha256, found[package.name])
        for package in packages:
            self._facts[package.name, package.filename] = _with_row(package, found[package.name])
        return any(_changes_the_plan(lock, package, self.facts_of(package)) for package in packages)


def gave_up() -> Refusal:
    message = (
        f"The plan was made {MAX_ROUNDS} times, and each time one of its wheels turned out not to fit this machine."
    )
    return Refusal(Cause.CONFLICT, message, [Alternative("Ask for an older release of the GPU packages with --pip.")])


def _has_binaries(package: Package) -> bool:
    if package.manager != "pip" or not package.filename.endswith(".whl"):
        return False
    # Some releases of GPU packages have binaries in a wheel for any platform, and some are empty placeholders.
    return not package.filename.endswith("-any.whl") or _is_gpu_project(package)


def _is_gpu_project(package: Package) -> bool:
    known = gpu_package(package.name)
    return known is not None and any(row.code for row in known.releases)


def _of_frameworks(lock: Lock) -> set[str]:
    """Return the frameworks' own wheels, with their companions and all below them. The catalogue describes those."""
    wheels = {package.name: package for package in lock.managed_by("pip")}
    waiting = [name for name in wheels if framework_of(name)]
    waiting += [companion.name for stack in lock.stacks for companion in frameworks()[stack.name].companions]
    reached = set()
    while waiting:
        name = waiting.pop()
        if name in wheels and name not in reached:
            reached.add(name)
            waiting += wheels[name].dependencies
    return reached


def _unpacked(packages: Sequence[Package], index: WheelIndex) -> list[tuple[Package, Unpacked]]:
    if not packages:
        return []
    check_addresses(packages, index)
    absent = [package for package in packages if not is_cached(index, package)]
    with unpacking(index, packages) as wait, progress.download_bar("wheels to read", absent) as advance:
        files = wait(advance)
    return [(package, wheel) for package in packages if isinstance(wheel := files[package.name], Unpacked)]


def _with_row(package: Package, read: GpuFacts | None) -> GpuFacts | None:
    """Add to what a wheel's binaries show what only its row can know."""
    row, known = row_facts(package), gpu_package(package.name)
    if row is None or known is None:
        if read is None and _is_gpu_project(package):
            return GpuFacts(f"{package.name} {package.version}", "binary", cpu_build=True)
        return read
    if known.optional_libraries or (read is None and not row.code):
        return row
    if read is None:
        return replace(row, evidence="binary", code=(), cpu_build=True, needs=Libraries(), static_cuda=None)
    needs = Libraries(read.needs.cuda or row.needs.cuda, read.needs.cudnn or row.needs.cudnn)
    return replace(
        read,
        needs=needs,
        built_for=row.built_for or read.built_for,
        defect=row.defect,
        modules=row.modules or read.modules,
    )


def _changes_the_plan(lock: Lock, package: Package, facts: GpuFacts | None) -> bool:
    if facts is None:
        return False
    row = row_facts(package)
    if row is None:
        return True  # The plan was made without knowing that this wheel uses the GPU.
    if facts.cpu_build:
        return not row.cpu_build
    return fit.conflict([facts], Libraries(*runtime_of(lock)), lock.machines) is not None
