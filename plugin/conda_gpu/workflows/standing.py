"""Work out what an environment is asked to hold today: its lock's request, and what conda and pip have done since."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from conda.models.match_spec import MatchSpec
from packaging.utils import canonicalize_version

from ..catalogue import cuda
from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.gpu_packages import variant_names
from ..catalogue.packages import by_project, conda_names, inner_names, wheel_name
from ..catalogue.ranges import ANY, contains
from ..conda_api.dependencies import dependency_names
from ..conda_api.installed import Installed
from ..environment.building import stack_support_packages
from ..environment.differences import built_from_source
from ..environment.graph import Graph, Node
from ..environment.snapshot import snapshot
from ..facts.packages import uses_cuda
from ..model import Lock, Machine, Request, RequestEntry
from ..solver.problem import Preferred
from ..solver.request import Item, items_of, parse, with_specifier
from ..wheels import Target, WheelIndex
from . import edits

#: Of some installed wheels, returns those that can be downloaded again.
Available = Callable[[Collection[str]], set[str]]


@dataclass(frozen=True)
class Standing:
    request: Request
    #: What is installed, without the conda packages that the user gave up through pip.
    installed: Installed
    #: The lock, without the sources that pip has uninstalled. None for an environment that conda-gpu did not make.
    lock: Lock | None
    #: The packages that must be installed again if they stay, because pip and conda got in each other's way.
    damaged: frozenset[str] = frozenset()

    @property
    def preferred(self) -> Preferred:
        wheels = {name: wheel.version for name, wheel in self.installed.wheels.items()}
        return Preferred(self.installed.records, wheels, retained=frozenset(self.installed.records))

    def as_lock(self, machines: Sequence[Machine], index: WheelIndex) -> tuple[Lock, list[str]]:
        """Return the lock of the environment as it stands, and the wheels that it leaves out."""
        lock, left_out = snapshot(self.installed, self.lock, machines, index)
        cpu = self.request.cpu or not any(machine.gpus for machine in machines)
        return replace(lock, request=replace(self.request, cpu=cpu, default_framework=False)), left_out


def on_index(index: WheelIndex, installed: Installed, lock: Lock | None, glibc: str | None) -> Available:
    """Return the test of whether the lock or the index has the installed version of a wheel."""
    locked = {(package.name, package.version) for package in lock.managed_by("pip")} if lock else set()

    def is_listed(name: str) -> bool:
        python = installed.records["python"]
        target = Target(python.subdir, python.version, glibc)
        wanted = canonicalize_version(installed.wheels[name].version)
        same = (version for version in index.versions(name) if canonicalize_version(version) == wanted)
        return any(index.best_file(name, version, target) for version in same)

    def available(names: Collection[str]) -> set[str]:
        published = {name for name in names if not installed.wheels[name].direct}
        known = {name for name in published if (name, installed.wheels[name].version) in locked}
        index.prefetch(published - known)
        return known | set(filter(is_listed, published - known))

    return available


def examine(installed: Installed, lock: Lock | None, available: Available) -> Standing:
    if lock:
        lock = replace(lock, deferred=tuple(each for each in lock.deferred if each.name in ("", *installed.wheels)))
    for_the_stack = stack_support_packages(lock) if lock else frozenset()
    given_up = _given_up(installed, for_the_stack, available)
    uninstalled = {name for name in installed.hollow if wheel_name(name) not in installed.wheels}
    # Unlinking a conda package deletes the files of the wheel that took its place.
    damaged = frozenset({*uninstalled, *map(wheel_name, given_up)})
    records = {name: record for name, record in installed.records.items() if name not in given_up}
    standing = Standing(Request(), replace(installed, records=records), lock, damaged)
    return replace(standing, request=_request(standing, for_the_stack, available))


def installed_companions(installed: Installed) -> list[RequestEntry]:
    """Return the installed companions that would not come with their framework unasked."""
    entries = []
    for item in items_of(sorted({*installed.records, *installed.wheels})):
        companions = item.framework.companions if item.framework else ()
        if any(companion.name == item.name and not companion.always for companion in companions):
            entries.append(item.entry)
    return entries


def _given_up(installed: Installed, for_the_stack: Collection[str], available: Available) -> set[str]:
    """Return the conda packages that pip has uninstalled or replaced with a wheel, and that conda has no need of."""
    needed = {name for record in installed.records.values() for name in dependency_names(record)}
    unneeded = installed.hollow.difference(needed, for_the_stack, ["pip"])
    names = {item.name for item in items_of(sorted(unneeded)) if item.role == "other"}
    replaced = {wheel_name(name) for name in names} & installed.wheels.keys()
    own_builds = replaced - available(replaced)
    return {name for name in names if wheel_name(name) not in own_builds}


def _request(standing: Standing, for_the_stack: Collection[str], available: Available) -> Request:
    installed, lock = standing.installed, standing.lock
    found = items_of(_unasked_conda_specs(standing, for_the_stack), _own_wheels(standing, available))
    # The stack's own versions are preferred and not required. In an environment made by hand, they may be the fault.
    by_hand = [item for item in found if item.role == "other"]
    if lock is None:
        request = Request(frameworks=_frameworks(installed))
        return edits.with_replacing(request, [item.entry for item in by_hand])
    recent = [item for item in items_of(_specs(installed, installed.recent or {})) if item.role == "other"]
    entries = list(_still_installed(lock, standing))
    request = replace(
        lock.request,
        entries=tuple(entries),
        frameworks=_frameworks(installed),
        default_framework=bool(lock.stacks),
        from_source=tuple(each.name for each in lock.deferred if each.name),
    )
    request = edits.with_missing(request, [item.entry for item in (*by_hand, *recent)])
    return edits.with_replacing(request, [item.entry for item in recent if item.versions != ANY])


def _unasked_conda_specs(standing: Standing, for_the_stack: Collection[str]) -> list[str]:
    """Return the packages that nothing depends on, and conda's history where no lock accounts for it."""
    installed = standing.installed
    dependencies = {name for record in installed.records.values() for name in dependency_names(record)}
    leaves = {name: MatchSpec(name) for name in installed.records if name not in dependencies and name[0] != "_"}
    history = installed.history if standing.lock is None or installed.recent is None else {}
    # An exact build in the history is a trace of a clone or an explicit list, which name every package.
    specs = leaves | {name: spec for name, spec in history.items() if "build" not in spec}
    return _specs(installed, {name: spec for name, spec in specs.items() if name not in for_the_stack})


def _specs(installed: Installed, specs: Mapping[str, MatchSpec]) -> list[str]:
    """Write the specs of installed packages. One that names a file or no longer matches becomes a bare name."""
    texts = []
    for name, spec in specs.items():
        if name in installed.records:
            is_exact = "build" in spec or "url" in spec or "fn" in spec
            texts.append(str(spec) if spec.match(installed.records[name]) and not is_exact else name)
    return texts


def _still_installed(lock: Lock, standing: Standing) -> Iterator[RequestEntry]:
    """Yield a lock's entries, except for packages that the user has since removed."""
    installed, present = standing.installed, standing.preferred
    locked = {package.name for package in lock.packages} | set(by_project(lock.packages))
    for item in parse(lock.request).items:
        record = installed.records.get(item.name) if item.spec else None
        projects = [item.project, *variant_names(item.project)]
        found = ("conda", record.version) if record else present.find(*projects, *conda_names(item.project))
        if item.role != "other" or locked.isdisjoint([item.name, *projects]):
            yield item.entry  # The second kind is for another platform, or is met under another name.
        elif record and item.spec:
            entry = item.entry if contains(item.versions, record.version) else replace(item.entry, text=item.name)
            # A package stays the kind of build that it is, unless it is named again.
            with_inner = filter(None, map(installed.records.get, (item.name, *inner_names(item.name))))
            is_for_gpu = any(map(uses_cuda, with_inner))
            yield replace(entry, gpu="required" if is_for_gpu else "any") if cuda.runtime_of(lock)[0] else entry
        elif found and item.requirement:
            yield item.entry if contains(item.versions, found[1]) else _at_any_version(item)


def _at_any_version(item: Item) -> RequestEntry:
    assert item.requirement
    return replace(item.entry, text=str(with_specifier(item.requirement, "")))


def _frameworks(installed: Installed) -> tuple[str, ...]:
    """Return the frameworks that an environment holds for their own sake."""
    names = {*installed.records, *installed.wheels}
    # TensorFlow 2.12 requires JAX, which does not make JAX a framework of the environment.
    required_by_another = set()
    for name, wheel in installed.wheels.items():
        if framework := framework_of(name):
            required_by_another |= set(map(framework_of, wheel.requires)) - {framework}
    present = [framework for framework in frameworks().values() if names.intersection(framework.names)]
    return tuple(framework.name for framework in present if framework not in required_by_another)


def _own_wheels(standing: Standing, available: Available) -> list[str]:
    """Return the wheels that the user relies on, as far as the index has them. The plan leaves the rest alone."""
    installed, lock = standing.installed, standing.lock
    graph = Graph(installed, lock)
    wheels = {Node("pip", name) for name in installed.wheels}
    sources = {Node("pip", name) for name in built_from_source(lock, installed)} if lock else set()
    of_frameworks = graph.below(node for node in wheels if framework_of(node.name))
    roots = (graph.leaves() & wheels) - {Node("pip", name) for name in _for_frameworks(lock)}
    roots |= {node for node in wheels - of_frameworks if installed.wheels[node.name].requested}

    def lies_on_condas(node: Node) -> bool:
        return any(each.manager == "conda" for each in graph.providers(node.name))

    def is_ordinary(node: Node) -> bool:
        return not (
            lies_on_condas(node) or node in sources or framework_of(node.name) or node.name.startswith("nvidia-")
        )

    found: set[str] = set()
    seen: set[Node] = set()
    while roots:
        seen |= roots
        names = {node.name for node in roots if is_ordinary(node)}
        at_hand = available(names)
        found |= at_hand
        # The solver sees neither the user's own build nor a wheel that lies on conda's, so it is told what they need.
        unseen = {Node("pip", name) for name in names - at_hand} | set(filter(lies_on_condas, roots)) - of_frameworks
        roots = {each for node in unseen for each in graph.needs(node)} & wheels - seen
    return sorted(found)


def _for_frameworks(lock: Lock | None) -> set[str]:
    """Return the wheels that a lock has for its frameworks' sake. They look unneeded once pip removes a framework."""
    if lock is None:
        return set()
    names = {name for stack in lock.stacks for name in frameworks()[stack.name].also_needs}
    return names.union(*(each.dependencies for each in lock.managed_by("pip") if framework_of(each.name)))
