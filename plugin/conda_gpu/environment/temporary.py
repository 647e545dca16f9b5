"""Makes the temporary environments that sources are built in. Their files are links into the caches."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from ..conda_api import installer, package_cache, settings
from ..model import Lock, Package
from ..wheels import WheelIndex
from .building import install_packages
from .changes import Changes
from .changing.journal import Journal
from .changing.ownership import Ownership
from .changing.target import TargetPrefix
from .fetching import fetch
from .layout import Layout
from .pip import preparing_wheels


def add_packages(prefix: Path, lock: Lock, packages: Sequence[Package], index: WheelIndex) -> Layout:
    """Install some of a lock's packages, from the addresses in `packages`."""
    lock = replace(lock, packages=tuple(packages), deferred=())
    fetched = fetch(lock, Changes(lock.packages), index)
    layout = Layout(prefix, fetched.lock)
    with _changing(prefix) as journal:
        install_packages(journal, layout, fetched)
    return layout


def add_wheels(layout: Layout, wheels: Sequence[Package], index: WheelIndex) -> None:
    files = fetch(replace(layout.lock, packages=()), Changes(tuple(wheels)), index).wheels
    with _changing(layout.prefix) as journal, preparing_wheels(journal, layout, wheels, files) as install:
        install()


def add_toolchain(prefix: Path, packages: Sequence[Package]) -> None:
    fetched = package_cache.fetch(packages)
    with _unnoticed():
        installer.link(prefix, fetched, ())


def python_alone(packages: Sequence[Package]) -> list[Package]:
    """Return Python and pip, with all that they depend on."""
    by_name = {package.name: package for package in packages if package.manager == "conda"}
    waiting, found = ["python", "pip"], {}
    while waiting:
        name = waiting.pop()
        if name in by_name and name not in found:
            found[name] = by_name[name]
            waiting += by_name[name].dependencies
    return list(found.values())


@contextmanager
def _unnoticed() -> Iterator[None]:
    """Keep conda from listing an environment, and from reporting each step of making it."""
    with settings.variables_set({"CONDA_REGISTER_ENVS": "false"}), redirect_stdout(io.StringIO()):
        yield


@contextmanager
def _changing(prefix: Path) -> Iterator[Journal]:
    target = TargetPrefix(prefix)
    with (
        _unnoticed(),
        target.claimed(),
        target.changing(Ownership(prefix, frozenset())) as journal,
    ):
        yield journal
        target.accept(journal)
