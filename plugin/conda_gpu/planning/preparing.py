"""Turns some offers, on one Python and one route, into a recipe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..catalogue import cuda, packages
from ..catalogue.frameworks import Build
from ..catalogue.ranges import ANY, NONE, contains, intersect, order, overlap
from ..catalogue.rules import Misfit
from ..conda_api.dependencies import ruled_out_by
from ..errors import Cause
from ..model import Manager
from ..wheels import Target, Wanted
from . import project_limits
from .companions import add_companions
from .implying import gpu_builds, gpu_packages
from .offers import Offer
from .pythons import Pythons
from .recipe import GRACE, Recipe
from .runtime import Need, choose_runtime
from .search import Blame, Rejected, Search


def prepare(search: Search, offers: Sequence[Offer], python: str, route: Manager | None, toolkit: str = ANY) -> Recipe:
    """Raises Rejected for whatever the indexes alone can show, since a failing solve costs seconds."""
    request = search.request
    recipe = Recipe([], python)
    target = _python(search, recipe)
    project_limits.check_wheels(search, python, target)
    for pin in search.pins:
        recipe.limit([pin.name], str(pin.version or ANY))
    for constraint in filter(target.needs, search.steering.constraints):
        recipe.constraints.append(constraint)
        recipe.limit_like(constraint)
    # Python alone may settle it, and a framework's wheel costs several requests to read.
    for spec in request.conda_specs("other") if offers else ():
        _require(search, replace(recipe, builds=[offer.build for offer in offers]), spec)
    required: set[str] = set()
    eras = []
    for offer in offers:
        for cap in offer.build.caps:
            recipe.constraints.append(cap.requirement)
            recipe.limit_like(cap.requirement)
        if offer.record:
            _conda_build(search, recipe, offer)
        eras.append(None if offer.record else _wheel(search, recipe, offer.build, target, route, required))
    if route:
        cudnn = request.versions("cudnn") if request.of("cudnn") else None
        need = Need.of(recipe.builds, intersect(toolkit, request.versions("cuda")), cudnn)
        recipe.runtime = choose_runtime(search, need, route, target)
        recipe.specs += recipe.runtime.specs
        recipe.specs += _compiler(search, recipe) if request.nvcc else ()
        recipe.wanted += map(Wanted, recipe.runtime.requirements)
        for name, versions in recipe.runtime.limits(search.machines).items():
            recipe.limit([name], versions)
    for offer, era in zip(offers, eras, strict=True):
        add_companions(search, recipe, offer, target, era)

    project_limits.check_pins(search, recipe, target)
    dated = project_limits.era_of(search, offers, eras)
    for requirement in request.requirements("other", "cuda", "cudnn"):
        recipe.wanted.append(Wanted(requirement, dated if requirement.name in search.steering.wheels else None))
        if target.needs(requirement):
            recipe.limit_like(requirement)
    recipe.specs += request.conda_specs("python", "other", "cudnn")
    for spec in recipe.specs:
        _require(search, recipe, spec)
    for item in gpu_packages(search):
        recipe.ask_exactly(_gpu_build(search, recipe, item.spec))
    _share(search, recipe, target, required)
    return recipe


def _python(search: Search, recipe: Recipe) -> Target:
    versions = intersect(f"{recipe.python}.*", search.request.versions("python"))
    spec = MatchSpec(name="python", version=versions)
    records = [r for r in search.channels.installable(spec, search.system_limits) if "rc" not in r.version]
    if not records:
        wanted = search.request.wording("python") or f"Python {recipe.python}"
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"the channels have no {wanted} for {search.platform}"))
    recipe.specs += [spec, MatchSpec("pip"), *Pythons(search).library_specs(recipe.python)]
    recipe.limit(["python"], versions)
    recipe.limit(["python_abi"], f"{recipe.python}.*")
    return search.target(max((record.version for record in records), key=order))


def _compiler(search: Search, recipe: Recipe) -> list[MatchSpec]:
    """nvcc of the runtime's CUDA, with the libraries' headers and a host compiler. The solver matches those."""
    assert recipe.runtime
    toolkit = recipe.runtime.cuda
    family = cuda.family(toolkit)
    if not family.compiler:
        message = f"--nvcc needs CUDA 12 or newer, and {recipe} has CUDA {toolkit}"
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, message, advice=("Drop --nvcc, and use a system's own nvcc.",)))
    host = () if search.machines[0].windows else family.host_compiler
    return [MatchSpec(name=family.compiler, version=f"{toolkit}.*"), *map(MatchSpec, (*family.compiler_needs, *host))]


def _conda_build(search: Search, recipe: Recipe, offer: Offer) -> None:
    framework = offer.build.framework
    recipe.builds.append(offer.build)
    recipe.ask_exactly(offer.record, next(iter(search.request.about(framework).conda_specs("framework")), None))
    recipe.specs += [
        MatchSpec(name=name, version=f"=={offer.build.version}") for name in framework.data.get("conda_with", ())
    ]
    recipe.limit(() if search.request.cpu else framework.data["cpu_names"], NONE)


def _wheel(
    search: Search, recipe: Recipe, build: Build, target: Target, route: Manager | None, required: set[str]
) -> datetime | None:
    """Asks for a framework's wheels, and adds what they need to `required`. Returns the date that those prefer."""
    framework = build.framework
    runtime_extras = framework.data.get("runtime_extras", [])
    extras = search.request.about(framework).extras - {*runtime_extras, *build.selects}
    if route == "pip" and framework.holds("has_extra", build.version):
        extras.add(runtime_extras[0])
    roots = [f"{build.distribution}[{','.join(sorted(extras))}]=={build.full_version}", *build.requires]
    era, declared = None, []
    for root in map(Requirement, roots):
        version = next(iter(root.specifier)).version
        if not (file := search.wheels.best_file(root.name, version, target)):
            lacking = f"the wheel index has no {root.name} {version} for Python {recipe.python} on {search.platform}"
            raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, lacking))
        era = era or (file.uploaded + GRACE if file.uploaded else None)
        recipe.wanted.append(Wanted(root, era))
        requirements = search.wheels.requirements(file)
        declared += [each for each in requirements if any(target.needs(each, extra) for extra in ("", *root.extras))]

    recipe.builds.append(_as_declared(build, declared) if route else build)
    also = framework.data.get("also_needs", ())
    recipe.wanted += [Wanted(Requirement(name), era) for name in also]
    required |= {*also, *(canonicalize_name(requirement.name) for requirement in declared)}
    search.wheels.prefetch(required - set(packages.SHARED))
    for requirement in declared:
        recipe.limit_like(requirement)
    recipe.limit(framework.all_names, NONE)
    rows = framework.rows("system_package", build.version, platform=search.platform)
    recipe.specs += [MatchSpec(row["spec"]) for row in rows]
    return era


def _as_declared(build: Build, declared: Sequence[Requirement]) -> Build:
    """What a wheel says of its runtime overrules the catalogue."""
    if runtime := cuda.declared_runtime(declared):
        return replace(build, cuda=runtime[0], cudnn=runtime[1])
    if build.brings_runtime and not (build.local or build.framework.holds("bundles_runtime", build.version)):
        # Some mirrors serve a CPU build under the plain version.
        raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"the index's wheel of {build} is a CPU build"))
    return replace(build, bundled=build.brings_runtime)


def _gpu_build(search: Search, recipe: Recipe, spec: MatchSpec) -> PackageRecord:
    """The best GPU build of a package that is no framework. Left alone, a solver may take a CPU one."""
    assert recipe.runtime
    toolkit = recipe.runtime.cuda
    if not (records := gpu_builds(search, spec, toolkit, recipe.limits)):
        lacking = f"the channels have no GPU build of {spec} for CUDA {toolkit} and Python {recipe.python}"
        raise Rejected(Blame(Cause.NOT_IN_CHANNELS, lacking, names=(packages.wheel_name(spec.name),)))
    return search.best_of(records)


def _require(search: Search, recipe: Recipe, spec: MatchSpec) -> None:
    limits = search.system_limits | recipe.limits
    records = search.channels.matching(spec)
    names = (packages.wheel_name(spec.name),)
    if not records:
        raise Rejected(Blame(Cause.NOT_IN_CHANNELS, f"{recipe} needs {spec}, which the channels lack", names=names))
    if any(not ruled_out_by(record, limits) for record in records):
        return
    # The build that came closest is one for this Python, if there is one.
    records.sort(key=lambda record: order(record.version), reverse=True)
    blockers = [ruled_out_by(record, limits) or "" for record in records]
    name = next((name for name in blockers if not name.startswith("python")), "python")
    if name == "__glibc":
        raise Rejected(Blame(Cause.SYSTEM_TOO_OLD, f"{spec} needs a newer glibc than {search.glibc}", names=names))
    if limits[name] == NONE:
        advice = (f"Ask for it as a wheel: --pip {spec.name}.",)
        message = f"{spec} depends on conda's {name}, which cannot stand beside the wheels of {recipe}"
        raise Rejected(Blame(Cause.CONFLICT, message, advice=advice, names=names))
    message = f"{spec} does not go with {name} {limits[name]}, for {recipe}"
    raise Rejected(Blame(Cause.CONFLICT, message, names=names))


def _share(search: Search, recipe: Recipe, target: Target, required: set[str]) -> None:
    """Picks the wheels' dependencies that conda should supply."""
    limits = search.system_limits | recipe.limits
    as_wheels = {item.name for item in search.request.of("other") if item.requirement}
    as_wheels |= {n for n, wheel in search.installed.wheels.items() if contains(limits.get(n, ANY), wheel.version)}
    for name in (*packages.SHARED, *packages.SOURCE_ONLY):
        if name not in required - as_wheels:
            continue
        if not overlap(limits.get(name, ANY)):
            raise Rejected(Misfit(Cause.CONFLICT, f"no {name} is inside {limits[name]}, for {recipe}"))
        in_conda = bool(packages.conda_names(name) and search.channels.installable(name, limits))
        if name in packages.SHARED and in_conda:
            recipe.shared.append(name)
        elif not _has_wheel(search, name, limits.get(name, ANY), target):
            if in_conda:
                recipe.shared.append(name)
            elif name in packages.SHARED:
                lacking = f"{recipe} needs {name} {limits.get(name, '')}, which has no build for Python"
                raise Rejected(Misfit(Cause.NOT_IN_CHANNELS, f"{lacking} {recipe.python} in the channels or the index"))


def _has_wheel(search: Search, name: str, versions: str, target: Target) -> bool:
    index = search.wheels
    return any(contains(versions, str(v)) and index.best_file(name, v, target) for v in index.versions(name))
