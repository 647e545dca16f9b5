"""From a request and some machines to a lock, or to a refusal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..catalogue import rules
from ..catalogue.frameworks import frameworks
from ..conda_api import settings
from ..conda_api.index import ChannelIndex
from ..errors import Cause, Refusal
from ..model import Lock, Machine, Stack
from ..wheels import WheelIndex
from . import explaining, refusing
from .changing import Existing, carried_over
from .choosing import Outcome, choose
from .implying import completed
from .request import Request
from .search import Search


@dataclass(frozen=True)
class Plan:
    lock: Lock
    reasons: tuple[explaining.Reason, ...]
    warnings: tuple[str, ...]


def plan(
    request: Request,
    machines: Sequence[Machine],
    wheels: WheelIndex,
    *,
    existing: Existing | None = None,
    allow_unsupported: bool = False,
    report: Callable[[str], None] = lambda _: None,
) -> Plan:
    platforms = sorted({machine.platform for machine in machines})
    if len(platforms) > 1:
        raise Refusal(Cause.BAD_INPUT, f"One environment cannot serve both {platforms[0]} and {platforms[1]}.")
    existing = existing or Existing()
    channels = ChannelIndex(
        settings.channels(existing.lock.channels if existing.lock else ()), existing.installed.records
    )
    search = Search(request, tuple(machines), channels, wheels, report, False, existing.installed, existing.pins)
    report("Reading the channels and the wheel index")
    with settings.targeting(search.platform, search.driver_cuda, search.glibc):
        # The index answers while conda's is being read.
        likely = request.frameworks or [next(iter(frameworks().values()))]
        wheels.prefetch(
            {build.distribution for f in likely for build in f.release_wheels(f.releases[0], search.platform)}
        )
        if existing.installed.records:
            search = replace(search, request=carried_over(search, existing))
        search = replace(search, request=completed(search))
        refusing.check_request(search)
        outcome = choose(search)
        if outcome.recipe:
            return _plan(search, outcome)
        refusal = refusing.explain(search, outcome.rejections)
        if any(each.late for each in outcome.rejections) and (missing := refusing.missing_package(search)):
            refusal = missing
        if not (allow_unsupported and refusal.cause in refusing.UNSUPPORTED):
            raise refusing.with_nearest(search, refusal)
    search = replace(search, lenient=True)
    with settings.targeting(search.platform, search.driver_cuda, search.glibc):
        outcome = choose(search)
        if not outcome.recipe:
            raise refusing.explain(search, outcome.rejections)
        return _plan(search, outcome, [f"Unsupported, and planned because of --allow-unsupported. {refusal.message}"])


def _plan(search: Search, outcome: Outcome, warnings: Iterable[str] = ()) -> Plan:
    recipe, request = outcome.recipe, search.request
    assert recipe
    runtime = recipe.runtime
    stacks = tuple(
        Stack(
            name=build.framework.name,
            version=build.version,
            manager=build.manager,
            cuda=runtime.cuda if runtime else None,
            cudnn=runtime.cudnn if runtime else None,
            kernels=rules.kernels(build, search.machines) if runtime else "none",
        )
        for build in recipe.builds
    )
    channels = tuple(map(settings.channel_name, search.channels.channels))
    return Plan(
        Lock(search.platform, channels, outcome.packages, stacks, search.machines, request.specs, request.pip),
        tuple(explaining.reasons(search, recipe, outcome)),
        tuple(dict.fromkeys([*warnings, *explaining.warnings(search, recipe, outcome)])),
    )
