"""Ordinary packages: their names under each package manager, and which manager should supply them."""

from __future__ import annotations

from functools import cache

from packaging.utils import canonicalize_name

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


def wheel_name(conda_name: str) -> str:
    """Return the normalized name that a conda package has on the wheel index."""
    return canonicalize_name(_wheel_names().get(conda_name, conda_name))


def conda_names(name: str) -> list[str]:
    """Return the names that a wheel's project may have in a conda channel.

    conda treats `-` and `_` in a name as different, and the wheel index does not, so both spellings are included.
    """
    name = canonicalize_name(name)
    renamed = _conda_names().get(name, [])
    # Where conda calls the Python package python-NAME, plain NAME is usually a library in another language.
    if f"python-{name}" in renamed or name in _DATA.other_project_in_conda:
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
