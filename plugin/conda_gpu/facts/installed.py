"""The facts of packages that are already installed, from their files. This runs none of their code."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.packages import wheel_name
from ..catalogue.ranges import ANY
from ..catalogue.tested_packages import TestedPackage, tested_package, without_build
from ..model import BuiltFor, GpuFacts, Lock, Manager, Package
from ..scanner.imports import linked_libraries
from ..scanner.sources import is_library
from ..scanner.window import Damaged
from .cache import FactsCache, Reading
from .linkage import libraries_among, module_for_numpy_1
from .locks import under_frameworks
from .packages import is_nvidias, uses_cuda
from .wheels import module_names, read_files

#: What conda adds to a project's name for its parts, as in libxgboost, py-xgboost and llama-cpp-python.
_PART = re.compile(r"^(lib|py-)|-(python|avx\d+)$")


@dataclass(frozen=True)
class InstalledPackage:
    """A wheel, or the conda packages of one project, such as py-xgboost with libxgboost."""

    #: The name on the wheel index.
    name: str
    version: str
    manager: Manager
    #: Its files, by their paths from site-packages. A file outside that folder has its path from the prefix.
    files: Mapping[str, Path]
    #: The conda packages that it consists of. The one with the Python module comes first.
    parts: tuple[Package, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def names(self) -> tuple[str, ...]:
        """Return the names under which its package manager knows it."""
        return tuple(part.name for part in self.parts) or (self.name,)

    @property
    def modules(self) -> tuple[str, ...]:
        return module_names(self.files)

    @property
    def is_conda_gpu_build(self) -> bool:
        return any(map(uses_cuda, self.parts))


def other_packages(lock: Lock, asked_for: Collection[str]) -> list[Package]:
    """Leave out NVIDIA's libraries, the frameworks, and what is there only because a framework depends on it."""
    companions = {each.name for framework in frameworks().values() for each in framework.companions}
    below = {"conda": under_frameworks(lock, "conda"), "pip": under_frameworks(lock, "pip")}
    return [
        package
        for package in lock.packages
        if not (framework_of(package.name) or package.name in companions or is_nvidias(package))
        and (package.name not in below[package.manager] or package.name in asked_for)
    ]


def conda_projects(packages: Iterable[Package]) -> list[tuple[Package, ...]]:
    """Group conda's packages by project. The GPU code is often in another package than the Python module."""
    groups = defaultdict(list)
    for package in packages:
        groups[_PART.sub("", without_build(wheel_name(package.name)))].append(package)
    return list(map(tuple, groups.values()))


def conda_package(
    parts: Sequence[Package], prefix: Path, site_packages: Path, files_of: Callable[[Package], Iterable[str]]
) -> InstalledPackage:
    """Describe the conda packages of one project. `files_of` gives a package's paths from the prefix."""
    main = parts[0]
    files = {}
    for part in parts:
        for path in files_of(part):
            _, inside, name = path.partition("site-packages/")
            if inside:
                main = part
                files[name] = site_packages / name
            elif is_library(path):
                files[path] = prefix / path
    others = [part for part in parts if part is not main]
    return InstalledPackage(wheel_name(main.name), main.version, "conda", files, (main, *others))


def read_installed_package(package: InstalledPackage) -> Reading:
    """Read a package's binaries, as those of a wheel are read before an install. Raises Refusal for a damaged one."""
    libraries = libraries_among(package.files)
    libraries = {name: path for name, path in libraries.items() if path.is_file() and not _is_alias(path)}
    if not libraries:
        return Reading(None, needs_numpy_1=False)
    # The cache knows a package by its hash. An installed one may have been changed, so its files stand in for that.
    key = Package(package.name, package.version, package.manager, "", _fingerprint(package.title, libraries))
    cache = FactsCache()
    reading = cache.reading(key)
    if reading is None:
        needs_numpy_1 = package.manager == "pip" and module_for_numpy_1(libraries) is not None
        reading = Reading(read_files(package.title, libraries), needs_numpy_1)
        cache.put_reading(key, reading)
    return reading._replace(facts=replace(reading.facts, modules=package.modules)) if reading.facts else reading


def linked_by(binary: Path) -> tuple[str, ...]:
    """Return the names of the libraries that a binary links to. There are none if it cannot be read."""
    try:
        with binary.open("rb") as stream:
            return linked_libraries(stream)
    except (Damaged, OSError):
        return ()


def with_job(name: str, title: str, facts: GpuFacts | None) -> GpuFacts | None:
    """Add the module and the framework of a package that the self-test has a job for."""
    row = tested_package(name)
    if row is None:
        return facts
    facts = facts or GpuFacts(title, "metadata")
    return replace(
        facts,
        modules=(row.module,),
        built_for=facts.built_for or _framework_of_job(row),
        # DeepSpeed with only its CPU operations built ahead still compiles the others as it runs.
        cpu_build=facts.cpu_build and not (row.source and row.gpu_wheel is None),
    )


def _framework_of_job(row: TestedPackage) -> BuiltFor | None:
    return BuiltFor(row.framework, ANY, links=False) if row.framework else None


def _is_alias(path: Path) -> bool:
    """Tell whether a file is a link to its neighbour, as libx.so is to libx.so.1. Other links lead into a cache."""
    return path.is_symlink() and path.readlink().parent == Path()


def _fingerprint(title: str, libraries: Mapping[str, Path]) -> str:
    digest = hashlib.sha256(title.encode(errors="replace"))
    for name, path in libraries.items():
        status = path.stat()
        digest.update(f"{name} {status.st_size} {status.st_mtime_ns}\n".encode(errors="replace"))
    return digest.hexdigest()
