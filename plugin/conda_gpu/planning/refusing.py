"""Says why a request cannot work, and finds the nearest one that can."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..catalogue.drivers import can_update
from ..catalogue.frameworks import Framework
from ..catalogue.ranges import ANY, lowest_version, order
from ..errors import Alternative, Cause, Refusal, as_typed, request_as_typed
from .choosing import choose
from .offers import offers
from .request import Item, with_specifier
from .search import Rejection, Search, closest

#: The causes that `--allow-unsupported` can overrule.
UNSUPPORTED = (Cause.CARD_TOO_OLD, Cause.CARD_TOO_NEW, Cause.DRIVER_TOO_OLD, Cause.CPU_TOO_OLD)


def check_request(search: Search) -> None:
    """Refuses what no choice of build could mend."""
    request = search.request
    for item in request.of("framework"):
        assert item.framework
        build = str(item.spec.get_raw_value("build")) if item.spec else ""
        asks_cpu = item.name in item.framework.data["cpu_names"] or re.match("cpu|mkl|eigen", build)
        if not request.cpu and (asks_cpu or "+cpu" in item.versions):
            rest = [each for each in request.items if each is not item]
            others = [] if request.project else _verified(search, rest)
            note = Alternative("Add --cpu if that is what you want.")
            raise Refusal(Cause.CONFLICT, f"{item.text} is a CPU build.", [*others, note])
    gpu_only = [each.title for each in request.frameworks if each.data.get("gpu_only")]
    if request.cpu and (named := " ".join([*gpu_only, request.wording("cuda", "cudnn")]).strip()):
        raise Refusal(Cause.CONFLICT, f"--cpu installs no CUDA, and the request has {named}.")


def missing_package(search: Search) -> Refusal | None:
    for item in search.request.of("other"):
        if item.spec and not search.channels.matching(item.spec):
            advice = Alternative(f"Add the channel that has it with -c, or ask for a wheel with --pip {item.name}.")
            return Refusal(Cause.NOT_IN_CHANNELS, f"The channels have no {item.text} for {search.platform}.", [advice])
        if item.requirement and not item.requirement.marker and not search.wheels.versions(item.name):
            return Refusal(Cause.NOT_IN_CHANNELS, f"The wheel index has no {item.name}.")
    return None


def explain(search: Search, rejections: list[Rejection]) -> Refusal:
    """The refusal, with the advice that costs nothing to find."""
    request = search.request
    if not rejections:
        return _nothing_offered(search)

    def age(rejection: Rejection) -> list[object]:
        return [order(build.release.series) for build in rejection.builds]

    # The usual wheel's message speaks for a whole release. A card that is too old came closest with the oldest one.
    ranked = sorted(rejections, key=lambda r: (all(build.manager == "pip" for build in r.builds), age(r)), reverse=True)
    if (rejection := closest(ranked)).misfit.cause is Cause.CARD_TOO_OLD:
        rejection = closest(sorted(ranked, key=age))
    if rejection.misfit.cause is Cause.NOT_IN_CHANNELS and not rejection.late:
        # A build that can be had, and that fails only in some functions, may be all that the user needs.
        rejection = next((each for each in ranked if each.misfit.limited and not each.absent), rejection)
    misfit, frameworks = rejection.misfit, [build.framework for build in rejection.builds]
    message = capitalised(misfit.message)
    if len({tuple(build.release for build in each.builds) for each in rejections}) > 1 and frameworks:
        titles = " and ".join(framework.title for framework in frameworks)
        message = f"No release of {titles} fits. The nearest miss: {misfit.message}"
    # Advice from an equally near miss helps as much.
    notes = [note for each in (rejection, *ranked) if each.misfit.cause is misfit.cause for note in each.misfit.advice]
    notes = list(dict.fromkeys(notes))[:2]
    if misfit.limited:
        notes += _around_limited_failure(rejection, ranked)
    notes += [hint for m in search.machines for f in frameworks for hint in f.hints(m, "cause", misfit.cause.value)]
    if misfit.driver and all(can_update(machine, misfit.driver) for machine in search.machines):
        notes.append(f"Update the NVIDIA driver to {misfit.driver} or newer. No CUDA toolkit is needed.")
    hopeless = misfit.cause in (Cause.NO_GPU_BUILD, Cause.CARD_TOO_OLD, Cause.CARD_TOO_NEW) and not request.cpu
    if hopeless and not misfit.limited and not any(framework.data.get("gpu_only") for framework in frameworks):
        notes.append("Add --cpu for an environment that does not use the GPU.")
    return Refusal(misfit.cause, message if "\n" in message else f"{message}.", map(Alternative, dict.fromkeys(notes)))


def capitalised(clause: str) -> str:
    """Start a sentence with a clause. A package's name keeps its case."""
    return re.sub(r"^(the|on|with|no)\b", lambda word: word[0].capitalize(), clause)


def _around_limited_failure(failing: Rejection, rejections: Sequence[Rejection]) -> Iterator[str]:
    """Say how to get a build that works in full, and how to get the one that fails in some functions."""
    for rejection in rejections:
        if rejection.misfit.cause is Cause.NOT_IN_CHANNELS and rejection.misfit.advice:
            yield f"{rejection.misfit.message}. {rejection.misfit.advice[0]}"
            break
    yield "If your program uses none of those functions, add --allow-unsupported."
    if failing.absent:
        yield from failing.absent.advice


def _nothing_offered(search: Search) -> Refusal:
    framework = next((each for each in search.request.frameworks if not any(offers(search, each))), None)
    if framework is None:
        return Refusal(Cause.CONFLICT, "With no framework, CUDA can come only from conda's packages.")
    request = search.request.about(framework)
    oldest, wanted = framework.releases[-1].series, request.versions("framework")
    if not lowest_version(wanted):
        return Refusal(Cause.CONFLICT, f"No version is inside {request.wording('framework')}.")
    if wanted != ANY and not lowest_version(wanted, f">={oldest}"):
        return Refusal(Cause.UNSUPPORTED_FRAMEWORK, f"conda-gpu knows {framework.title} from {oldest} on.")
    kind = "CPU" if request.cpu else "GPU"
    where = "The channels and the wheel index have" if request.allows("pip") else "The channels have"
    return Refusal(Cause.NOT_IN_CHANNELS, f"{where} no {kind} build of {request.wording('framework')}.")


def with_nearest(search: Search, refusal: Refusal) -> Refusal:
    """The refusal, led by the smallest change of the request that really solves."""
    request = search.request
    for items in _relaxations(request.items) if refusal.cause is not Cause.DOWNLOAD_FAILED else ():
        if found := _verified(search, items, request.starts()):
            return Refusal(refusal.cause, refusal.message, [*found, *refusal.alternatives])
    return refusal


def _relaxations(items: Sequence[Item]) -> Iterator[list[Item]]:
    """Let go of the frameworks' companions; then of their versions; then of both; last of other packages' versions."""
    pinned = [item for item in items if _is_pinned(item)]
    frameworks = [item for item in pinned if item.role == "framework"]
    companions = [item for item in pinned if item.role not in ("framework", "other")]
    others = [item for item in pinned if item.role == "other"]
    singly = [[item] for item in companions], [[item] for item in frameworks]
    tried: list[list[Item]] = [[]]
    with_own = frameworks + [item for item in companions if item.role == "companion"]
    for loose in (*singly[0], companions, *singly[1], frameworks, with_own, frameworks + companions, others):
        if loose not in tried:
            tried.append(loose)
            kept = [item for item in items if item not in loose or _stays_unpinned(item)]
            yield [replace(item, text=_unpinned(item)) if item in loose else item for item in kept]


def _is_pinned(item: Item) -> bool:
    if item.requirement:
        return bool(item.requirement.specifier)
    return item.text.lower() != item.name or item.role in ("cuda", "cudnn")


def _stays_unpinned(item: Item) -> bool:
    """Tell whether an item still says something without its version. A wheel's says where the framework is from."""
    return item.role in ("companion", "other") or (item.role == "framework" and item.requirement is not None)


def _unpinned(item: Item) -> str:
    return str(with_specifier(item.requirement, "")) if item.requirement else item.name


def _verified(search: Search, items: Sequence[Item], near: Mapping[Framework, str] | None = None) -> list[Alternative]:
    """These items as an alternative, if they solve."""
    request = search.request
    specs, pip = [item.text for item in items if item.spec], [item.text for item in items if item.requirement]
    relaxed = request.with_specs(specs, pip, implied=request.frameworks)
    try:
        recipe = choose(replace(search, request=relaxed, explained=False), near).recipe
    except Refusal:  # The index failed while we were only looking for advice.
        return []
    if recipe is None:
        return []
    unnamed = [build for build in recipe.builds if not relaxed.about(build.framework).of("framework")]
    specs = [*(f"{build.framework.name}={build.release.series}" for build in unnamed), *relaxed.specs]
    if recipe.runtime and not recipe.builds and not relaxed.of("cuda"):
        specs.append(f"cuda-version={recipe.runtime.cuda}")
    if request.of("python") and not relaxed.of("python"):
        specs.append(f"python={recipe.python}")
    found = {build.framework: build.release.series for build in recipe.builds}
    pip = [
        str(with_specifier(item.requirement, f"=={found[item.framework]}.*"))
        if item.role == "framework" and item.framework in found and item.text not in request.pip
        else item.text
        for item in relaxed.items
        if item.requirement
    ]
    gives = f"which gives {recipe} on Python {recipe.python}"
    if tuple(pip) == request.pip:
        return [Alternative(f"Ask for {as_typed(specs)}, {gives}.", tuple(specs))] if specs else []
    other_specs = None if tuple(specs) == request.specs else tuple(specs)
    typed = request_as_typed(specs, pip)
    return [Alternative(f"Ask for {typed}, {gives}.", other_specs, tuple(pip))] if typed else []
