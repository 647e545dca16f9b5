"""Read the binaries of a plan's packages before anything is linked, and find out whether the plan must change."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from conda.models.match_spec import MatchSpec

from .. import fit
from ..catalogue.cuda import runtime_of
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.packages import NUMPY_1, by_project
from ..catalogue.ranges import contains
from ..errors import Alternative, Cause, Refusal
from ..facts.cache import FactsCache, Reading
from ..facts.linkage import module_for_numpy_1
from ..facts.locks import facts_of_other, under_frameworks
from ..facts.packages import is_gpu_project, is_nvidias, uses_cuda, with_cublas_supplied, with_metadata, with_row
from ..facts.wheels import read_files
from ..model import GpuFacts, Libraries, Lock, Package
from .links import unlinkable
from .package_files import PackageFiles

#: How often a plan is made again because of what its packages turned out to need. Each time may cost a download.
MAX_ROUNDS = 8


class ReadPackages:
    """What one command has learnt from the binaries of packages. Each is known by its name and its file name."""

    def __init__(self) -> None:
        #: None stands for a package that has no part in using the GPU.
        self._facts: dict[tuple[str, str], GpuFacts | None] = {}
        self._readings: dict[tuple[str, str], Reading] = {}

    def facts_of(self, package: Package) -> GpuFacts | None:
        """Return the best facts at hand of a package that is no framework."""
        key = _key(package)
        return self._facts[key] if key in self._facts else facts_of_other(package)

    def needs_numpy_1(self, package: Package) -> bool:
        reading = self._readings.get(_key(package))
        return reading is not None and reading.needs_numpy_1

    def wheels_by_name(self) -> dict[str, GpuFacts]:
        return {name: facts for (name, file), facts in self._facts.items() if facts and file.endswith(".whl")}

    def take_from(self, lock: Lock) -> None:
        """Take over what was read when a lock was made."""
        for package in lock.managed_by("pip"):
            if package.facts and package.facts.evidence == "binary" and package.facts.modules:
                self._facts[_key(package)] = package.facts

    def applied_to(self, lock: Lock) -> Lock:
        """Return a lock in which each package that has been read has those facts."""
        packages = [replace(each, facts=self._facts.get(_key(each), each.facts)) for each in lock.packages]
        return replace(lock, packages=with_cublas_supplied(packages))

    def unread(self, lock: Lock, packages: Iterable[Package], *, unlikely: bool = False) -> list[Package]:
        """Return those of a lock's packages that may hold GPU code, and have not been read.

        A conda package that does not depend on CUDA is returned only with `unlikely`.
        """
        if lock.request.cpu or not any(machine.gpus for machine in lock.machines):
            return []
        described = {manager: under_frameworks(lock, manager) for manager in ("conda", "pip")}
        requested = {MatchSpec(spec).name.lower() for spec in lock.request.specs}

        def has_binaries(package: Package) -> bool:
            if package.manager == "pip":
                return _is_binary_wheel(package)
            if "/noarch/" in package.url:
                return False
            # A C library that declares no CUDA has at most an optional plugin for it, as UCX and Open MPI do.
            is_used_directly = package.name in requested or "python" in package.dependencies
            return uses_cuda(package) or (unlikely and is_used_directly)

        return [
            package
            for package in packages
            if _key(package) not in self._readings
            and package.name not in described[package.manager]
            and has_binaries(package)
            and not is_nvidias(package)
        ]

    def read(self, lock: Lock, packages: Sequence[Package], files: PackageFiles) -> bool:
        """Read some of a lock's packages, downloading them if need be. Say whether the lock must be planned again."""
        cache = FactsCache()
        found = {_key(package): reading for package in packages if (reading := cache.reading(package))}
        missing = [package for package in packages if _key(package) not in found]
        for package, own in zip(missing, files.of(missing), strict=True):
            needs_numpy_1 = package.manager == "pip" and module_for_numpy_1(own) is not None
            found[_key(package)] = Reading(read_files(f"{package.name} {package.version}", own), needs_numpy_1)
            if not files.is_installed(package):  # An installed file may have been changed.
                cache.put_reading(package, found[_key(package)])
        self._readings |= found
        for package in packages:
            complete = with_row if package.manager == "pip" else with_metadata
            facts = complete(package, found[_key(package)].facts)
            self._facts[_key(package)] = facts and replace(facts, needs_numpy_1=self.needs_numpy_1(package))
        numpy = by_project(lock.packages).get("numpy")
        if numpy and not contains(NUMPY_1, numpy.version) and any(map(self.needs_numpy_1, packages)):
            return True
        keys = set(map(_key, packages))
        pairs = zip(lock.packages, self.applied_to(lock).packages, strict=True)
        return any(_changes_the_plan(lock, before.facts, now.facts) for before, now in pairs if _key(now) in keys)

    def check_links(self, lock: Lock, names: Iterable[str], files: PackageFiles) -> bool:
        """Check that some wheels can link to their framework. Say whether the lock must be planned again."""
        lock = self.applied_to(lock)
        wheels = {package.name: package for package in lock.managed_by("pip")}
        found = list(unlinkable(lock, [wheels[name] for name in names], files))
        for package, facts in found:
            self._facts[_key(package)] = facts
        return bool(found)


def gave_up() -> Refusal:
    message = f"The plan was made {MAX_ROUNDS} times, and each time one of its packages turned out not to fit."
    return Refusal(Cause.CONFLICT, message, [Alternative("Ask for an older release of the GPU packages with --pip.")])


def _key(package: Package) -> tuple[str, str]:
    return package.name, package.filename


def _is_binary_wheel(package: Package) -> bool:
    known = gpu_package(package.name)
    if not package.filename.endswith(".whl") or (known and known.only_if_requested):
        return False
    # Some releases of GPU packages have binaries in a wheel for any platform, and some are empty placeholders.
    return not package.filename.endswith("-any.whl") or is_gpu_project(package)


def _changes_the_plan(lock: Lock, planned: GpuFacts | None, read: GpuFacts | None) -> bool:
    """Say whether the facts that were `read` of a package overturn a plan that was made with the `planned` ones."""
    if read is None:
        return False
    if planned is None:
        return True
    if read.cpu_build:
        return not planned.cpu_build
    return fit.conflict([read], Libraries(*runtime_of(lock)), lock.machines) is not None
