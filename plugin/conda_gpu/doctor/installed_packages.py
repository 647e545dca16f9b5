"""Find the installed packages, other than the frameworks, that use the GPU or have a build that does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..catalogue.gpu_packages import gpu_package
from ..catalogue.tested_packages import tested_package, without_build
from ..environment.layout import Layout
from ..environment.package_checks import PackageCheck, is_well_known
from ..errors import Refusal
from ..facts.installed import (
    InstalledPackage,
    conda_package,
    conda_projects,
    other_packages,
    read_installed_package,
    with_job,
)
from ..facts.packages import with_row
from ..model import GpuFacts, Machine, Package, Severity
from ..scanner.sources import is_library
from .visible_packages import PackageCopy, VisiblePackages

_WHEEL_TAGS = {"linux-64": "linux_x86_64", "linux-aarch64": "linux_aarch64", "win-64": "win_amd64"}


@dataclass(frozen=True)
class Examined:
    """An installed package, with what its files show."""

    package: InstalledPackage
    #: None for a package that has no part in using the GPU.
    facts: GpuFacts | None
    #: The user asked for it, or nothing depends on it.
    is_wanted: bool
    #: The metadata of a wheel.
    copy: PackageCopy | None = None
    #: The other packages that own its module's files.
    rivals: tuple[InstalledPackage, ...] = ()
    #: One of those has replaced some of its files.
    is_overwritten: bool = False
    #: Why its binaries cannot be used: some are gone, or cannot be read.
    damage: str | None = None
    needs_numpy_1: bool = False

    @property
    def is_essential(self) -> bool:
        return self.is_wanted or is_well_known(self.package.name)

    @property
    def severity(self) -> Severity:
        """Return how serious a fault in it is. vllm depends on many packages that it seldom uses."""
        return "error" if self.is_essential else "warning"

    @property
    def has_row(self) -> bool:
        """Tell whether the catalogue describes it. The rows are of the wheel index's files, and not of other builds."""
        rows = gpu_package(self.package.name)
        return bool(rows and rows.releases and self.copy and not self.copy.source and "+" not in self.copy.version)

    @property
    def is_gpu_build(self) -> bool:
        """Tell whether it was built for the GPU. Of an overwritten package, only the name may be left to show that."""
        name = self.package.name
        rows = gpu_package(name)
        if not (self.is_overwritten or self.damage):
            return self.facts is not None and not self.facts.cpu_build
        if self.package.manager == "conda":
            return self.package.is_conda_gpu_build
        if name.endswith(("-cpu", "-lite")):
            return False
        has_gpu_rows = bool(rows and any(not row.cpu_only for row in rows.releases))
        return name != without_build(name) or has_gpu_rows or bool(self.facts and self.facts.code)

    @property
    def check(self) -> PackageCheck:
        assert self.facts
        return PackageCheck(self.package.name, self.facts, self.is_essential, self.package.files)


def examine_packages(visible: VisiblePackages, layout: Layout, machine: Machine) -> list[Examined]:
    """Read every package that may use the GPU. `layout` has the installed packages in the form of a lock."""
    found = list(_candidates(visible, layout))
    found = [_with_rivals(each, found) for each in found]
    found = [_with_facts(each, machine) for each in found]
    return [each for each in found if each.facts or each.rivals or each.damage or each.needs_numpy_1]


def _candidates(visible: VisiblePackages, layout: Layout) -> Iterator[Examined]:
    packages = [_with_dependencies(package, visible) for package in layout.lock.packages]
    dependencies = {(package.manager, name) for package in packages for name in package.dependencies}
    wanted = {each.name for each in packages if (each.manager, each.name) not in dependencies}
    wanted.update(visible.installed.history)
    others = other_packages(replace(layout.lock, packages=tuple(packages)), wanted)
    records = visible.installed.records
    for parts in conda_projects(each for each in others if each.manager == "conda" and each.name in records):
        package = conda_package(parts, layout.prefix, layout.site_packages, lambda part: records[part.name].files)
        is_wanted = not wanted.isdisjoint(package.names)
        # The rest are C libraries that another package brought along, such as MKL or Qt.
        if package.name != "python" and (package.modules or package.is_conda_gpu_build):
            yield Examined(package, None, is_wanted)
    for copy in visible.main_copies(each.name for each in others if each.manager == "pip"):
        yield Examined(InstalledPackage(copy.name, copy.version, "pip", copy.contents), None, copy.name in wanted, copy)


def _with_dependencies(package: Package, visible: VisiblePackages) -> Package:
    copy = visible.main_copy(package.name) if package.manager == "pip" else None
    return replace(package, dependencies=dict.fromkeys(copy.dependencies, "*")) if copy else package


def _with_rivals(own: Examined, found: Sequence[Examined]) -> Examined:
    """Add the packages that have installed the same module, and find out whose files are there now."""
    files = own.package.files
    entries = list(filter(_is_entry, files))
    rivals = [
        other
        for other in found
        if other is not own
        and _family(other.package) == _family(own.package)
        and any(other.package.files.get(name) == files[name] for name in entries)
    ]
    if not rivals:
        return own
    if own.copy:
        is_overwritten = any(_has_lost_to(own.copy, other.package) for other in rivals)
    else:
        is_overwritten = any(other.copy and not _has_lost_to(other.copy, own.package) for other in rivals)
    return replace(own, rivals=tuple(other.package for other in rivals), is_overwritten=is_overwritten)


def _family(package: InstalledPackage) -> str:
    """Return the first word of a name. Unrelated packages may share an `__init__.py` too, as that of `tests`."""
    return package.name.partition("-")[0]


def _has_lost_to(copy: PackageCopy, other: InstalledPackage) -> bool:
    """Tell whether a file that both packages have is not of the size that the wheel's RECORD states."""
    shared = {copy.folder / name: size for name, size in copy.record.items() if name in other.files}
    return any(size is not None and path.is_file() and path.stat().st_size != size for path, size in shared.items())


def _with_facts(examined: Examined, machine: Machine) -> Examined:
    package = examined.package
    if examined.is_overwritten:
        theirs = {name for rival in examined.rivals for name in rival.files}
        package = replace(package, files={name: path for name, path in package.files.items() if name not in theirs})
    try:
        read, needs_numpy_1 = read_installed_package(package)
        gone = next((name for name, path in package.files.items() if _is_vital(name) and not path.exists()), None)
    except Refusal as refusal:
        return replace(examined, damage=refusal.message)
    except OSError as error:
        return replace(examined, damage=f"Cannot read its files: {error.strerror}.")
    facts = _with_catalogue(examined, read, machine)
    return replace(
        examined, facts=facts, needs_numpy_1=needs_numpy_1, damage=f"{gone} is gone." if facts and gone else None
    )


def _is_vital(name: str) -> bool:
    return _is_entry(name) or (bool(is_library(name)) and "/test" not in name)


def _is_entry(name: str) -> bool:
    """Tell whether a file is the one that importing a top-level package runs."""
    return name.count("/") == 1 and name.endswith("/__init__.py") and not name.startswith("test")


def _with_catalogue(examined: Examined, read: GpuFacts | None, machine: Machine) -> GpuFacts | None:
    """Add what the catalogue knows of a package to what its binaries show."""
    package = examined.package
    facts = read
    if examined.has_row:
        facts = _with_row(package, read, machine)
    elif package.manager == "conda" and read and not (read.code or read.built_for or package.is_conda_gpu_build):
        facts = None  # It has an optional plug-in for CUDA, on which it does not depend.
    job = tested_package(package.name)
    if job and job.gpu_wheel and not facts:
        if not package.files:
            return None
        facts = GpuFacts(package.title, "binary", cpu_build=True)
    is_only_a_library = package.manager == "conda" and not package.modules
    return facts if is_only_a_library else with_job(package.name, package.title, facts)


def _with_row(package: InstalledPackage, read: GpuFacts | None, machine: Machine) -> GpuFacts | None:
    rows = gpu_package(package.name)
    row = rows.release(package.version, machine.platform) if rows else None
    # A wheel with no RECORD has no files to read.
    if rows and row and (rows.optional_libraries or not package.files):
        return rows.facts(package.name, package.version, row, [gpu.capability for gpu in machine.gpus])
    wheel = Package(package.name, package.version, "pip", f"-{_WHEEL_TAGS[machine.platform]}.whl")
    return with_row(wheel, read) if package.files else None
