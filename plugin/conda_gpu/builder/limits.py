"""Work out what a plan's sources, and its packages that compile as they run, ask of the rest of the plan."""

from __future__ import annotations

from collections.abc import Sequence

from ..catalogue import source_packages
from ..catalogue.frameworks import Framework, framework_of, frameworks
from ..catalogue.packages import project_name
from ..catalogue.ranges import order
from ..model import Lock, Package


def newest_release(package: Package) -> tuple[Framework, str] | None:
    """Return the newest release of its framework that a source compiles against, if its C++ standard sets a limit."""
    recipe = package.recipe
    if not (recipe and recipe.framework and recipe.cxx_standard):
        return None
    firsts = source_packages.framework_building(recipe.framework).first_to_need_cxx
    too_new = [first for standard, first in firsts.items() if int(standard) > recipe.cxx_standard]
    if not too_new:
        return None
    framework = frameworks()[recipe.framework]
    older = [each.series for each in framework.releases if order(each.series) < min(map(order, too_new))]
    return framework, max(older, key=order)


def compiling_as_they_run(lock: Lock, compiler: str) -> list[Package]:
    """Return the packages that start a compiler as they run. `compiler` is `nvcc` or `cc`."""
    names = {project_name(package.name, package.manager) for package in lock.packages}
    found = []
    for package in lock.packages:
        row = source_packages.source_package(project_name(package.name, package.manager))
        if row and row.run_time_compiler == compiler and row.precompiled_by not in names:
            found.append(package)
    return found


def only_frameworks_need(package: Package, packages: Sequence[Package]) -> bool:
    users = [each for each in packages if package.name in each.dependencies]
    return bool(users) and all(framework_of(each.name) for each in users)
