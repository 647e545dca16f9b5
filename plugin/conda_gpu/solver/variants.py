"""Choose what a bare name stands for where a project's name depends on the CUDA, as `cudf-cu12` does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

from packaging.version import Version

from .. import fit
from ..catalogue.gpu_packages import Variant, gpu_package
from ..catalogue.ranges import ANY, contains, overlap
from ..conflicts import Conflict, distance
from ..errors import Refusal
from ..model import GpuFacts, Libraries
from . import gpu_wheels
from .problem import Problem
from .request import Item

#: Each of them may cost a whole search.
MAX_TRIES = 3


def with_variants(problem: Problem) -> Iterator[Problem]:
    """Yield the problem with each choice of variants, best first. With no bare name in it, yield it as it is."""
    request = problem.request
    options = {}
    for item in request.of("other"):
        if item.requirement and not request.cpu and (ranked := _ranked(problem, item)):
            options[item.entry] = ranked
    compatible = (each for each in product(*options.values()) if overlap(*(variant.cuda for variant in each), ANY))
    choices = list(islice(compatible, MAX_TRIES)) or [tuple(ranked[0] for ranked in options.values())]
    for choice in choices:
        yield replace(problem, request=request.with_variants(dict(zip(options, choice, strict=True))))


def _ranked(problem: Problem, item: Item) -> list[Variant]:
    """Return the variants that may work, best first. If none may, return the nearest miss, for the refusal."""
    known = gpu_package(item.name)
    variants = [each for each in (known.variants if known else ()) if problem.platform in each.platforms]
    assert item.requirement
    named = [each for each in variants for extra in item.requirement.extras if each.requirement.endswith(f"[{extra}]")]
    problem.wheels.prefetch(each.name for each in variants)
    try:
        found = {each: best for each in named or variants if (best := _best_release(problem, item, each))}
    except Refusal:  # The resolver meets the same failure, and reports it.
        return []
    fitting = {variant: best for variant, best in found.items() if isinstance(best, Version)}
    if not fitting:
        conflicts = {variant: best for variant, best in found.items() if isinstance(best, Conflict)}
        return sorted(conflicts, key=lambda variant: distance(conflicts[variant]))[:1]
    ranked = list(fitting)
    # A variant that has a say in the CUDA would hold a framework back for the sake of its own newest release.
    if all(variant.cuda == ANY for variant in ranked):
        ranked.sort(key=fitting.__getitem__, reverse=True)
    return sorted(ranked, key=lambda variant: variant.name not in problem.preferred.wheels)


def _best_release(problem: Problem, item: Item, variant: Variant) -> Version | Conflict | None:
    """Return a variant's newest release that may work, or why none does. Return None if no release is allowed."""
    listed = problem.wheels.versions(variant.name)
    allowed = [each for each in listed if not each.is_prerelease and contains(item.versions, str(each))]
    if not allowed:
        return None
    if variant.cuda != ANY and not problem.allow_unsupported:
        facts = GpuFacts(variant.requirement, "catalogue", needs=Libraries(variant.cuda))
        if conflict := fit.conflict_on_any_runtime(facts, problem.machines):
            return conflict
    groups = gpu_wheels.releases(problem, variant.name, item.versions)
    if not groups:
        return allowed[0]
    conflicts = [gpu_wheels.wheel_conflict(problem, group.facts) for group in groups]
    fitting = [group.versions[0] for group, conflict in zip(groups, conflicts, strict=True) if not conflict]
    return max(fitting) if fitting else min(filter(None, conflicts), key=distance)
