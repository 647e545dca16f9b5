"""Turns one offer, on one Python and one route, into what the two solvers are asked."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..catalogue import packages
from ..catalogue.frameworks import Build
from ..catalogue.ranges import ANY, NONE, both, contains, from_pep440, order
from ..catalogue.rules import Misfit
from ..conda_api.index import ruled_out_by
from ..errors import Cause
from ..model import Manager
from ..wheels import Target, Wanted
from .offers import Offer
from .runtime import Runtime, choose_runtime
from .search import Rejected, Search

# A wheel's other dependencies prefer versions from before its upload plus this. Longer lets breaking releases in.
GRACE = timedelta(days=90)


@dataclass
class Recipe:
    build: Build
    python: str
    runtime: Runtime | None = None
    specs: list[MatchSpec] = field(default_factory=list)
    #: Taken from conda if the solve allows it, and otherwise from wheels.
    shared: list[str] = field(default_factory=list)
    #: By conda name, the range that a package must be inside if it is there at all.
    limits: dict[str, str] = field(default_factory=dict)
    wanted: list[Wanted] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)

    def limit(self, names: Iterable[str], versions: str) -> None:
        for name in names if versions != ANY else ():
            before = self.limits.get(name, ANY)
            self.limits[name] = NONE if NONE in (before, versions) else both(before, versions)

    def limit_like(self, requirement: Requirement) -> None:
        """Holds conda to what a wheel requires."""
        self.limit(packages.conda_names(requirement.name), from_pep440(requirement.specifier))


def prepare(search: Search, offer: Offer, python: str, route: Manager | None) -> Recipe:
    """Raises Rejected for whatever the indexes alone can show, since a failing solve costs seconds."""
    request, build = search.request, offer.build
    recipe = Recipe(build, python)
    target = _python(search, recipe)
    for pin in search.pins:
        recipe.limit([pin.name], str(pin.version or ANY))
    for cap in build.caps:
        recipe.constraints.append(cap.requirement)
        recipe.limit_like(cap.requirement)

    declared: list[Requirement] = []
    era = None
    if offer.record:
        record = offer.record
        origin = next((spec.get_exact_value("channel") for spec in request.conda_specs("framework")), None)
        exact = {"name": record.name, "version": f"=={record.version}", "build": record.build}
        recipe.specs.append(MatchSpec(**exact, **({"channel": origin} if origin else {})))
    else:
        declared, era = _wheel(search, recipe, target, route)
    if route:
        recipe.runtime = choose_runtime(search, build, route, target, declared)
        recipe.specs += recipe.runtime.specs
        for name, versions in recipe.runtime.limits.items():
            recipe.limit([name], versions)
        recipe.wanted += map(Wanted, recipe.runtime.requirements)
    _companion(search, recipe, era)

    for requirement in request.requirements("other", "cuda", "cudnn"):
        recipe.wanted.append(Wanted(requirement))
        if _applies(requirement, target):
            recipe.limit_like(requirement)
    recipe.specs += request.conda_specs("python", "other", "cudnn")
    for spec in recipe.specs:
        _require(search, recipe, spec)
    _share(search, recipe, target, declared)
    return recipe


def _python(search: Search, recipe: Recipe) -> Target:
    versions = both(f"{recipe.python}.*", search.request.versions("python"))
    spec = MatchSpec(name="python", version=versions)
    records = [r for r in search.channels.installable(spec, search.system_limits) if "rc" not in r.version]
    if not records:
        wanted = search.request.wording("python") or f"Python {recipe.python}"
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"the channels have no {wanted} for {search.platform}"))
    recipe.specs += [spec, MatchSpec("pip")]
    recipe.limit(["python"], versions)
    recipe.limit(["python_abi"], f"{recipe.python}.*")
    return search.target(max((record.version for record in records), key=order))


def _wheel(
    search: Search, recipe: Recipe, target: Target, route: Manager | None
) -> tuple[list[Requirement], datetime | None]:
    """Asks for the framework's wheel. Returns what the wheel requires, and the date that its dependencies prefer."""
    build, framework = recipe.build, recipe.build.framework
    name = framework.distribution(build.version, cpu=search.request.cpu)
    if not (file := search.wheels.best_file(name, build.version, target)):
        lacking = f"the wheel index has no {name} {build.version} for Python {recipe.python} on {search.platform}"
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, lacking))
    extras = {extra for requirement in search.request.requirements("framework") for extra in requirement.extras}
    extras.discard(framework.data["extra"])
    if route == "pip" and framework.holds("has_extra", build.version):
        extras.add(framework.data["extra"])
    era = file.uploaded + GRACE if file.uploaded else None
    recipe.wanted.append(Wanted(Requirement(f"{name}[{','.join(sorted(extras))}]=={build.version}"), era))

    declared = [r for r in search.wheels.requirements(file) if _applies(r, target, extras)]
    search.wheels.prefetch([r.name for r in declared if canonicalize_name(r.name) not in packages.SHARED])
    for requirement in declared:
        recipe.limit_like(requirement)
    recipe.limit(framework.all_names, NONE)
    recipe.specs += [
        MatchSpec(row["spec"]) for row in framework.rows("system_package", build.version, platform=search.platform)
    ]
    return declared, era


def _companion(search: Search, recipe: Recipe, era: datetime | None) -> None:
    request, build = search.request, recipe.build
    if build.release.companion is None:
        return
    name = build.framework.data["companion"]
    recipe.limit(packages.conda_names(name), both(build.release.companion, request.versions("companion")))
    versions = recipe.limits[name]
    # Beside a wheel, conda's would bring conda's own build of the framework.
    from_conda = build.manager == "conda" and not request.requirements("companion")
    if from_conda and search.channels.installable(name, search.system_limits | recipe.limits):
        recipe.specs.append(MatchSpec(name))
        return
    listed = [version for version in search.wheels.versions(name) if not version.is_prerelease]
    inside = [version for version in listed if contains(versions, str(version))]
    if not inside:
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"{build} needs {name} {versions}, which the wheel index lacks"))
    holes = "".join(f",!={v}" for v in listed if min(inside) < v < max(inside) and v not in inside)
    requirement = Requirement(f"{name}>={min(inside)},<={max(inside)}{holes}")
    recipe.wanted.append(Wanted(requirement, era if request.versions("companion") == ANY else None))


def _require(search: Search, recipe: Recipe, spec: MatchSpec) -> None:
    limits = search.system_limits | recipe.limits
    records = search.channels.matching(spec)
    if not records:
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"{recipe.build} needs {spec}, which the channels lack"))
    if any(not ruled_out_by(record, limits) for record in records):
        return
    # The build that came closest is one for this Python, if there is one.
    records.sort(key=lambda record: order(record.version), reverse=True)
    blockers = [ruled_out_by(record, limits) or "" for record in records]
    name = next((name for name in blockers if not name.startswith("python")), "python")
    if name == "__glibc":
        raise Rejected(Misfit(Cause.SYSTEM_TOO_OLD, f"{spec} needs a newer glibc than {search.glibc}"))
    if limits[name] == NONE:
        advice = (f"Ask for it as a wheel: --pip {spec.name}.",)
        message = f"{spec} depends on conda's {name}, which cannot stand beside the wheels of {recipe.build}"
        raise Rejected(Misfit(Cause.CONFLICT, message, advice=advice))
    raise Rejected(Misfit(Cause.CONFLICT, f"{spec} does not go with {name} {limits[name]}, for {recipe.build}"))


def _share(search: Search, recipe: Recipe, target: Target, declared: list[Requirement]) -> None:
    """Picks the wheel's dependencies that conda should supply."""
    if recipe.build.manager == "conda":
        return
    limits = search.system_limits | recipe.limits
    as_wheels = {item.name for item in search.request.of("other") if item.requirement}
    as_wheels |= {n for n, wheel in search.installed.wheels.items() if contains(limits.get(n, ANY), wheel.version)}
    # Some releases need h5py only through Keras, and every model file needs it.
    required = {canonicalize_name(requirement.name) for requirement in declared} | {"h5py"}
    for name in (*packages.SHARED, *packages.SOURCE_ONLY):
        if name not in required - as_wheels:
            continue
        in_conda = bool(packages.conda_names(name) and search.channels.installable(name, limits))
        if name in packages.SHARED and in_conda:
            recipe.shared.append(name)
        elif not _has_wheel(search, name, limits.get(name, ANY), target):
            if in_conda:
                recipe.shared.append(name)
            elif name in packages.SHARED:
                lacking = f"{recipe.build} needs {name} {limits.get(name, '')}, which has no build for Python"
                raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"{lacking} {recipe.python} in the channels or the index"))


def _has_wheel(search: Search, name: str, versions: str, target: Target) -> bool:
    index = search.wheels
    return any(contains(versions, str(v)) and index.best_file(name, v, target) for v in index.versions(name))


def _applies(requirement: Requirement, target: Target, extras: Iterable[str] = ()) -> bool:
    marker = requirement.marker
    return not marker or any(marker.evaluate({**target.markers, "extra": extra}) for extra in ("", *extras))
