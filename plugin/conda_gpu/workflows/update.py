"""gpu-update: move some packages, or all, to the newest that fit the machine and the request.

A first plan, from nothing, finds those newest versions. The second takes from it only what must move.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from conda.models.records import PackageRecord

from ..catalogue.frameworks import Framework, framework_of, frameworks
from ..catalogue.gpu_packages import bare_name, variant_names
from ..catalogue.packages import project_name
from ..catalogue.ranges import order, series
from ..conda_api.records import as_record
from ..environment.graph import Graph, Node
from ..explain.held_back import HeldBack
from ..facts.builds import find_build
from ..facts.locks import gpu_wheels
from ..model import Lock, Request, RequestEntry, Source
from ..projects.inputs import Inputs
from ..solver.problem import Preferred, Problem
from ..solver.request import items_of, parse
from . import edits, moves, parts
from .apply import Applied
from .existing import Environment, opened, with_adoption_warning, with_inherited
from .options import Options
from .planning import Baseline, Plan
from .standing import installed_companions
from .update_reasons import UNCHANGED, explained

_PYTHON = Node("conda", "python")


@dataclass(frozen=True)
class Updated:
    applied: Applied
    held_back: Sequence[HeldBack]


def update(prefix: Path, names: Sequence[str], options: Options, *, cpu: bool) -> Updated:
    """Update the named packages. With no names, update all."""
    names = parts.checked_names(names, "gpu-update")
    with opened(prefix, Inputs(Request(cpu=cpu)), options) as environment:
        updater = _Updater(environment, names)
        environment.planner = replace(environment.planner, fresh=updater.fresh_sources())
        return Updated(environment.apply(updater.plan), updater.held_back)


class _Updater:
    def __init__(self, environment: Environment, names: Sequence[str]) -> None:
        self._environment = environment
        self._graph = graph = Graph(environment.standing.installed, environment.lock)
        self._installed = _installed_versions(environment)
        self._all = not names
        self._named = {node for name in names for node in self._called(name)}
        self._support = parts.stack_support(graph, environment.lock)
        self._request = _request(environment, self._named)
        present = parse(self._request).frameworks
        self._moving = {each for each in present if self._all or graph.of_framework(each) & self._named}
        #: The latest problem that was solved. It has the channels and the wheel index.
        self._problem: Problem
        self.held_back: list[HeldBack] = []

    def fresh_sources(self) -> frozenset[Source]:
        """Return the sources to read again: the named ones, or else every repository."""
        lock = self._environment.lock
        sources = {Node("pip", each.name): each.recipe.source for each in lock.sources if each.recipe} if lock else {}
        if self._all:
            return frozenset(source for source in sources.values() if source.is_repository)
        return frozenset(source for node, source in sources.items() if node in self._named and source.location)

    def plan(self) -> Plan:
        environment = self._environment
        planner = environment.planner.reading_again([node.name for node in self._named])
        machines = environment.machines
        channels = environment.lock.channels if environment.lock else ()
        start = Baseline(environment.standing.preferred, UNCHANGED, channels, environment.pins)
        newest = planner.plan(Inputs(self._request), machines, replace(start, edit=self._from_nothing))
        plan = planner.plan(
            Inputs(self._request), machines, replace(start, edit=lambda problem: self._towards(newest.lock, problem))
        )
        plan, self.held_back = explained(plan, newest, self._problem, environment, self._subjects())
        return with_adoption_warning(with_inherited(plan, environment.lock), environment)

    def _called(self, name: str) -> set[Node]:
        graph = self._graph
        found = graph.called(name)
        if name in ("cuda", "cudnn"):
            role = [item for item in items_of(*_names_by_manager(graph.nodes)) if item.role == name]
            found = {Node(item.entry.manager, item.name) for item in role}
        if not found:
            raise parts.not_installed(name, graph, self._environment.target.prefix)
        return found

    def _from_nothing(self, problem: Problem) -> Problem:
        """Pose the first problem, in which only the parts of the stack that are not named prefer to stay."""
        records = {node.name: each for node, each in self._steering() if not isinstance(each, moves.Wheel)}
        wheels = {node.name: each.version for node, each in self._steering() if isinstance(each, moves.Wheel)}
        # A source that is preferred is not read again unless it is fresh, so it need not be within reach.
        wheels |= {name: wheel.version for name, wheel in self._environment.installed.wheels.items() if wheel.direct}
        if _PYTHON in self._installed and _PYTHON not in self._named:
            python = self._installed[_PYTHON]
            patches = problem.installable(f"python={series(python.version)}") if self._all else []
            released = [each for each in patches if "rc" not in each.version]
            records["python"] = max([python, *released], key=lambda each: order(each.version))
        preferred = Preferred(records, wheels, afresh=True)
        return replace(problem, request=parse(self._with_everything(problem)), preferred=preferred)

    def _steering(self) -> Iterator[tuple[Node, PackageRecord | moves.Wheel]]:
        """Yield the frameworks that stay, with the packages that could move them, and the runtime under them."""
        if self._all:
            return
        graph = self._graph
        staying = [framework for framework in frameworks().values() if framework not in self._moving]
        nodes = {node for framework in staying for node in graph.of_framework(framework)}
        nodes |= {node for node in graph.nodes if graph.needs(node) & nodes} | parts.companions(graph, staying)
        if not (self._moving or self._named & self._support):
            nodes |= self._support
        for node in nodes - self._named:
            yield node, self._installed[node]

    def _with_everything(self, problem: Problem) -> Request:
        """Add what is named or is there unasked. For a package that no channel has, ask for its dependencies."""
        graph, request = self._graph, self._request
        unasked = (self._named - self._support) | self._bystanders()
        direct = {name for name, wheel in self._environment.installed.wheels.items() if wheel.direct}
        specs, wheels = _names_by_manager(unasked - {Node("pip", name) for name in direct})
        entries = [replace(item.entry, gpu="any") for item in items_of(specs, wheels) if item.role == "other"]
        request = edits.with_missing(request, entries)

        kept = _within_channels(request, self._environment.installed.records, problem)
        for framework in self._moving:
            # Another manager's build of the same release is no update.
            if any(node.manager == "pip" for node in graph.of_framework(framework)):
                kept.append(RequestEntry(framework.name, "conda", prefer_wheel=True))
        return edits.with_entries(replace(request, entries=()), kept)

    def _bystanders(self) -> set[Node]:
        """Return the conda packages that no other one needs, and those that an ordinary wheel needs."""
        graph = self._graph
        nodes = {node for node in graph.nodes if node.manager == "conda"}
        found = nodes.difference(*map(graph.needs, nodes))
        for wheel in graph.nodes - nodes:
            if not framework_of(wheel.name):
                found |= graph.needs(wheel) & nodes
        ordinary = {item.name for item in items_of(node.name for node in found - self._support) if item.role == "other"}
        return {Node("conda", name) for name in ordinary if not name.startswith("_")}

    def _towards(self, newest: Lock, problem: Problem) -> Problem:
        """Pose the second problem, which prefers what is installed, with the moves that the update needs."""
        self._problem = problem
        available = _versions_in(newest, problem)
        chosen = moves.moved(self._installed, available, self._first_moves(newest, available))
        for node in self._installed.keys() if self._all else self._named:
            # A bare name such as xgboost may now stand for another project. The installed one is then not preferred.
            others = {Node("pip", name) for name in variant_names(bare_name(node.name))} - {node}
            if node not in available and others & available.keys():
                chosen.pop(node, None)
        records = {node.name: each for node, each in chosen.items() if not isinstance(each, moves.Wheel)}
        wheels = {node.name: each.version for node, each in chosen.items() if isinstance(each, moves.Wheel)}
        retained = frozenset(node.name for node in self._bystanders())
        return replace(problem, preferred=Preferred(records, wheels, retained))

    def _first_moves(self, newest: Lock, available: moves.Versions) -> set[Node]:
        """Return the named packages that have a newer version. A framework that moves takes its runtime along."""
        installed = self._installed
        wanted = installed.keys() & available.keys() if self._all else self._named & available.keys()
        first = {node for node in wanted if moves.is_newer(available[node], installed[node])}
        everything = {*installed, *available}
        changed = {node for node in everything if _identity(installed.get(node)) != _identity(available.get(node))}
        for framework in self._moving:
            own = {node for node in changed if framework_of(node.name) is framework}
            if own and self._is_no_step_back(framework, newest):
                companions = {name for each in framework.companions for name in each.names}
                first |= own | {node for node in changed if node.name in companions}
                first |= {node for node in changed if node in self._support or node.name in parts.cuda_anchors()}
        return first

    def _is_no_step_back(self, framework: Framework, newest: Lock) -> bool:
        installed = self._environment.standing.preferred.find(*framework.all_names)
        found = find_build(framework, newest.packages, newest.platform)
        return not (installed and found) or order(found[1].version) >= order(installed[1].partition("+")[0])

    def _subjects(self) -> set[Node]:
        """Return the packages to explain: the named ones, or else those that were asked for or use the GPU."""
        if not self._all:
            return self._named
        lock, wheels = self._environment.lock, self._environment.installed.wheels
        found = parts.requested(self._graph, self._request) - {_PYTHON, Node("conda", "pip")}
        found |= {Node("pip", package.name) for package in gpu_wheels(lock)} if lock else set()
        return found | {Node("pip", name) for name, wheel in wheels.items() if wheel.direct}


def _request(environment: Environment, named: set[Node]) -> Request:
    standing = environment.standing
    request = edits.with_missing(standing.request, installed_companions(standing.installed))
    python = standing.installed.history.get("python")
    if environment.lock is None and python and python.version and "build" not in python:
        # conda's own update keeps to the Python that the environment was created with, too.
        request = edits.with_missing(request, [RequestEntry(str(python), "conda")])
    request = edits.for_update(request, {project_name(node.name, node.manager) for node in named})
    return replace(
        request, cpu=environment.inputs.request.cpu, nvcc=request.nvcc and not environment.inputs.request.cpu
    )


def _names_by_manager(nodes: set[Node]) -> tuple[list[str], list[str]]:
    names = sorted(nodes)
    return [name for manager, name in names if manager == "conda"], [
        name for manager, name in names if manager == "pip"
    ]


def _within_channels(request: Request, installed: Mapping[str, PackageRecord], problem: Problem) -> list[RequestEntry]:
    """Return a request's entries. An installed package that no channel has is replaced by its dependencies."""
    entries = []
    stranded = set()
    items = list(parse(request).items)
    for item in items:  # The list grows during the loop.
        record = installed.get(item.name) if item.spec and item.role == "other" else None
        # The channels list the installed record itself in any case.
        if record is None or any(each is not record for each in problem.channels.matching(item.name)):
            entries.append(item.entry)
        elif item.name not in stranded:
            stranded.add(item.name)
            needs = items_of(text for text in record.depends if not text.startswith("__"))
            items += [replace(each, entry=replace(each.entry, gpu="any")) for each in needs]
    return entries


def _identity(package: PackageRecord | moves.Wheel | None) -> object:
    return package and (package.version, getattr(package, "build", None))


def _installed_versions(environment: Environment) -> moves.Versions:
    installed, lock = environment.standing.installed, environment.lock
    locked = {(each.name, each.version): each.dependencies for each in lock.managed_by("pip")} if lock else {}
    found: dict[Node, PackageRecord | moves.Wheel] = {Node("conda", name): r for name, r in installed.records.items()}
    for name, wheel in installed.wheels.items():
        found[Node("pip", name)] = moves.Wheel(wheel.version, locked.get((name, wheel.version), {}))
    return found


def _versions_in(lock: Lock, problem: Problem) -> moves.Versions:
    found: dict[Node, PackageRecord | moves.Wheel] = {}
    for package in lock.managed_by("conda"):
        # The channel's record also has the package's constraints.
        records = [each for each in problem.channels.matching(package.name) if each.fn == package.filename]
        same_file = [each for each in records if each.get("sha256", None) == package.sha256]
        found[Node("conda", package.name)] = next(iter(same_file), None) or as_record(package)
    for package in lock.managed_by("pip"):
        found[Node("pip", package.name)] = moves.Wheel(package.version, package.dependencies)
    return found
