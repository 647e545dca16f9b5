"""Describes the guarded packages to scripts/drift.py, which notices when a tool has got past the guard."""

from __future__ import annotations

from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ..catalogue import cuda
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import NONE, to_pep440
from .guard.holds import conda_holds, pip_constraints
from .layout import Layout
from .scripts.drift import installed


def guarded_packages(layout: Layout) -> list[dict[str, Any]]:
    """List what the guard holds, with the versions that are installed now. The frameworks come first."""
    present = installed(str(layout.prefix), str(layout.site_packages))
    packages: list[dict[str, Any]] = []

    def add(manager: str, name: str, specifiers: SpecifierSet | None, *, required: bool) -> None:
        """Add a guarded package. With no specifiers, any other version or build counts as a change."""
        limits = None if specifiers is None else sorted([each.operator, each.version] for each in specifiers)
        versions = present[manager].get(name, [])
        package = {"manager": manager, "name": name, "versions": versions, "limits": limits}
        packages.append(package | {"required": required})

    for requirement in map(Requirement, pip_constraints(layout.lock)):
        pinned = any(each.operator == "==" and "*" not in each.version for each in requirement.specifier)
        add("pip", requirement.name, None if pinned else requirement.specifier, required=pinned)
    for family in cuda.families():
        if family.wheel_ptxas in present["pip"]:
            add("pip", family.wheel_ptxas, SpecifierSet(), required=True)
    for hold in conda_holds(layout.lock):
        # pip's list already has the version of a Python package, and conda's would say it again.
        if hold.name in present["pip"] and not framework_of(hold.name):
            continue
        fixed = bool(hold.build) or hold.versions == NONE
        add("conda", hold.name, None if fixed else SpecifierSet(to_pep440(hold.versions)), required=hold.required)
    return sorted(packages, key=lambda package: not framework_of(package["name"]))
