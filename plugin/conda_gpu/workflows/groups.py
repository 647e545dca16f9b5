"""Plan for machines of several kinds and platforms, in as few locks as serve them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

from conda.base.context import context

from ..catalogue.frameworks import Framework, frameworks
from ..catalogue.ranges import order, series
from ..conflicts import UNSUPPORTED
from ..errors import Alternative, Refusal
from ..explain import machines as naming
from ..facts.packages import row_facts
from ..model import Machine
from ..projects.inputs import Inputs
from ..projects.source_entries import typed_entries, typed_pip
from ..solver.request import parse
from . import dividing, reading
from .machines import distinct
from .package_files import PackageFiles
from .planning import Baseline, Plan, Planner

Group = tuple[Machine, ...]
#: Gives the starting point for some machines of one platform, if there is one.
BaselineFor = Callable[[Group], Baseline | None]


def plan_groups(
    planner: Planner, inputs: Inputs, machines: Sequence[Machine], baseline_for: BaselineFor
) -> list[list[Plan]]:
    """Return, for each lock to write, a plan for each of its platforms."""
    machines = distinct(machines)
    groups = [machines]
    if len(machines) > 1 and not inputs.request.cpu:
        groups = _fewest_groups(planner, inputs, machines)
    try:
        return [_plan_same_releases(planner, inputs, group, baseline_for) for group in groups]
    except Refusal as refusal:
        if len(groups) == 1 and len(_by_platform(machines)) == 1:
            raise
        # An alternative was solved only for the machines that were refused.
        alternatives = [each for each in refusal.alternatives if _works(planner, inputs, each, machines)]
        raise Refusal(refusal.cause, refusal.message, alternatives) from None


def plan_one(planner: Planner, inputs: Inputs, machines: Sequence[Machine]) -> Plan:
    """Return one plan for all of the machines. If only their differences prevent that, say how they divide."""
    try:
        return planner.plan(inputs, machines)
    except Refusal as refusal:
        kinds = distinct(machines)
        if refusal.cause not in UNSUPPORTED or len(kinds) == 1:
            raise
        groups = _fewest_groups(planner, inputs, kinds)
        if len(groups) == 1 or kinds in groups:
            raise
        parts = ". Another can serve ".join(" and ".join(map(naming.name, group)) for group in groups)
        locks = Alternative("`conda gpu-lock`, with the same specs and machines, writes a lock for each.")
        requests = [each for each in refusal.alternatives if each.is_request]
        message = f"No one stack serves all of the machines. One can serve {parts}."
        raise Refusal(refusal.cause, message, [locks, *requests]) from None


def with_wheels_read(planner: Planner, make_plans: Callable[[], list[list[Plan]]]) -> list[list[Plan]]:
    """Plan until the packages that have no row have been read, and fit. A dry run reads nothing."""
    for _ in range(reading.MAX_ROUNDS):
        groups = make_plans()
        if context.dry_run:
            return [
                [each.with_unread(planner.read.unread(each.lock, each.lock.packages)) for each in group]
                for group in groups
            ]
        must_change = False
        for lock in (plan.lock for group in groups for plan in group):
            unknown = [each for each in lock.packages if not each.facts or each.facts.evidence == "metadata"]
            files = PackageFiles(planner.index)
            if planner.read.read(lock, planner.read.unread(lock, unknown), files):
                must_change = True
            else:
                rowless = [each.name for each in lock.managed_by("pip") if not row_facts(each)]
                must_change |= planner.read.check_links(lock, rowless, files)
        if not must_change:
            return [[replace(plan, lock=planner.read.applied_to(plan.lock)) for plan in group] for group in groups]
    raise reading.gave_up()


def _works(planner: Planner, inputs: Inputs, alternative: Alternative, machines: Group) -> bool:
    if not alternative.is_request:
        return True
    request = inputs.request
    try:
        entries = typed_entries(*alternative.applied_to(request.specs, typed_pip(request)))
        other = replace(inputs, request=replace(request, entries=entries))
        for group in _fewest_groups(planner, other, machines):
            _plan_same_releases(planner, other, group, lambda _: None)
    except Refusal:
        return False
    return True


def _by_platform(machines: Sequence[Machine]) -> list[Group]:
    ordered = sorted(machines, key=lambda machine: machine.platform)
    return [tuple(group) for _, group in groupby(ordered, key=lambda machine: machine.platform)]


def _plan_same_releases(planner: Planner, inputs: Inputs, machines: Group, baseline_for: BaselineFor) -> list[Plan]:
    """Plan each platform. Plan those that got a newer release again, until all have the same releases."""
    platforms = _by_platform(machines)
    ceiling: dict[Framework, str] = {}
    plans: dict[Group, Plan] = {}
    waiting = platforms
    while waiting:
        plans |= {group: planner.plan(inputs, group, baseline_for(group), ceiling) for group in waiting}
        releases = {group: _releases(plan) for group, plan in plans.items()}
        ceiling = {}
        for own in releases.values():
            ceiling |= {each: min(release, ceiling.get(each, release), key=order) for each, release in own.items()}
        waiting = [group for group in platforms if not releases[group].items() <= ceiling.items()]
    if len(platforms) == 1:
        return list(plans.values())  # The plan itself names any machine that holds the others back.
    request = parse(inputs.request)
    unpinned = [framework for framework in ceiling if not request.about(framework).of("framework")]
    advice = [line for framework in unpinned for line in naming.held_back(framework, machines)]
    return [replace(plan, advice=tuple(dict.fromkeys([*plan.advice, *advice]))) for plan in plans.values()]


def _releases(plan: Plan) -> dict[Framework, str]:
    return {frameworks()[stack.name]: series(stack.version) for stack in plan.lock.stacks}


def _fewest_groups(planner: Planner, inputs: Inputs, machines: Group) -> list[Group]:
    """Divide the machines into the fewest groups that each have a release in common. Nothing is solved.

    If one machine has no release at all, the first group is that machine, so that planning it gives the refusal.
    """
    # Screening is most of the time, and a machine that is no harder to serve than another needs none of its own.
    releases = cache(lambda hardest: planner.releases(inputs, tuple(hardest)))

    def is_possible(group: Group) -> bool:
        return bool(frozenset.intersection(*(releases(dividing.hardest(each)) for each in _by_platform(group))))

    if planner.allow_unsupported or is_possible(machines):
        return [machines]
    try:
        return dividing.fewest(machines, is_possible)
    except dividing.Unserved as unserved:
        return [(unserved.machine,), machines]
