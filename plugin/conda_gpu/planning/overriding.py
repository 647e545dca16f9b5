"""Why a project cannot be had, and the specs that override its files by the least that works."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from ..catalogue.frameworks import Build
from ..catalogue.ranges import order
from ..errors import Alternative, Cause, Refusal, as_typed
from .choosing import combinations
from .fitting import Complete, Fitted, fit
from .refusing import UNSUPPORTED
from .request import parse_request
from .search import Blame, Search
from .wishes import key_of

#: How many sets of releases are planned in search of one that works.
MAX_TRIES = 4


def with_override(typed: Search, failed: Fitted, complete: Complete, refusal: Refusal) -> Refusal:
    found = []
    with suppress(Refusal):  # The index failed while we were only looking for advice.
        for specs in islice(_overrides(typed, failed), MAX_TRIES) if refusal.cause is not Cause.DOWNLOAD_FAILED else ():
            fitted = fit(replace(typed, request=typed.request.with_specs(specs)), complete)
            if recipe := fitted.outcome.recipe:
                moved = list(dict.fromkeys(w.entry.name for w in fitted.wishes if w.way.loose))
                also = f" It also changes {', '.join(moved[:8])}{' and more' * (len(moved) > 8)}." * bool(moved)
                note = f"Add {as_typed(specs)} to the command, which gives {recipe} on Python {recipe.python}.{also}"
                found.append(Alternative(note, specs))
                break
    return Refusal(refusal.cause, _placed(refusal.message, failed), [*found, *refusal.alternatives])


def _overrides(typed: Search, failed: Fitted) -> Iterator[tuple[str, ...]]:
    """Naming a framework frees the rest of the files' pins, so its own version is the first to try."""
    request = failed.search.request
    wanted = {each: request.about(each).versions("framework") for each in request.frameworks}
    near = request.starts()
    # With no version of its own, a framework stands where its companions and Python put it.
    unfit = (b for each in failed.outcome.rejections if each.misfit.cause in UNSUPPORTED for b in each.builds)
    for build in sorted(unfit, key=lambda build: order(build.version), reverse=True):
        near.setdefault(build.framework, build.version)
    companions = [key_of(item) for item in request.of("companion")]
    kept = [item.text for item in typed.request.of("other") if item.spec]
    kept += [key_of(item) for item in typed.request.of("companion") if item.spec]
    bare = parse_request(companions, cpu=request.cpu, implied=request.frameworks)
    seen = {tuple(sorted(typed.request.specs)), ()}
    for offers in combinations(replace(failed.search, request=bare), near, []):
        names = [_spec(offer.build, wanted[offer.build.framework]) for offer in offers]
        if names and (key := tuple(sorted([*names, *kept]))) not in seen:
            seen.add(key)
            yield (*names, *kept)


def _spec(build: Build, wanted: str) -> str:
    """Its release, or its very version where that is the one that was pinned."""
    pinned = wanted.removeprefix("==").removesuffix(".*") == build.version
    return f"{build.framework.name}={build.version if pinned else build.release.series}"


def _placed(message: str, failed: Fitted) -> str:
    """With the lines that ask for what the message speaks of."""
    blames = (each.misfit for each in failed.outcome.rejections if isinstance(each.misfit, Blame))
    names = next((b.names for b in blames if b.message.partition("\n")[0][1:] in message), None)
    wishes = [w for w in failed.wishes if w.way.text and (w.name in names if names else w.part == "build")]
    places = dict.fromkeys(f"{wish.entry.name} is asked for in {wish.entry.place}." for wish in wishes[:3])
    return ("\n" if "\n" in message else " ").join([message, *places])
