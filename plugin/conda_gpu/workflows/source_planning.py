"""Plan a request whose packages may have to be built.

The solver is offered each source as if it were a wheel. What the chosen sources then ask of the plan, such as an older
framework or a compiler, goes back into the problem, until nothing more changes.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from .. import fit
from ..builder import expected, limits, toolchain
from ..builder.index import BuildableIndex, BuildableWheels, is_wheel
from ..builder.reader import SourceReader
from ..catalogue import packages
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import Framework, framework_of
from ..catalogue.ranges import ANY, contains, from_pep440, intersect, order, series
from ..catalogue.source_packages import source_package
from ..conda_api import settings
from ..errors import Alternative, Cause, Refusal, request_as_typed
from ..explain.conflicts import sentence
from ..facts.packages import uses_cuda
from ..model import GpuFacts, Lock, Machine, Package, Recipe, Request, RequestEntry, Source
from ..projects.inputs import Inputs
from ..projects.source_entries import as_typed
from ..solver.problem import Problem
from ..solver.request import Item, parse
from ..solver.search import solve
from ..sources import CondaChannels, IndexWheels
from ..wheels import DistFile
from . import compilers, source_plans
from .planning import Baseline, Plan, Planner
from .source_alternatives import SourceAlternatives

#: Each round adds at least one limit, and most plans need one or two.
_MAX_ROUNDS = 8
#: A framework goes back by at most so many releases for the sake of a package that conda has built.
_MAX_RELEASES_GIVEN_UP = 4
_PYTHONS = [f"3.{minor}.99" for minor in (12, 13, 10, 8, 6)]


@dataclass(frozen=True, kw_only=True)
class SourcePlanner(Planner):
    reader: SourceReader
    #: The locks that the command starts from.
    locks: Sequence[Lock] = ()
    #: The sources that are read again even where a lock has them.
    fresh: frozenset[Source] = frozenset()
    vendor_index: bool = False

    def plan(
        self,
        inputs: Inputs,
        machines: Sequence[Machine],
        baseline: Baseline | None = None,
        ceiling: Mapping[Framework, str] | None = None,
    ) -> Plan:
        return self._planned(_Posing(self, inputs, machines, baseline or Baseline()), ceiling)

    def reading_again(self, names: Collection[str]) -> SourcePlanner:
        """Return a planner that takes these locked sources as they are today. With no names, it takes all so."""
        locked = [each for lock in self.locks for each in lock.sources if each.is_direct_source]
        sources = [each.recipe.source for each in locked if each.recipe and (not names or each.name in names)]
        present = [source for source in sources if not source.is_local or Path(source.location).exists()]
        return replace(self, fresh=frozenset(filter(may_move, present)))

    def releases(self, inputs: Inputs, machines: Sequence[Machine]) -> frozenset[tuple[str, ...]]:
        """Screen with each named source's framework in its place. No index knows such a source's name."""
        request = inputs.request
        for entry in inputs.request.entries:
            if entry.source and entry.source.location and not is_wheel(entry.source):
                recipe = self.reader.direct(entry.source, Requirement(entry.text).name).recipe
                assert recipe
                required = [framework_of(Requirement(text).name.lower()) for text in recipe.requires]
                names = filter(None, [recipe.framework, *(each.name for each in required if each)])
                request = replace(
                    request,
                    entries=tuple(each for each in request.entries if each != entry),
                    frameworks=(*request.frameworks, *names),
                    default_framework=request.default_framework and recipe.compiles != "cuda",
                )
        return super().releases(replace(inputs, request=request), machines)

    def _planned(self, posing: _Posing, ceiling: Mapping[Framework, str] | None) -> Plan:
        for _ in range(_MAX_ROUNDS):
            try:
                plan = super().plan(posing.inputs, posing.machines, replace(posing.baseline, edit=posing.edit), ceiling)
            except Refusal as refusal:
                refusal.alternatives = tuple(map(posing.as_typed, refusal.alternatives))
                raise
            problem = posing.problem
            with settings.targeting(problem.platform, problem.driver_cuda, problem.glibc), settings.reusing_indexes():
                if not posing.adjust(plan.lock):
                    return posing.finished(plan)
        raise Refusal(Cause.CONFLICT, "The packages that must be built keep changing the plan.")


@dataclass
class _Posing:
    """Changes the problem of one plan to suit its sources."""

    planner: SourcePlanner
    inputs: Inputs
    machines: Sequence[Machine]
    baseline: Baseline
    #: Whether a refusal is worth a search for a request that works.
    advises: bool = True
    #: The request before any of these changes, and the problem after them.
    request: Request = field(init=False)
    problem: Problem = field(init=False)
    #: The sources with CUDA code that have been met, by name.
    on_gpu: dict[str, Package] = field(default_factory=dict)
    #: The newest release of a framework, with the source that cannot be built against a later one.
    held_back: dict[Framework, tuple[str, Package]] = field(default_factory=dict)
    #: For a requested wheel, the spec of conda's build that takes its place, or None if there is none.
    from_conda: dict[str, str | None] = field(default_factory=dict)
    added_specs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def edit(self, problem: Problem) -> Problem:
        known = self._known(problem)
        # A project's request is made anew from the texts of the command line.
        typed = {entry.text: entry for entry in self.inputs.request.entries if entry.source}
        entries = (self._named(typed.get(each.text, each), known) for each in problem.request.source.entries)
        named = replace(problem.request.source, entries=tuple(entries))
        if named != problem.request.source:
            problem = replace(problem, request=parse(named))
        problem = self.baseline.edit(problem)
        self.request = problem.request.source
        if self.request.nvcc and not self.planner.allow_unsupported:
            compilers.check_driver(problem.machines, _channels(problem), "--nvcc")
        assert isinstance(problem.wheels, IndexWheels)
        ranges = {item.name: item.requirement.specifier for item in problem.request.items if item.requirement}
        index = BuildableIndex(problem.wheels.index, self.planner.reader, _asked(problem), ranges, known)
        for item in problem.request.of("other"):
            problem = self._with_named_source(problem, item, index)
        self.problem = self._with_limits(self._with_sources(problem, index))
        return self.problem

    def adjust(self, lock: Lock) -> bool:
        """Take in what a plan's packages ask for. Say whether it must be made again."""
        unexpected = [each for each in lock.sources if toolchain.uses_nvcc(each, lock) and each.name not in self.on_gpu]
        self.on_gpu |= {each.name: each for each in unexpected}
        if unexpected and self.problem.request.by_default:
            return True
        return self._prefer_conda(lock) or self._hold_framework_back(lock) or self._add_compilers(lock)

    def finished(self, plan: Plan) -> Plan:
        # The lock stores what was asked for, so that a later plan chooses again between conda's build and a source.
        asked = {self.from_conda.get(item.name): item.entry for item in parse(self.request).items if item.requirement}
        added = set(self._added_entries()) - set(self.request.entries)
        posed = [entry for entry in plan.lock.request.entries if entry not in added]
        entries = tuple(asked.get(entry.text, entry) for entry in posed)
        lock = replace(plan.lock, request=replace(plan.lock.request, entries=entries))
        plan = replace(plan, lock=lock).with_warnings(*self.warnings)
        if lock.sources:
            planner = self.planner
            vendors = source_plans.VendorWheels(
                planner.index, planner.read.facts_of, planner.locks, planner.vendor_index
            )
            plan = vendors.in_place_of_sources(plan)
            plan = self._with_toolchain(plan)
        held_back = {framework.name: package for framework, (_, package) in self.held_back.items()}
        from_conda = [name for name, spec in self.from_conda.items() if spec]
        return source_plans.explained(plan, held_back, from_conda)

    def as_typed(self, alternative: Alternative) -> Alternative:
        """Reword an alternative without the specs that were added here, and with each source as it is asked for."""
        if not (alternative.is_request and hasattr(self, "problem")):
            return alternative
        posed = self.problem.request.source
        specs, pip = alternative.applied_to(posed.specs, posed.pip)
        typed = {entry.text: as_typed(entry) for entry in self.request.entries if entry.source}
        own_specs = tuple(spec for spec in specs if spec not in self.added_specs)
        own_pip = tuple(typed.get(text, text) for text in pip)
        note = alternative.note.replace(request_as_typed(specs, pip), request_as_typed(own_specs, own_pip))
        return Alternative(
            note, None if alternative.specs is None else own_specs, None if alternative.pip is None else own_pip
        )

    def _known(self, problem: Problem) -> dict[str, Package]:
        """Return the locked wheels and sources that stay as they are. They need not be within reach."""
        locks = [lock for lock in self.planner.locks if lock.platform == problem.platform]
        locked = [each for lock in locks for each in lock.managed_by("pip")]
        stays = [each for each in locked if not (each.recipe and each.recipe.source in self.planner.fresh)]
        return {each.name: each for each in stays if each.name in problem.preferred.wheels}

    def _named(self, entry: RequestEntry, known: Mapping[str, Package]) -> RequestEntry:
        """Give a source's entry the name that the source itself states."""
        source = entry.source
        if source is None or not source.location or is_wheel(source):
            return entry
        requirement, reader = Requirement(entry.text), self.planner.reader
        locked = [each for each in known.values() if each.recipe and each.recipe.source == source]
        requirement.name = (reader.as_learned(locked[0]) if locked else reader.direct(source, requirement.name)).name
        return replace(entry, text=str(requirement))

    def _with_named_source(self, problem: Problem, item: Item, index: BuildableIndex) -> Problem:
        """Look at a requested source before any solve, since it may rule out the card, a Python or the default."""
        may_matter = item.entry.source or source_package(item.name) or not problem.request.frameworks
        file = _source_file(problem, item, index) if item.requirement and may_matter else None
        if file is None:
            return problem
        # A row alone can rule the card out, with no download.
        self._check_cards(
            problem, item, Package(file.name, str(file.version), "pip", file.url, recipe=Recipe(compiles="cuda"))
        )
        package = index.package_of(file)
        assert package.recipe
        if package.recipe.compiles == "cuda" and not problem.request.cpu:
            self.on_gpu[package.name] = package
        if package.is_direct_source and package.recipe.requires_python:
            python = MatchSpec(name="python", version=compilers.python_range(package.recipe.requires_python))
            return replace(problem, pins=(*problem.pins, python))
        return problem

    def _check_cards(self, problem: Problem, item: Item, package: Package) -> None:
        facts = expected.facts_of(package)
        if not (facts and facts.code) or problem.allow_unsupported or self.planner.allow_unsupported:
            return
        conflict = None if problem.request.cpu else fit.conflict_on_any_runtime(facts, problem.machines)
        if conflict and conflict.cause in (Cause.CARD_TOO_OLD, Cause.CARD_TOO_NEW):
            message = sentence(conflict).replace("has no code for", "cannot be built for")
            raise Refusal(conflict.cause, message, self._alternatives().without(item))

    def _with_sources(self, problem: Problem, index: BuildableIndex) -> Problem:
        """Offer the solver the sources, with the facts that they are expected to have."""
        sources = problem.sources

        def expected_facts(package: Package) -> GpuFacts | None:
            cuda = "|".join(f"{each}.*" for each in toolchain.nvcc_versions(_channels(problem))) or ANY
            return expected.facts_of(package, cuda if self._can_use(cuda) else ANY)

        def facts(package: Package) -> GpuFacts | None:
            return expected_facts(package) if package.recipe else sources.facts(package)

        read = {name: found for name, package in self.on_gpu.items() if (found := expected_facts(package))}
        return replace(
            problem, sources=replace(sources, wheels=BuildableWheels(index), facts=facts, read={**sources.read, **read})
        )

    def _can_use(self, cuda: str) -> bool:
        """Say whether some CUDA of a range suits the machines and the request."""
        versions = parse(self.request).versions("cuda")
        return compilers.some_cuda_fits(cuda, versions, self.machines)

    def _with_limits(self, problem: Problem) -> Problem:
        ceiling = dict(problem.ceiling)
        for framework, (release, _) in self.held_back.items():
            ceiling[framework] = min(release, ceiling.get(framework, release), key=order)
        problem = replace(problem, ceiling=ceiling)
        if not (self.added_specs or any(self.from_conda.values())):
            return problem
        entries = [_swapped(item, self.from_conda) for item in problem.request.items]
        entries += self._added_entries()
        return replace(problem, request=parse(replace(problem.request.source, entries=tuple(entries))))

    def _added_entries(self) -> list[RequestEntry]:
        return [RequestEntry(spec, "conda", gpu="any") for spec in self.added_specs]

    def _prefer_conda(self, lock: Lock) -> bool:
        """Take conda's GPU build of a requested package that would be compiled, if the request allows it."""
        problem = self.problem
        items = {item.name: item for item in problem.request.of("other") if item.requirement and not item.entry.source}
        for package in lock.sources:
            item = items.get(package.name)
            if not item or package.name in (*self.from_conda, *problem.preferred.wheels):
                continue
            self.from_conda[package.name] = spec = (
                _conda_build(problem, item, package) if toolchain.uses_nvcc(package, lock) else None
            )
            if spec and _solves_nearby(self._with_limits(problem), lock):
                return True
            self.from_conda[package.name] = None
        return False

    def _hold_framework_back(self, lock: Lock) -> bool:
        releases = {stack.name: series(stack.version) for stack in lock.stacks}
        for package in lock.sources:
            framework, newest = limits.newest_release(package) or (None, "")
            if framework is None or order(releases.get(framework.name, "0")) <= order(newest):
                continue
            asked = self.problem.request.lowest_versions().get(framework)
            if asked is None or order(series(asked)) <= order(newest):
                self.held_back[framework] = (newest, package)
                return True
            if not self.planner.allow_unsupported:
                assert package.recipe
                release, standard = releases[framework.name], package.recipe.cxx_standard
                message = (
                    f"{expected.title(package)} cannot be compiled against {framework.title} {release}. "
                    f"It asks for C++{standard}, and that release's headers need a newer standard."
                )
                raise Refusal(Cause.CONFLICT, message, self._alternatives().with_any_release(framework.name))
        return False

    def _add_compilers(self, lock: Lock) -> bool:
        """Add to the environment what its packages need as they run."""
        needs = compilers.at_run_time(
            lock, _channels(self.problem), {item.project for item in parse(self.request).items}
        )
        if needs.without_nvcc:
            self._refuse_without_nvcc(lock, needs.without_nvcc[0])
        self.warnings = needs.warnings
        missing = [spec for spec in needs.specs if spec not in self.added_specs]
        if not missing or compilers.all_present(needs.specs, lock):
            return False
        self.added_specs = needs.specs
        return True

    def _with_toolchain(self, plan: Plan) -> Plan:
        lock, channels = plan.lock, _channels(self.problem)
        cuda, cards = runtime_of(lock)[0], toolchain.cards_of(lock.machines)
        with_cuda = [each for each in lock.sources if toolchain.uses_nvcc(each, lock)]
        nvcc = None
        if cuda and with_cuda:
            nvcc = toolchain.nearest_nvcc(toolchain.nvcc_versions(channels), cuda, cards)
            # What is installed already may need no building, and is refused later if it does.
            new = [each for each in with_cuda if each.name not in self.problem.preferred.wheels]
            if new and not (nvcc or toolchain.system_nvcc(cuda, cards)):
                self._refuse_without_nvcc(lock, new[0])
        earlier = next((each.toolchain for each in self.planner.locks if each.platform == lock.platform), ())
        if any(map(toolchain.compiles, lock.sources)):
            self.planner.progress("Solving for the compilers")
        lock = replace(lock, toolchain=toolchain.solve(lock, channels, nvcc, earlier))
        return replace(plan, lock=expected.before_building(lock))

    def _refuse_without_nvcc(self, lock: Lock, package: Package) -> NoReturn:
        compilers.check_driver(lock.machines, _channels(self.problem), package.name)
        raise compilers.no_nvcc(lock, package, self._alternatives().with_nvcc(lock))

    def _alternatives(self) -> SourceAlternatives:
        def plan(inputs: Inputs) -> Plan:
            return self.planner._planned(_Posing(self.planner, inputs, self.machines, self.baseline, False), None)

        releases = partial(self.planner.releases, machines=self.machines)
        return SourceAlternatives(self.inputs, plan if self.advises else None, releases)


def may_move(source: Source) -> bool:
    """Say whether a locked source may be read again. The checkout of an editable repository is the user's to move."""
    return not (source.editable and source.is_repository)


def _channels(problem: Problem) -> CondaChannels:
    assert isinstance(problem.channels, CondaChannels)
    return problem.channels


def _asked(problem: Problem) -> dict[str, Source]:
    """Return the request's sources by name. Refuse two for one package."""
    asked: dict[str, Source] = {}
    for item in problem.request.items:
        source = item.entry.source
        if source and asked.setdefault(item.name, source) != source and not Requirement(item.text).marker:
            raise Refusal(Cause.CONFLICT, f"{item.name} is asked for from both {asked[item.name]} and {source}.")
    return asked


def _source_file(problem: Problem, item: Item, index: BuildableIndex) -> DistFile | None:
    """Return the source of the release that the resolver will try first, or None if that has a wheel."""
    assert item.requirement
    target = problem.target(_PYTHONS[0])
    if not target.needs(item.requirement):
        return None
    if item.entry.source and item.entry.source.location:
        return index.direct_file(item.name)
    with suppress(Refusal):  # The resolver meets the same failure, and reports it.
        versions = list(item.requirement.specifier.filter(index.versions(item.name)))
        versions.sort(key=lambda version: str(version) != problem.preferred.wheels.get(item.name))
        if versions and (len(versions) == 1 or index.prefers_source(item.name, target)):
            files = (
                file for python in _PYTHONS for file in index.wheels(item.name, versions[0], problem.target(python))
            )
            return next((file for file in files if not file.is_wheel), None)
    return None


def _swapped(item: Item, from_conda: Mapping[str, str | None]) -> RequestEntry:
    spec = from_conda.get(item.name) if item.requirement else None
    return RequestEntry(spec, "conda") if spec else item.entry


def _conda_build(problem: Problem, item: Item, package: Package) -> str | None:
    """Return the spec of conda's GPU builds of a source's release series, if there are any."""
    assert item.requirement
    if item.requirement.extras or item.requirement.marker:
        return None
    versions = intersect(from_pep440(item.requirement.specifier), f"{series(package.version)}.*")
    for name in packages.conda_names(package.name):
        records = [each for each in problem.channels.matching(name) if contains(versions, each.version)]
        if any(map(uses_cuda, records)):
            return str(MatchSpec(name=name, version=versions))
    return None


def _solves_nearby(problem: Problem, lock: Lock) -> bool:
    """Say whether a problem has a solution whose frameworks are about as good as a lock's."""
    solution = solve(replace(problem, explain_failures=False)).solution
    if solution is None:
        return False
    planned = {stack.name: stack for stack in lock.stacks}
    for build in solution.builds:
        stack = planned.get(build.framework.name)
        if stack is None:
            continue
        is_installed = problem.preferred.find(*build.framework.names) is not None
        if is_installed and (stack.version, stack.manager) != (build.version, build.manager):
            return False
        releases = [order(each.series) for each in build.framework.releases]
        given_up = [each for each in releases if order(build.release.series) < each <= order(series(stack.version))]
        if len(given_up) > _MAX_RELEASES_GIVEN_UP or fit.kernels(build.facts, problem.machines) != stack.kernels:
            return False
    return True
