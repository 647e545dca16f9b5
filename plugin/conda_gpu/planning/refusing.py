"""Says why a request cannot work, and finds the nearest one that can."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..catalogue import cuda, packages
from ..catalogue.drivers import last_driver
from ..catalogue.ranges import ANY, order, series, witness
from ..conda_api.index import dependency_names
from ..errors import Alternative, Cause, Refusal, as_typed
from .choosing import choose
from .request import Item, parse_request
from .search import Rejection, Search, closest

#: The causes that `--allow-unsupported` can overrule.
UNSUPPORTED = (Cause.CARD_TOO_OLD, Cause.CARD_TOO_NEW, Cause.DRIVER_TOO_OLD, Cause.CPU_TOO_OLD)


def check_request(search: Search) -> None:
    """Refuses what no choice of build could mend."""
    request, framework = search.request, search.request.framework
    for item in request.items:
        if item.name in packages.UNCATALOGUED:
            raise Refusal(
                Cause.UNSUPPORTED_FRAMEWORK,
                f"conda-gpu has no catalogue for {item.name}, so it cannot tell which build would use the GPU.",
            )
        build = str(item.spec.get("build", "")) if item.spec and item.role == "framework" else ""
        if not request.cpu and (item.name in framework.data["cpu_names"] or re.match("cpu|mkl|eigen", build)):
            others = [each for each in request.items if each is not item]
            note = Alternative("Add --cpu if that is what you want.")
            raise Refusal(Cause.CONFLICT, f"{item.text} is a CPU build.", [*_verified(search, others), note])
    if request.cpu and request.of("cuda", "cudnn"):
        raise Refusal(
            Cause.CONFLICT, f"--cpu installs no CUDA, and the request says {request.wording('cuda', 'cudnn')}."
        )
    if not (request.of("framework", "companion") or search.present(*framework.all_names)) and (
        other := _other_gpu_package(search)
    ):
        raise Refusal(
            Cause.UNSUPPORTED_FRAMEWORK,
            f"{other.text} is for the GPU, and conda-gpu can fit it to a card only beside {framework.title}.",
            _verified(search, request.items),
        )


def _other_gpu_package(search: Search) -> Item | None:
    gpu_names = {*cuda.CUDA_PACKAGES, "__cuda", *packages.UNCATALOGUED}
    for item in search.request.of("cuda", "cudnn", "other"):
        records = search.channels.matching(item.spec) if item.spec and not search.request.cpu else []
        newest = max((record.version for record in records), key=order, default=None)
        names = {name for record in records if record.version == newest for name in dependency_names(record)}
        if item.role != "other" or (names & gpu_names and not names & set(search.request.framework.all_names)):
            return item
    return None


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
    request, framework = search.request, search.request.framework
    if not rejections:
        oldest, wanted = framework.releases[-1].series, request.versions("framework")
        if wanted != ANY and not witness(wanted, f">={oldest}") and witness(wanted):
            return Refusal(Cause.UNSUPPORTED_FRAMEWORK, f"conda-gpu knows {framework.title} from {oldest} on.")
        if not witness(wanted):
            return Refusal(Cause.CONFLICT, f"No version is inside {request.wording('framework')}.")
        kind = "CPU" if request.cpu else "GPU"
        where = "The channels and the wheel index have" if request.allows("pip") else "The channels have"
        return Refusal(Cause.NOT_IN_CHANNELS, f"{where} no {kind} build of {request.wording('framework')}.")

    # A wheel's message speaks for the whole release; a card that is too old came closest with the oldest one.
    ranked = sorted(rejections, key=lambda each: (each.build.manager == "pip", order(each.build.version)), reverse=True)
    misfit = closest(ranked).misfit
    if misfit.cause is Cause.CARD_TOO_OLD:
        misfit = closest(sorted(ranked, key=lambda each: order(series(each.build.version)))).misfit
    message = (
        misfit.message[0].upper() + misfit.message[1:]
        if misfit.message.startswith(("the", "on", "with", "no"))
        else misfit.message
    )
    if len({each.build.release.series for each in rejections}) > 1:
        message = f"No release of {framework.title} fits. The nearest miss: {misfit.message}"
    notes = [
        *misfit.advice,
        *(hint for m in search.machines for hint in framework.hints(m, "cause", misfit.cause.value)),
    ]
    if misfit.driver and _can_update(search, misfit.driver):
        notes.append(f"Update the NVIDIA driver to {misfit.driver} or newer. No CUDA toolkit is needed.")
    if not request.cpu and misfit.cause in (Cause.NO_GPU_BUILD, Cause.CARD_TOO_OLD, Cause.CARD_TOO_NEW):
        notes.append("Add --cpu for an environment that does not use the GPU.")
    return Refusal(misfit.cause, message if "\n" in message else f"{message}.", map(Alternative, dict.fromkeys(notes)))


def _can_update(search: Search, driver: str) -> bool:
    lasts = (last_driver(gpu.capability, windows=m.windows or m.wsl) for m in search.machines for gpu in m.gpus)
    return all(last is None or order(driver) <= order(last) for last in lasts)


def with_nearest(search: Search, refusal: Refusal) -> Refusal:
    """The refusal, led by the smallest change of the specs that really solves."""
    if refusal.cause is not Cause.DOWNLOAD_FAILED:
        for items, near in _relaxations(search):
            if found := _verified(search, items, near):
                return Refusal(refusal.cause, refusal.message, [*found, *refusal.alternatives])
    return refusal


def _relaxations(search: Search) -> Iterator[tuple[list[Item], str | None]]:
    """Let go of the framework's companions; then of its version; then of both; last of the other packages' versions."""
    items = search.request.items
    pinned = [item for item in items if item.spec and item.text.lower() != item.name]
    framework = [item for item in pinned if item.role == "framework"]
    companions = [item for item in pinned if item.role not in ("framework", "other")]
    near = witness(search.request.versions("framework")) if framework else None
    tried: list[list[Item]] = [[]]
    for dropped in (*([each] for each in companions), companions, framework, framework + companions):
        if dropped not in tried:
            tried.append(dropped)
            yield [item for item in items if item not in dropped], near
    if others := [item for item in pinned if item.role == "other"]:
        yield [replace(item, text=item.name) if item in others else item for item in items], None


def _verified(search: Search, items: Sequence[Item], near: str | None = None) -> list[Alternative]:
    """These items as an alternative, if they solve."""
    request = search.request
    relaxed = parse_request([item.text for item in items if item.spec], request.pip, cpu=request.cpu)
    try:
        recipe = choose(replace(search, request=relaxed), near).recipe
    except Refusal:  # The index failed while we were only looking for advice.
        return []
    if recipe is None:
        return []
    specs = list(relaxed.specs)
    if not relaxed.of("framework"):
        specs.insert(0, f"{request.framework.name}={recipe.build.release.series}")
    if request.of("python") and not relaxed.of("python"):
        specs.append(f"python={recipe.python}")
    note = f"Ask for {as_typed(specs)}, which gives {recipe.build} on Python {recipe.python}."
    return [Alternative(note, tuple(specs))] if specs else []
