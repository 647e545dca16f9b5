"""Look for a wheel on a project's own pages, which have one for each release of the framework and each CUDA."""

from __future__ import annotations

from dataclasses import replace

from conda.base.context import context

from ..catalogue.ranges import series
from ..catalogue.source_packages import source_package
from ..conda_api import settings
from ..model import Lock, Package
from ..wheels import IndexSettings, Target, WheelIndex
from ..wheels.routing import Location, settings_for_only


def page_of(package: Package, lock: Lock) -> str | None:
    """Return the address of the page that would have a source's wheels for this stack."""
    row = source_package(package.name, package.version)
    stack = next((each for each in lock.stacks if row and each.name == row.framework), None)
    if package.is_direct_source or not (row and row.wheel_pages and stack and stack.cuda):
        return None
    root = context.plugins.gpu_vendor_indexes.get(package.name, row.wheel_pages.root)
    page = row.wheel_pages.page.format(series=series(stack.version), cuda=f"cu{stack.cuda.replace('.', '')}")
    return f"{root.rstrip('/')}/{page}"


def wheel_on(page: str, package: Package, target: Target, chosen: IndexSettings) -> Package | None:
    """Return the page's wheel of the same release as a source. Raise Refusal if the page cannot be read."""
    only = replace(settings_for_only(chosen, Location(page, flat=True)), retries=min(chosen.retries, 1))
    with WheelIndex(only, settings.session_for, settings.cache_dir(), context.offline) as index:
        for version in index.versions(package.name):
            file = index.best_file(package.name, version, target) if version.public == package.version else None
            if file:
                return Package(
                    package.name,
                    str(version),
                    "pip",
                    file.url,
                    file.sha256,
                    size=file.size,
                    dependencies=package.dependencies,
                )
    return None
