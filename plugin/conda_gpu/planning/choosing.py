"""Walks the offers from best to worst, and stops at the first that solves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from ..catalogue import cuda, packages
from ..catalogue.frameworks import Framework
from ..catalogue.ranges import ANY, from_pep440, intersect, is_open, overlap, pythons_in, series
from ..catalogue.rules import Misfit
from ..conda_api.dependencies import needs
from ..errors import Cause
from ..model import Manager, Package
from .offers import Offer, offers, slowness
from .preparing import prepare
from .pythons import Pythons
from .recipe import Recipe
from .request import Request
from .runtime import Need, preferred_toolkits
from .search import Blame, Rejected, Rejection, Search
from .solving import OutOfSolves, Solving

#: How many combinations of several frameworks' builds are considered.
MAX_COMBINATIONS = 300

Combination = tuple[Offer, ...]


@dataclass(frozen=True)
class Outcome:
    #: Of the offers that ranked higher than the recipe, or of all where there is no recipe.
    rejections: list[Rejection]
    recipe: Recipe | None = None
    packages: tuple[Package, ...] = ()


def choose(search: Search, near: Mapping[Framework, str] | None = None) -> Outcome:
    rejections: list[Rejection] = []
    solving = Solving(search)
    for combination in combinations(search, near or {}, rejections):
        for route, toolkit, python in _ways(search, combination):
            try:
                recipe = prepare(search, combination, python, route, toolkit)
                return Outcome(rejections, recipe, solving.solve(recipe))
            except Rejected as rejected:
                rejections.append(Rejection(tuple(offer.build for offer in combination), rejected.misfit, late=True))
                blame = rejected.misfit
                if isinstance(blame, Blame) and blame.by != "index" and search.steering.soft & set(blame.names):
                    return Outcome(rejections)
            except OutOfSolves:
                return Outcome(rejections)
    return Outcome(rejections)


def combinations(search: Search, near: Mapping[Framework, str], rejections: list[Rejection]) -> Iterator[Combination]:
    """One offer for each framework. Those that are together the fewest releases behind come first."""
    frameworks = search.request.frameworks
    if len(frameworks) == 1:
        yield from ((offer,) for offer in _viable(search, frameworks[0], near, rejections))
        return
    ranked: list[tuple[int, int, Combination]] = [(0, 0, ())]
    for framework in frameworks:
        own: list[Rejection] = []
        viable = list(_viable(search, framework, near, own))
        behind = {release: n for n, release in enumerate(dict.fromkeys(offer.build.release for offer in viable))}
        ranked = [
            (max(slow, slowness(search, offer)), steps + behind[offer.build.release], (*combination, offer))
            for slow, steps, combination in ranked
            for offer in viable
            if _together(search.request, (*combination, offer))
        ]
        ranked = sorted(ranked, key=lambda each: each[:2])[:MAX_COMBINATIONS]
        if not ranked:
            titles = " and ".join(each.title for each in frameworks)
            apart = Misfit(Cause.CONFLICT, f"no builds of {titles} that fit share one CUDA, cuDNN and Python")
            rejections += [Rejection((), apart, late=True)] if viable else own
            return
    yield from (combination for _, _, combination in ranked)


def _viable(
    search: Search, framework: Framework, near: Mapping[Framework, str], rejections: list[Rejection]
) -> Iterator[Offer]:
    """The offers that fit the machines and the request's own versions, cut down to the Pythons that it allows."""
    request = search.request.about(framework)
    for offer in offers(search, framework, near.get(framework)):
        build = offer.build
        cudnn = intersect(build.cudnn, request.versions("cudnn")) if build.cudnn else None
        narrowed = replace(build, cuda=intersect(build.cuda, request.versions("cuda")), cudnn=cudnn)
        pythons = tuple(python for python in offer.pythons if overlap(request.versions("python"), f"{python}.*"))
        if misfit := _conflict(request, offer, Need.of([narrowed]), pythons) or search.stop(narrowed) or offer.absent:
            rejections.append(Rejection((build,), misfit, absent=offer.absent))
        else:
            yield replace(offer, pythons=pythons)


def _together(request: Request, combination: Combination) -> bool:
    need = Need.of([offer.build for offer in combination])
    pythons = set.intersection(*(set(offer.pythons) for offer in combination))
    runtime = request.cpu or (overlap(need.cuda) and overlap(need.cudnn or ANY) and _routes(request, combination))
    return bool(pythons and runtime)


def _ways(search: Search, combination: Combination) -> Iterator[tuple[Manager | None, str, str]]:
    """The route, the range of CUDA and the Python of each way to try, best first."""
    request = search.request
    present = search.present("cudnn", *(family.wheel_cudnn for family in cuda.families()))
    routes = sorted(_routes(request, combination), key=lambda route: not present or route != present[0])
    known = {series(record.version) for record in search.channels.matching("python")}
    if combination:
        pythons = [each for each in combination[0].pythons if all(each in offer.pythons for offer in combination)]
        toolkits = [ANY]
    else:  # With no framework to narrow it, each CUDA is tried in turn.
        pythons = list(pythons_in(request.versions("python")))
        toolkits = [f"{each}.*" for each in preferred_toolkits(search, request.versions("cuda"))] or [ANY]
    # Where the channels have none of them, one is tried so that the refusal can say so.
    pythons = [each for each in pythons if each in known] or pythons[-1:]
    pythons.sort(key=lambda python: python != search.present_python)
    judge, builds = Pythons(search), [offer.build for offer in combination]
    suitable = [python for python in pythons if judge.suits(builds, python)]
    last_resort = [python for python in pythons if python not in suitable]
    for group in (suitable, last_resort):
        yield from product(routes, toolkits, group)


def _routes(request: Request, combination: Sequence[Offer]) -> list[Manager | None]:
    """Where the CUDA runtime may come from, best first. None: there is no runtime."""
    if request.cpu:
        return [None]
    builds = [offer.build for offer in combination]
    routes: list[Manager | None] = []
    if any(build.brings_runtime for build in builds):
        # Such a wheel has no use for conda's runtime, so a spec that names one only states a version.
        return ["pip"] if all(build.manager == "pip" for build in builds) else []
    if request.allows_runtime("conda"):
        routes.append("conda")
    has_wheels = any(cuda.family(toolkit).wheel_anchor for toolkit in cuda.toolkits(Need.of(builds).cuda))
    if has_wheels and builds and all(build.manager == "pip" for build in builds) and request.allows_runtime("pip"):
        routes.append("pip")
    return routes


def _conflict(request: Request, offer: Offer, need: Need, pythons: Sequence[str]) -> Misfit | None:
    """How the request's own versions contradict a build. `need` and `pythons` are what both allow."""
    build = offer.build

    def needing(what: str, wording: str, *names: str) -> Misfit:
        subject = f"conda's build of {build}" if offer.record else build
        message = f"{subject} needs {what}, and the request says {wording}"
        return Blame(Cause.CONFLICT, message, names=names) if names else Misfit(Cause.CONFLICT, message)

    if not pythons:
        span = " to ".join(dict.fromkeys([offer.pythons[-1], offer.pythons[0]]))
        return needing(f"Python {span}", request.wording("python"))
    for companion in build.framework.companions:
        asked, versions = request.about(build.framework, companion), build.release.companions.get(companion.name)
        # A release that brings its own cannot keep a file's pin, so a file that allows others gets one of those.
        pinned = asked.project and asked.versions("companion") != ANY and is_open(asked.versions("framework"))
        if asked.of("companion") and (versions is None or (pinned and not versions)):
            return Misfit(Cause.CONFLICT, f"no {companion.name} goes with {build}")
        if versions and not overlap(versions, asked.versions("companion").partition("+")[0]):
            return needing(f"{companion.name} {versions}", asked.wording("companion"), companion.name)
    for cap in build.caps:
        for item in request.of("other"):
            named = packages.wheel_name(item.name) == cap.requirement.name
            if named and not overlap(item.versions, from_pep440(cap.requirement.specifier)):
                return needing(f"{cap.requirement} ({cap.why})", item.text, cap.requirement.name)
    for item in request.of("other"):
        versions = needs(offer.core, item.name) if offer.core and item.spec else None
        if versions and not overlap(item.versions, versions):
            return needing(f"{item.name} {versions}", item.text, packages.wheel_name(item.name))
    if build.code and not request.cpu:
        if not cuda.toolkits(build.cuda):
            message = f"{build} needs CUDA {build.cuda}, which this version of conda-gpu does not know"
            return Misfit(Cause.CONFLICT, message)
        if not cuda.toolkits(need.cuda):
            return needing(f"CUDA {build.cuda}", request.wording("cuda"))
        if not overlap(need.cudnn or ANY):
            return needing(f"cuDNN {build.cudnn}", request.wording("cudnn"))
        if not _routes(request, [offer]):
            return needing("conda's CUDA packages", request.wording("cuda", "cudnn") or request.wording("framework"))
    return None
