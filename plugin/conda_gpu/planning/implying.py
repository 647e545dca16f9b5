"""The frameworks that a request needs without naming them, and its other packages that are for the GPU."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.utils import canonicalize_name

from ..catalogue import packages
from ..catalogue.frameworks import framework_of, frameworks
from ..catalogue.ranges import contains, order
from ..conda_api.dependencies import dependency_names, uses_cuda
from ..errors import Refusal
from .request import Item, Request
from .search import Search

#: A wheel's requirements are looked at for the first of these Pythons that it has.
_PYTHONS = [f"3.{minor}.99" for minor in (12, 13, 11, 14, 10, 9, 8, 7, 6)]


def completed(search: Search) -> Request:
    """With the frameworks that its packages depend on or that are installed, or else with the default one."""
    request = search.request
    implied = {
        each for each in frameworks().values() if search.present(*each.data["names"]) and not search.installed.wishes
    }
    # TensorFlow 2.12 requires JAX, which does not make JAX a framework of the environment.
    wheels = search.installed.wheels
    implied -= {
        framework_of(other)
        for name, wheel in wheels.items()
        for other in wheel.requires
        if framework_of(name) not in (None, framework_of(other))
    }
    for item in request.of("other"):
        implied.update(filter(None, map(framework_of, _depends_on(search, item))))
    implied -= search.steering.unfitted
    if not (
        request.frameworks or implied or search.steering.bare or request.of("cuda", "cudnn") or gpu_packages(search)
    ):
        implied.add(next(iter(frameworks().values())))
    return request.with_specs(request.specs, implied=implied)


def gpu_packages(search: Search) -> list[Item]:
    """The conda specs that must get a GPU build."""
    found = []
    for item in () if search.request.cpu else search.request.of("other"):
        if packages.wheel_name(item.name) in search.steering.plain:
            continue
        wanted = item.name in packages.FOR_THE_GPU
        if item.spec and any(map(uses_cuda, search.channels.matching(item.spec) if wanted else _newest(search, item))):
            found.append(item)
    return found


def gpu_builds(search: Search, spec: MatchSpec, toolkit: str, limits: Mapping[str, str]) -> list[PackageRecord]:
    def fits(record: PackageRecord) -> bool:
        # Where the CUDA is a dependency's dependency, only the build string tells it.
        stated = re.search(r"cuda(\d\d)\d", record.build)
        return uses_cuda(record) and (not stated or toolkit.startswith(f"{stated[1]}."))

    return list(filter(fits, search.channels.installable(spec, {**search.system_limits, **limits})))


def _newest(search: Search, item: Item) -> list[PackageRecord]:
    records = search.channels.matching(item.spec)
    newest = max((record.version for record in records), key=order, default=None)
    return [record for record in records if record.version == newest]


def _depends_on(search: Search, item: Item) -> Iterator[str]:
    if item.spec:
        yield from (name for record in _newest(search, item) for name in dependency_names(record))
        return
    with suppress(Refusal):  # The resolver meets the same failure, and reports it in its place.
        versions = (v for v in search.wheels.versions(item.name) if contains(item.versions, str(v)))
        version = next((version for version in versions if not version.is_prerelease), None)
        for target in map(search.target, _PYTHONS) if version else ():
            if version and (file := search.wheels.best_file(item.name, version, target)):
                yield from (canonicalize_name(r.name) for r in search.wheels.requirements(file) if target.needs(r))
                return
