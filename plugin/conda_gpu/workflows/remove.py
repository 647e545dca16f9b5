"""gpu-remove: take packages out of an environment's request, with what only they needed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ..catalogue import cuda
from ..catalogue.frameworks import Framework, framework_of, frameworks
from ..catalogue.packages import wheel_name
from ..conda_api import prefixes
from ..conda_api.dependencies import dependency_names
from ..environment.graph import Graph, Node
from ..errors import Alternative, Cause, Refusal, as_typed
from ..model import Lock, Request
from ..projects.inputs import Inputs
from ..solver.request import parse
from . import edits, parts
from .apply import Applied
from .existing import Environment, opened, with_adoption_warning, with_inherited
from .options import Options
from .planning import Baseline, Plan
from .standing import installed_companions


def remove(prefix: Path, names: Sequence[str], options: Options, *, cpu: bool) -> Applied:
    names = parts.checked_names(names, "gpu-remove")
    with opened(prefix, Inputs(Request(cpu=cpu)), options) as environment:
        standing, lock = environment.standing, environment.lock
        graph = Graph(standing.installed, lock)
        request = edits.with_missing(standing.request, installed_companions(standing.installed))
        targets = _targets(names, environment, graph, request)
        request = _edited(request, names, targets, cpu=environment.inputs.request.cpu)

        loose = graph.below(targets) | parts.companions(graph, filter(None, map(framework_of, names)))
        if parts.uses_gpu(loose, lock) or request.nvcc != standing.request.nvcc:
            loose |= parts.stack_support(graph, lock)
        roots = (graph.nodes - graph.below(loose)) | parts.requested(graph, request)
        _check_unneeded(names, targets, roots, graph, request, environment)
        staying = graph.below(roots)
        unwanted = {node.name for node in graph.nodes - staying if node.manager == "pip"}
        retained = frozenset(node.name for node in staying if node.manager == "conda")
        preferred = replace(standing.preferred, retained=retained)
        baseline = Baseline(preferred, "as installed", lock.channels if lock else (), environment.pins)
        named = {*map(wheel_name, names), *(node.name for node in targets if node.manager == "pip")}

        def make_plan() -> Plan:
            plan = environment.planner.plan(Inputs(request), environment.machines, baseline)
            _check_gone(targets, plan.lock)
            if lock:
                deferred = tuple(each for each in lock.deferred if each.name not in named)
                plan = with_inherited(plan, replace(lock, deferred=deferred))
            return with_adoption_warning(plan, environment)

        return environment.apply(make_plan, named=named, unwanted=unwanted)


def _targets(names: Sequence[str], environment: Environment, graph: Graph, request: Request) -> set[Node]:
    """Return the packages that the names stand for. A package that only the lock still has counts too."""
    requested = parts.requested(graph, request)
    lock = environment.written
    locked = {Node(package.manager, package.name) for package in lock.packages} if lock else set()
    locked |= {Node("pip", each.name) for each in lock.deferred} if lock else set()
    targets = set()
    for name in names:
        _check_is_no_switch(name, environment)
        found = graph.called(name) or (parts.compilers(graph) if name == "nvcc" else set())
        # conda's zstd is a library that Python needs, and the wheel zstd is another thing.
        if not framework_of(name):
            found = found & requested or found
        found = found or {node for node in locked if parts.is_called(node, name)}
        if not found:
            raise parts.not_installed(name, graph, environment.target.prefix)
        targets |= found
    return targets


def _check_is_no_switch(name: str, environment: Environment) -> None:
    """Refuse a package such as cpuonly. People remove it to get the GPU build, and not to lose the framework."""
    framework, record = framework_of(name), environment.installed.records.get(name)
    if not (framework and record and name in framework.cpu_names):
        return
    if not any(framework_of(each) is framework or each == "python" for each in dependency_names(record)):
        option = _option(environment)
        ways = [
            Alternative(f"To get the GPU build: conda gpu-install {option}"),
            Alternative(f"To remove {framework.title}: conda gpu-remove {option} {framework.name}", (framework.name,)),
        ]
        raise Refusal(Cause.BAD_INPUT, f"{name} only makes conda choose {framework.title}'s CPU build.", ways)


def _edited(request: Request, names: Sequence[str], targets: set[Node], *, cpu: bool) -> Request:
    leaving = {framework for framework in map(framework_of, names) if framework}
    staying = [framework for framework in parse(request).frameworks if framework not in leaving]
    companions = _companion_names(leaving) - _companion_names(staying)
    packages = targets | {Node("pip", name) for name in companions}
    request = edits.for_removal(request, packages, {framework.name for framework in leaving})
    without_nvcc = any(Node("conda", family.compiler or "") in targets for family in cuda.families())
    return replace(request, cpu=cpu, nvcc=request.nvcc and not (without_nvcc or cpu))


def _companion_names(of: Collection[Framework]) -> set[str]:
    return {name for framework in of for companion in framework.companions for name in companion.names}


def _check_unneeded(
    names: Sequence[str], targets: set[Node], roots: set[Node], graph: Graph, request: Request, environment: Environment
) -> None:
    """Refuse to take away what another package needs."""
    needed = targets & graph.below(roots)
    if not needed:
        return
    what = ", ".join(name for name in names if graph.called(name) & needed)
    if needed & {Node("conda", "python"), Node("conda", "pip")}:
        whole = Alternative(f"To remove the whole environment: conda env remove {_option(environment)}")
        raise Refusal(Cause.CONFLICT, f"{what} cannot be removed: every environment has Python and pip.", [whole])
    users = {node for node in roots if needed & graph.below([node])}
    # The others go by themselves once these have gone.
    users = users & (parts.requested(graph, request) | graph.leaves()) or users
    user_names = sorted({_as_typed(node) for node in users})
    message = f"{what} cannot be removed. It is needed by {', '.join(user_names)}."
    if "python" in user_names or "pip" in user_names:
        raise Refusal(Cause.CONFLICT, message)
    specs = (*names, *user_names)
    note = f"To remove them together: conda gpu-remove {_option(environment)} {as_typed(specs)}"
    raise Refusal(Cause.CONFLICT, message, [Alternative(note, specs)])


def _check_gone(targets: set[Node], planned: Lock) -> None:
    """Refuse a plan that brings a package back, as it does a library that a framework only loads."""
    for package in planned.packages:
        if Node(package.manager, package.name) in targets:
            users = " and ".join(frameworks()[stack.name].title for stack in planned.stacks) or "The GPU stack"
            raise Refusal(Cause.CONFLICT, f"{package.name} cannot be removed. {users} would not work without it.")


def _as_typed(node: Node) -> str:
    framework = framework_of(node.name)
    return framework.name if framework else node.name


def _option(environment: Environment) -> str:
    return prefixes.as_option(environment.target.prefix)
