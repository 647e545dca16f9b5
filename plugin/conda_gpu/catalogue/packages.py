"""Ordinary packages: their names under each package manager, and which manager should supply them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from packaging.utils import canonicalize_name

from ..model import Manager, Package
from .tables import Row, load


class _PackagesFile(Row, frozen=True):
    """The model of data/packages.toml, whose comments explain each key."""

    shared: list[str]
    source_only: list[str]
    backports: dict[str, str]
    other_project_in_conda: frozenset[str]
    for_the_gpu: list[str]
    libpython_apart: str
    embed_python: list[str]
    toolkit_names: dict[Manager, str]
    gpu_code_in: dict[str, str]
    wheel_names: dict[str, str]


class _GeneratedNamesFile(Row, frozen=True):
    """The model of data/wheel_names.toml, which `python dev.py names` writes."""

    wheel_names: dict[str, str]


_DATA = load("packages", _PackagesFile)
SHARED = _DATA.shared
SOURCE_ONLY = _DATA.source_only
BACKPORTS = _DATA.backports
GPU_PACKAGES = _DATA.for_the_gpu
PYTHONS_WITHOUT_LIBPYTHON = _DATA.libpython_apart
EMBED_PYTHON = _DATA.embed_python
TOOLKIT_NAMES = _DATA.toolkit_names
#: The range of NumPy that a module for NumPy 1 loads with.
NUMPY_1 = "<2"


def wheel_name(conda_name: str) -> str:
    """Return the normalized name that a conda package has on the wheel index."""
    return canonicalize_name(_wheel_names().get(conda_name, conda_name))


def project_name(name: str, manager: Manager) -> str:
    """Return the name that a package of either manager has on the wheel index."""
    return wheel_name(name) if manager == "conda" else canonicalize_name(name)


def by_project(packages: Iterable[Package]) -> dict[str, Package]:
    """Index packages by their names on the wheel index. A Python package wins over a C library of the same name."""
    ordered = sorted(packages, key=lambda package: package.manager == "pip" or "python" in package.dependencies)
    return {project_name(package.name, package.manager): package for package in ordered}


def inner_names(conda_name: str) -> set[str]:
    """Return the names of the dependencies that may hold a conda package's GPU code, as libxgboost does for xgboost."""
    if conda_name in _DATA.gpu_code_in:
        return {_DATA.gpu_code_in[conda_name]}
    stem = conda_name.removeprefix("py-").removesuffix("-gpu")
    return {stem, f"py-{stem}", f"lib{stem}"} - {conda_name}


def is_another_project(conda_name: str) -> bool:
    """Say whether conda's package is something else than the wheel of the same name, as `graphviz` is."""
    return conda_name in _DATA.other_project_in_conda or f"python-{conda_name}" in _conda_names().get(conda_name, ())


def conda_names(name: str) -> list[str]:
    """Return the names that a wheel's project may have in a conda channel.

    conda treats `-` and `_` in a name as different, and the wheel index does not, so both spellings are included.
    """
    name = canonicalize_name(name)
    renamed = _conda_names().get(name, [])
    # Where conda calls the Python package python-NAME, plain NAME is usually a library in another language.
    if is_another_project(name):
        return list(renamed)
    return list(dict.fromkeys([name, name.replace("-", "_"), *renamed]))


@cache
def _wheel_names() -> dict[str, str]:
    """Map conda names to wheel names. Our own rows replace the generated ones."""
    return load("wheel_names", _GeneratedNamesFile).wheel_names | _DATA.wheel_names


@cache
def _conda_names() -> dict[str, list[str]]:
    """Map wheel names to the conda names that `_wheel_names` has for them."""
    names: dict[str, list[str]] = {}
    for conda_name, wheel in _wheel_names().items():
        names.setdefault(wheel, []).append(conda_name)
    return names
