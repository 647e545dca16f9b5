"""Find the installed packages that a name, a request or the GPU stack stands for."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

from ..catalogue import cuda
from ..catalogue.frameworks import Framework, framework_of
from ..catalogue.packages import project_name, wheel_name
from ..environment.graph import Graph, Node
from ..environment.guard.holds import conda_holds
from ..environment.names import is_python_package
from ..errors import Alternative, Cause, Refusal
from ..model import Lock, Request
from ..solver.request import MAX_SPEC_LENGTH, MAX_SPECS, parse

_ALWAYS_THERE = {Node("conda", "python"), Node("conda", "pip")}


def checked_names(words: Sequence[str], command: str) -> list[str]:
    """Return a command line's package names in lower case. Refuse anything else."""
    if len(words) > MAX_SPECS or any(len(word) > MAX_SPEC_LENGTH for word in words):
        raise Refusal(Cause.BAD_INPUT, f"The limit is {MAX_SPECS} names of {MAX_SPEC_LENGTH} characters each.")
    for word in words:
        if not re.fullmatch(r"\w[\w.+-]*", word, re.ASCII):
            choose = Alternative("To choose a version, use conda gpu-install.")
            raise Refusal(Cause.BAD_INPUT, f"{command} takes bare package names, and '{word}' is not one.", [choose])
    return list(dict.fromkeys(word.lower() for word in words))


def not_installed(name: str, graph: Graph, prefix: Path) -> Refusal:
    similar = difflib.get_close_matches(name, {node.name for node in graph.nodes}, n=1, cutoff=0.8)
    alternatives = [Alternative(f"Did you mean {each}?") for each in similar]
    return Refusal(Cause.BAD_INPUT, f"{name} is not installed in {prefix}.", alternatives)


def is_called(node: Node, name: str) -> bool:
    if framework_of(name):
        return framework_of(node.name) is framework_of(name)
    return project_name(node.name, node.manager) == wheel_name(name)


def requested(graph: Graph, request: Request) -> set[Node]:
    """Return the installed packages that a request asks for."""
    nodes = graph.nodes
    found = _ALWAYS_THERE & nodes
    for item in parse(request).items:
        if item.role == "other" and item.spec:
            found |= {Node("conda", item.name)} & nodes
        elif item.role in ("other", "companion", "framework"):
            found |= graph.providers(item.project)
    for framework in filter(None, map(framework_of, request.frameworks)):
        found |= graph.of_framework(framework)
    return found | {Node("pip", name) for name in request.from_source} & nodes


def companions(graph: Graph, frameworks: Iterable[Framework]) -> set[Node]:
    names = {name for framework in frameworks for each in framework.companions for name in each.names}
    return {node for node in graph.nodes if node.name in names}


def compilers(graph: Graph) -> set[Node]:
    return {Node("conda", family.compiler) for family in cuda.families() if family.compiler} & graph.nodes


@cache
def cuda_anchors() -> frozenset[str]:
    """Return the names of the packages whose versions are those of CUDA and cuDNN."""
    wheels = (name for family in cuda.families() for name in (family.wheel_anchor, family.wheel_cudnn) if name)
    return frozenset([*cuda.CUDA_PACKAGES, *cuda.CUDNN_PACKAGES, *wheels])


def uses_gpu(nodes: Collection[Node], lock: Lock | None) -> bool:
    with_facts = {Node(each.manager, each.name) for each in lock.packages if each.facts} if lock else set()
    return any(node in with_facts or framework_of(node.name) for node in nodes)


def stack_support(graph: Graph, lock: Lock | None) -> set[Node]:
    """Return the libraries and tools that a plan adds for the GPU stack, although no package may depend on them."""
    names = {*cuda.CUDA_PACKAGES, *cuda.CUDNN_PACKAGES}
    for family in cuda.families():
        names.update(family.packages, filter(None, (family.ptxas, family.headers, family.nccl)))
        if lock and lock.request.nvcc and family.compiler:
            names.update(spec.split()[0] for spec in (family.compiler, *family.compiler_needs, *family.host_compiler))
    if lock:
        libraries = {package.name for package in lock.managed_by("conda") if not is_python_package(package)}
        names.update(hold.name for hold in conda_holds(lock) if hold.name in libraries and hold.name != "python")
    wheels = {node for node in graph.nodes if node.manager == "pip" and node.name.startswith("nvidia-")}
    return {Node("conda", name) for name in names} & graph.nodes | {node for node in wheels if _is_library(node.name)}


def _is_library(wheel: str) -> bool:
    """Tell the wheels of CUDA's libraries from NVIDIA's others, such as nvidia-ml-py."""
    for family in cuda.families():
        of_family = (family.wheel_anchor, family.wheel_cudnn, family.wheel_nccl, family.wheel_nvrtc, family.wheel_ptxas)
        if wheel in (*of_family, *family.wheels):
            return True
    return False
