"""Matches the packages of both managers by the name that pip knows them by."""

from __future__ import annotations

from packaging.utils import canonicalize_name

from ..catalogue import packages
from ..model import Lock, Package


def pip_name(package: Package) -> str | None:
    """Return the name of the wheel that holds the same software as a package.

    Return None for a conda package that only shares its name with a wheel. conda's `zstd` is a C library, for example,
    and the wheel `zstd` is conda's `python-zstd`.
    """
    if package.manager == "pip":
        return package.name
    name = packages.wheel_name(package.name)
    same_software = canonicalize_name(package.name) in map(canonicalize_name, packages.conda_names(name))
    return name if same_software or is_python_package(package) else None


def is_python_package(package: Package) -> bool:
    """Tell whether a conda package depends on Python."""
    return "python" in package.dependencies


def by_pip_name(lock: Lock) -> dict[str, Package]:
    """Return a lock's packages by the name that pip knows them by."""
    found = {}
    for package in lock.packages:
        name = pip_name(package)
        if name:
            found[name] = package
    return found
