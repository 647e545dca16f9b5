"""Knows which of an environment's packages depends on which, across both managers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ..catalogue.frameworks import Framework, framework_of
from ..catalogue.gpu_packages import bare_name
from ..catalogue.packages import wheel_name
from ..conda_api.dependencies import dependency_names
from ..conda_api.installed import Installed
from ..model import Lock, Manager
from .twins import twins_of


class Node(NamedTuple):
    """An installed package."""

    manager: Manager
    name: str


class Graph:
    def __init__(self, installed: Installed, lock: Lock | None) -> None:
        self._by_pip_name: dict[str, set[Node]] = defaultdict(set)
        self._needs: dict[Node, set[Node]] = {}
        for name, record in installed.records.items():
            dependencies = dependency_names(record)
            self._needs[Node("conda", name)] = {Node("conda", n) for n in dependencies if n in installed.records}
            if "python" in dependencies:
                self._by_pip_name[wheel_name(name)].add(Node("conda", name))
        for name in installed.wheels:
            self._needs[Node("pip", name)] = set()
            for provided in (name, bare_name(name), *twins_of(name)):
                self._by_pip_name[provided].add(Node("pip", name))
        # Only the lock knows what a wheel needs for the extras that were asked of it.
        locked = {(each.name, each.version): each.dependencies for each in lock.managed_by("pip")} if lock else {}
        for name, wheel in installed.wheels.items():
            for dependency in locked.get((name, wheel.version), wheel.requires):
                self._needs[Node("pip", name)] |= self.providers(dependency) - {Node("pip", name)}
        # Unlinking a conda package deletes the files of a wheel that took its place.
        for name in installed.hollow & installed.records.keys():
            if wheel_name(name) in installed.wheels and not framework_of(name):
                self._needs[Node("pip", wheel_name(name))].add(Node("conda", name))

    @property
    def nodes(self) -> set[Node]:
        return set(self._needs)

    def needs(self, node: Node) -> set[Node]:
        return self._needs[node]

    def providers(self, pip_name: str) -> set[Node]:
        """Return the packages that meet a wheel's requirement of this name."""
        framework = framework_of(pip_name)
        return self.of_framework(framework) if framework else set(self._by_pip_name.get(pip_name, ()))

    def of_framework(self, framework: Framework) -> set[Node]:
        return {node for node in self._needs if node.name in framework.all_names}

    def called(self, name: str) -> set[Node]:
        """Return the packages that a user may mean by a name, as either manager spells it."""
        same_name = {Node("conda", name), Node("pip", canonicalize_name(name))} & self.nodes
        return same_name if same_name and not framework_of(name) else self.providers(wheel_name(name))

    def below(self, roots: Iterable[Node]) -> set[Node]:
        """Return some packages with all that they depend on."""
        reached: set[Node] = set()
        waiting = list(roots)
        while waiting:
            node = waiting.pop()
            if node in self._needs and node not in reached:
                reached.add(node)
                waiting += self._needs[node]
        return reached

    def leaves(self) -> set[Node]:
        """Return the packages that nothing depends on."""
        return self.nodes.difference(*self._needs.values())
