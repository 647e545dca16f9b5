"""Turn a plan's sources into wheels, from the cache or by building them, and judge each wheel like any other."""

from __future__ import annotations

import graphlib
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .. import fit
from ..builder import cache, editables, expected, metadata, msvc, toolchain, trees, wheel_files
from ..builder.cache import Built
from ..builder.reader import SourceReader, check_present, subdirectory
from ..builder.scratch import scratch_folder
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of
from ..catalogue.packages import by_project
from ..catalogue.source_packages import source_package
from ..conflicts import UNSUPPORTED
from ..environment.changes import Changes
from ..environment.fetching import Fetched
from ..environment.locating import built_folder
from ..errors import Alternative, Cause, Refusal
from ..explain.conflicts import clause
from ..facts.wheels import files_of, read_files
from ..model import GpuFacts, Libraries, Lock, Package
from ..wheels import Target, Unpacked, unpacking
from ..wheels.addresses import is_local, local_path
from . import compilers
from .planning import Plan
from .source_planning import SourcePlanner
from .workshop import Workshop


@dataclass(frozen=True)
class Result:
    #: The source as the lock will have it, with the facts of its wheel.
    source: Package
    built: Built
    #: The wheel as a package, and its files.
    wheel: Package
    unpacked: Unpacked
    #: The folder that an editable wheel leads to.
    place: Path | None


class SourceBuilds:
    """The builds of one command."""

    def __init__(self, planner: SourcePlanner, prefix: Path | None) -> None:
        """A folder of downloads has no `prefix`."""
        self._planner = planner
        self._prefix = prefix
        #: The lock of the environment that is changed in place, and its sources.
        self._earlier: Lock | None = None
        self._installed: dict[str, Package] = {}
        self._staying: dict[str, Package] = {}
        self.results: dict[str, Result] = {}
        self.warnings: list[str] = []

    def with_rebuilds(self, plan: Plan, changes: Changes) -> tuple[Plan, Changes]:
        """Add to the changes each installed source whose wheel no longer suits, although its version is the same."""
        self.results = {}
        if changes.in_place and self._planner.locks:
            self._earlier = self._planner.locks[0]
            self._installed = {package.name: package for package in self._earlier.sources}
        added = {package.name for package in changes.added("pip")}
        present = [each for each in plan.lock.managed_by("pip") if each.name not in added]
        again = [each for each in present if self._is_outdated(each, plan.lock, changes)]
        self._staying = {
            each.name: self._installed[each.name]
            for each in present
            if each not in again and each.name in self._installed
        }
        uninstall = tuple(sorted({*changes.uninstall, *(each.name for each in again)}))
        return replace(plan, lock=self.applied_to(plan.lock)), replace(
            changes, add=(*changes.add, *again), uninstall=uninstall
        )

    def downloads(self, lock: Lock, changes: Changes) -> list[Package]:
        """Return the files of channels and indexes that the changes need. That includes any compilers."""
        to_build = [each for each in changes.add if each.recipe and not each.recipe.carried]
        compilers = lock.toolchain if any(map(toolchain.compiles, to_build)) else ()
        return [*(each for each in changes.add if not each.is_direct_source), *compilers]

    def check_possible(self, lock: Lock, changes: Changes) -> None:
        """Refuse, before anything is downloaded, a build whose folder or compiler is missing."""
        cuda = runtime_of(lock)[0]
        for package in changes.added("pip"):
            if not package.recipe or _carried(package):
                continue
            check_present(package.recipe.source)
            if sys.platform == "win32" and toolchain.compiles(package):
                msvc.find(package.name, cuda)
            lacks_nvcc = toolchain.needs_system_nvcc(package, lock)
            if cuda and lacks_nvcc and not toolchain.system_nvcc(cuda, toolchain.cards_of(lock.machines)):
                raise compilers.no_nvcc(lock, package, [])

    def reveal_requirements(self, lock: Lock, changes: Changes) -> bool:
        """Build the quick sources whose requirements are unknown. Return False if one calls for another plan.

        They may bring a framework, so this comes before the large downloads.
        """

        def waits(package: Package) -> bool:
            recipe = package.recipe
            return bool(recipe and (recipe.complete or recipe.framework or toolchain.compiles(package)))

        return self.build(lock, replace(changes, add=tuple(each for each in changes.add if not waits(each))))

    def build(self, lock: Lock, changes: Changes) -> bool:
        """Get a wheel for each source that is to be added. Return False if one of them calls for another plan."""
        self.results, self.warnings = {}, []
        sources = [package for package in changes.add if package.recipe]
        if not sources:
            return True
        nearer = {(package.manager, package.name): package for package in changes.add}
        located = [nearer.get((each.manager, each.name), each) for each in lock.packages if not each.recipe]
        planner = self._planner
        with scratch_folder() as folder:
            workshop = Workshop(folder, lock, located, planner.index, planner.reader, planner.progress)
            for package in _in_build_order(sources):
                result = self.results[package.name] = self._result(package, lock, workshop)
                if _overturns(package, result.source, lock):
                    return False
                workshop.waiting.append(result.wheel)
        return True

    def applied_to(self, lock: Lock) -> Lock:
        """Return a lock in which each source has what its wheel showed."""

        def final(package: Package) -> Package:
            if package.recipe and package.name in self.results:
                return replace(self.results[package.name].source, url=package.url)
            if package.recipe and package.name in self._staying:
                return replace(package, facts=self._staying[package.name].facts)
            return package

        return replace(lock, packages=tuple(map(final, lock.packages)))

    def added_to(self, fetched: Fetched) -> Fetched:
        """Put the wheels in the place of their sources among what is installed."""
        results = self.results
        add = tuple(results[each.name].wheel if each.recipe else each for each in fetched.changes.add)
        return replace(
            fetched,
            lock=self.applied_to(fetched.lock),
            changes=replace(fetched.changes, add=add),
            wheels={**fetched.wheels, **{name: result.unpacked for name, result in results.items()}},
            checkouts={
                name: result.built.checkout for name, result in results.items() if result.built.checkout.is_dir()
            },
        )

    def carried_to(self, folder: Path, lock: Lock) -> Lock:
        """Copy the builds into a folder of downloads. Return the lock in which each source names its wheel."""
        packages = []
        for package in self.applied_to(lock).packages:
            if package.recipe and package.name in self.results:
                built, sha256 = self.results[package.name].built, self.results[package.name].wheel.sha256
                assert sha256
                try:
                    if Built(built_folder(folder, sha256)).sha256() != sha256:
                        shutil.copytree(built.folder, built_folder(folder, sha256), dirs_exist_ok=True)
                except OSError as error:
                    raise Refusal(Cause.DOWNLOAD_FAILED, f"Could not fill {folder}: {error}") from None
                package = replace(package, recipe=replace(package.recipe, carried=sha256))
            packages.append(package)
        return replace(lock, packages=tuple(packages))

    @contextmanager
    def placed(self) -> Iterator[Callable[[], None]]:
        """Put the editable builds' binaries in their folders. They stay only if the yielded function is called."""
        with ExitStack() as stack:
            editable = [(each.built.in_place, each.place) for each in self.results.values() if each.place]
            accepts = [stack.enter_context(editables.placed(files, place)) for files, place in editable]

            def accept_all() -> None:
                for accept in accepts:
                    accept()

            yield accept_all

    def _is_outdated(self, package: Package, lock: Lock, changes: Changes) -> bool:
        before = self._installed.get(package.name)
        named_again = [entry.text for entry in lock.request.entries if entry.source in self._planner.fresh]
        if any(canonicalize_name(Requirement(text).name) == package.name for text in named_again):
            return True
        if package.name in changes.own_builds or not (before or package.recipe):
            return False
        if not (before and before.recipe and package.recipe and self._earlier):
            return True
        if (before.sha256, before.recipe.source) != (package.sha256, package.recipe.source):
            return True
        return cache.built_for(before, self._earlier) != cache.built_for(package, lock)

    def _place(self, package: Package) -> tuple[Path | None, bool]:
        """Return the folder that an editable wheel leads to, and whether the source's files lie there already."""
        assert package.recipe
        source = package.recipe.source
        if not source.editable:
            return None, False
        if source.is_local:
            return Path(source.location), True
        if self._prefix is None:
            message = f"{source} is checked out inside an environment, so it cannot be built for a folder of downloads."
            raise Refusal(Cause.BAD_INPUT, message, [Alternative("Drop the -e, or clone it and name that folder.")])
        # The user works in the checkout, so it stays for as long as the same address is asked for.
        place = self._prefix / "src" / package.name / subdirectory(source)
        earlier = [each.recipe.source.location for each in self._installed.values() if each.recipe]
        earlier += [each.source for each in self._earlier.deferred] if self._earlier else []
        return place, source.location in earlier and place.is_dir()

    def _result(self, planned: Package, lock: Lock, workshop: Workshop) -> Result:
        assert planned.recipe
        place, in_place = self._place(planned)
        built, package = _carried(planned), planned
        if built is None:
            built, package = self._from_cache_or_built(planned, lock, place, in_place, workshop)
        found = metadata.of_wheel(built.wheel)
        assert found.name and found.version
        if not package.is_direct_source and found.name != package.name:
            raise Refusal(Cause.BUILD_FAILED, f"The source of {package.name} gave a wheel of {found.name}.")
        self._planner.reader.learn(package, found, planned, lock.stacks)
        wheel = Package(found.name, found.version, "pip", built.wheel.as_uri(), built.sha256())
        with unpacking(self._planner.index, [wheel]) as wait:
            unpacked = wait(None)[wheel.name]
        assert isinstance(unpacked, Unpacked)
        package = self._planner.reader.as_learned(package)
        facts = _facts(package, built, unpacked)
        self._judge(package, facts, lock, built)
        assert package.recipe
        source = replace(package, facts=facts, recipe=replace(package.recipe, carried=None))
        return Result(source, built, wheel, unpacked, place)

    def _from_cache_or_built(
        self, package: Package, lock: Lock, place: Path | None, in_place: bool, workshop: Workshop
    ) -> tuple[Built, Package]:
        """Return a source's build, and the source with the hash of the files that were built."""
        assert package.recipe
        source = package.recipe.source
        folder = place if in_place else Path(source.location) if source.is_local else None

        files = trees.hashes(folder) if folder and folder.is_dir() else {}
        current = replace(package, sha256=trees.digest(files)) if files else package
        if current.sha256 != package.sha256 and source.is_local and source not in self._planner.fresh:
            self.warnings.append(f"{folder} has changed since it was locked, and is built as it is now.")
        key = cache.key_of(current, lock, place, in_place)
        with cache.locked(key):
            built = cache.find(key)
            if built:
                self._planner.progress(f"Taking {expected.title(package)} from the cache of built wheels")
            else:
                draft = workshop.build(current, place, in_place, key)
                if folder and files and trees.only_gained_scripts(files, after := trees.hashes(folder)):
                    current = replace(package, sha256=trees.digest(after))
                built = cache.store(cache.key_of(current, lock, place, in_place), draft)
        return built, current if source.is_local else package

    def _judge(self, package: Package, facts: GpuFacts | None, lock: Lock, built: Built) -> None:
        """Refuse a wheel that cannot use the cards. Under --allow-unsupported, warn instead."""
        runtime = Libraries(*runtime_of(lock))
        if not runtime.cuda:
            return
        row = source_package(package.name, package.version)
        must_have_code = toolchain.uses_nvcc(package, lock) and (row is None or row.has_kernels)
        if must_have_code and not (facts and (facts.code or any(facts.needs))):
            message = f"{expected.title(package)} has CUDA sources, but its build gave a wheel with no GPU code."
            is_requested = any(Requirement(text).name == package.name for text in lock.request.pip)
            if is_requested and not self._planner.allow_unsupported:
                cache.discard(built)
                raise Refusal(Cause.CPU_BUILD, message, _ways_to_gpu_code(package))
            self.warnings.append(message)
        elif facts and (conflict := fit.conflict([facts], runtime, lock.machines)):
            message = f"{expected.title(package)} was built, but {clause(conflict)}."
            if not (self._planner.allow_unsupported and conflict.cause in (*UNSUPPORTED, Cause.WRONG_LIBRARY)):
                raise Refusal(conflict.cause, message, _ways_to_fit(conflict.cause))
            self.warnings.append(message)


def with_learned(lock: Lock, reader: SourceReader) -> Lock | None:
    """Add to a lock what builds have since revealed of its sources. Return None if it must then be solved again."""
    packages = []
    for package in lock.packages:
        learned = reader.as_learned(package) if package.recipe else package
        has_changed = learned.recipe and package.recipe and learned.recipe.requires != package.recipe.requires
        if learned.name != package.name or (has_changed and _lacks_requirements(learned, lock)):
            return None
        packages.append(learned)
    return replace(lock, packages=tuple(packages))


def _lacks_requirements(package: Package, lock: Lock) -> bool:
    """Say whether a source requires something that a lock does not have, or has at another version."""
    assert package.recipe
    target = Target(lock.platform, lock.python)
    present = by_project(lock.packages)
    asked = [each for each in map(Requirement, lock.request.pip) if canonicalize_name(each.name) == package.name]
    extras = {"", *(extra for each in asked for extra in each.extras)}
    for requirement in map(Requirement, package.recipe.requires):
        name = canonicalize_name(requirement.name)
        if not any(target.needs(requirement, extra) for extra in extras):
            continue
        same = [each for each in lock.packages if framework_of(name) and framework_of(each.name) is framework_of(name)]
        found = present.get(name) or next(iter(same), None)
        with suppress(ValueError):  # conda has versions that pip cannot compare.
            if not found or (
                requirement.specifier and not requirement.specifier.contains(found.version, prereleases=True)
            ):
                return True
    return False


def _overturns(planned: Package, built: Package, lock: Lock) -> bool:
    """Say whether a wheel is so unlike what was planned for that the request must be solved again."""
    assert planned.recipe and built.recipe
    is_required = any(planned.name in each.dependencies for each in lock.packages)
    requires_more = not set(planned.recipe.requires).issuperset(built.recipe.requires)
    return planned.name != built.name or requires_more or (is_required and planned.version != built.version)


def _carried(package: Package) -> Built | None:
    """Return the build that came with a lock, if it was found beside it and is whole."""
    assert package.recipe
    if not (package.recipe.carried and is_local(package.url) and package.url.endswith(".whl")):
        return None
    built = Built(local_path(package.url).parent)
    if built.sha256() != package.recipe.carried:
        raise Refusal(Cause.DOWNLOAD_FAILED, f"{local_path(package.url)} does not have the hash that the lock states.")
    source = package.recipe.source
    origin = wheel_files.origin(built.wheel)
    if source.editable and origin != Path(source.location).as_uri():
        message = f"{package.name} was built as editable for {origin}, and not for {source.location}."
        raise Refusal(Cause.BAD_INPUT, message, [Alternative("Move it back, or download again without -e.")])
    return built


def _facts(package: Package, built: Built, unpacked: Unpacked) -> GpuFacts | None:
    """Read a build's binaries. Those of an editable one lie outside its wheel."""
    outside: dict[str, Path] = {}
    for folder in (built.in_place, built.checkout):
        outside |= {
            path.relative_to(folder).as_posix(): path for path in trees.files_in(folder) if trees.is_binary(path)
        }
    facts = read_files(f"{package.name} {package.version}", files_of(unpacked) | outside)
    if facts is None:
        return None
    binaries = tuple(name for name in facts.binaries if name not in outside)
    modules = facts.modules or wheel_files.top_level_modules(built.wheel)[:1]
    needs_nccl = bool(package.recipe and "nccl" in package.recipe.tools)
    return replace(facts, binaries=binaries, modules=modules, needs_nccl=needs_nccl)


def _in_build_order(sources: Sequence[Package]) -> list[Package]:
    """Sort sources so that each comes after those that it requires. The quick ones come as early as they can."""
    by_name = {package.name: package for package in sorted(sources, key=toolchain.compiles)}
    graph = {name: [other for other in package.dependencies if other in by_name] for name, package in by_name.items()}
    try:
        return [by_name[name] for name in graphlib.TopologicalSorter(graph).static_order()]
    except graphlib.CycleError:
        return list(by_name.values())


def _ways_to_gpu_code(package: Package) -> list[Alternative]:
    assert package.recipe
    switches = [name for name in package.recipe.switches if "CUDA" in name or "GPU" in name]
    reads = f" Its setup.py reads {', '.join(switches)}." if switches else ""
    return [
        Alternative(f"Turn CUDA on with the variable or the -C setting that its documentation names.{reads}"),
        Alternative("If its build looks for a card, run the command on a computer that has one."),
        Alternative("Add --allow-unsupported to install it as it is."),
    ]


def _ways_to_fit(cause: Cause) -> list[Alternative]:
    if cause is Cause.WRONG_LIBRARY:
        return [Alternative("Add that library's conda package to the request.")]
    return [
        Alternative("Unset TORCH_CUDA_ARCH_LIST and CUDAARCHS, and check the architectures in its build files."),
        Alternative("Add --allow-unsupported to install it as it is."),
    ]
