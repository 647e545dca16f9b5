"""Walks the offers from best to worst, and stops at the first that solves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..catalogue import cuda, packages
from ..catalogue.ranges import both, from_pep440, overlap
from ..catalogue.rules import Misfit
from ..errors import Cause
from ..model import Manager, Package
from .offers import Offer, offers
from .recipe import Recipe, prepare
from .request import Request
from .search import Rejected, Rejection, Search
from .solving import OutOfSolves, Solving


@dataclass(frozen=True)
class Outcome:
    #: Of the offers that ranked higher than the recipe, or of all where there is no recipe.
    rejections: list[Rejection]
    recipe: Recipe | None = None
    packages: tuple[Package, ...] = ()


def choose(search: Search, near: str | None = None) -> Outcome:
    rejections: list[Rejection] = []
    solving = Solving(search)
    for offer in offers(search, near):
        narrowed = _narrowed(search.request, offer)
        if misfit := _conflict(search.request, offer) or search.stop(narrowed.build) or offer.absent:
            rejections.append(Rejection(offer.build, misfit))
            continue
        present = search.present("cudnn", *(family.wheel_cudnn for family in cuda.families()))
        for route in sorted(_routes(search.request, narrowed), key=lambda route: not present or route != present[0]):
            for python in sorted(narrowed.pythons, key=lambda python: python != search.present_python):
                try:
                    recipe = prepare(search, narrowed, python, route)
                    return Outcome(rejections, recipe, solving.solve(recipe))
                except Rejected as rejected:
                    rejections.append(Rejection(offer.build, rejected.misfit, late=True))
                except OutOfSolves:
                    return Outcome(rejections)
    return Outcome(rejections)


def _routes(request: Request, offer: Offer) -> Iterator[Manager | None]:
    """Where the CUDA runtime may come from, best first. None: there is no runtime."""
    if request.cpu:
        yield None
        return
    if request.allows_runtime("conda"):
        yield "conda"
    has_wheels = any(cuda.family(toolkit).wheel_anchor for toolkit in cuda.toolkits(offer.build.cuda))
    if offer.record is None and has_wheels and request.allows_runtime("pip"):
        yield "pip"


def _narrowed(request: Request, offer: Offer) -> Offer:
    """The offer, down to the Pythons and runtimes that the request allows."""
    build = replace(
        offer.build,
        cuda=both(offer.build.cuda, request.versions("cuda")),
        cudnn=both(offer.build.cudnn, request.versions("cudnn")),
    )
    pythons = tuple(python for python in offer.pythons if overlap(request.versions("python"), f"{python}.*"))
    return replace(offer, build=build, pythons=pythons)


def _conflict(request: Request, offer: Offer) -> Misfit | None:
    """How the request's own versions contradict a build."""
    build, narrowed = offer.build, _narrowed(request, offer)

    def needing(what: str, wording: str) -> Misfit:
        subject = f"conda's build of {build}" if offer.record else build
        return Misfit(Cause.CONFLICT, f"{subject} needs {what}, and the request says {wording}")

    if not narrowed.pythons:
        span = " to ".join(dict.fromkeys([offer.pythons[-1], offer.pythons[0]]))
        return needing(f"Python {span}", request.wording("python"))
    companion = build.release.companion
    if companion and not overlap(companion, request.versions("companion")):
        return needing(f"{build.framework.data['companion']} {companion}", request.wording("companion"))
    for cap in build.caps:
        for item in request.of("other"):
            named = packages.wheel_name(item.name) == cap.requirement.name
            if named and not overlap(item.versions, from_pep440(cap.requirement.specifier)):
                return needing(f"{cap.requirement} ({cap.why})", item.text)
    if build.code and not request.cpu:
        if not cuda.toolkits(narrowed.build.cuda):
            return needing(f"CUDA {build.cuda}", request.wording("cuda"))
        if not overlap(narrowed.build.cudnn):
            return needing(f"cuDNN {build.cudnn}", request.wording("cudnn"))
        if not any(_routes(request, narrowed)):
            return needing("conda's CUDA packages", request.wording("cuda", "cudnn") or request.wording("framework"))
    return None
