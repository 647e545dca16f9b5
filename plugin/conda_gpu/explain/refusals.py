"""Word the refusal for a request that has no solution. Nothing here runs a solve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.requirements import InvalidRequirement, Requirement

from .. import conflicts as c
from ..conflicts import Conflict
from ..errors import Alternative, Cause, Refusal
from ..solver.diagnosis import glibc_of_wheels, has_wheel, newest_first
from ..solver.problem import Outcome, Problem
from ..solver.request import Item, ParsedRequest
from .conflicts import advice, clause, driver_advice, joined, sentence

#: With these causes, no change to the request is likely to give a GPU environment.
_HOPELESS = (Cause.NO_GPU_BUILD, Cause.CARD_TOO_OLD, Cause.CARD_TOO_NEW)


def refusal(
    outcome: Outcome, conflict: Conflict, nearest: Sequence[Alternative] = (), details: Sequence[str] = ()
) -> Refusal:
    """Return the refusal for a conflict. `nearest` has requests that work, and `details` further sentences."""
    message = _message(outcome, conflict)
    separator = "\n" if "\n" in message else " "
    notes = map(Alternative, dict.fromkeys(_advice(outcome, conflict)))
    # In a plan, a library of the wrong version is a clash between the packages that were asked for.
    cause = Cause.CONFLICT if conflict.cause is Cause.WRONG_LIBRARY else conflict.cause
    return Refusal(cause, separator.join([message, *details]), [*nearest, *notes])


def blamed_item(request: ParsedRequest, conflict: Conflict) -> Item | None:
    """Return the requested package, other than a part of the stack, that a conflict blames first."""
    items = {item.project: item for item in request.of("other")}
    return next((items[name] for name in conflict.packages if name in items), None)


def depends_on_builds(conflict: Conflict) -> bool:
    """Say whether a conflict might go away with another framework, or with none."""
    match conflict.detail:
        case c.CondaUnsolvable(beside_builds=False):
            return False
        case c.OldGlibc() | c.NoCode() | c.OldDriver() | c.Defective() if conflict.packages:
            return False
    return bool(conflict.builds)


def _message(outcome: Outcome, conflict: Conflict) -> str:
    request = outcome.problem.request
    tried_several = len({tuple(build.release for build in each.builds) for each in outcome.conflicts}) > 1
    if not (depends_on_builds(conflict) and tried_several):
        return sentence(conflict)
    titles = joined(build.framework.title for build in conflict.builds)
    item = blamed_item(request, conflict)
    if item and request.by_default:
        lead = f"{item.text} cannot be installed beside {titles}, which is added when no framework is named."
    elif item:
        lead = f"{item.text} cannot be installed beside any release of {titles} that fits this machine."
    elif request.by_default:
        lead = f"The request names no framework, and no release of the default one, {titles}, fits."
    else:
        lead = f"No release of {titles} fits."
    nearest = clause(conflict)
    return f"{lead} The nearest miss: {nearest}" + ("" if "\n" in nearest else ".")


def _advice(outcome: Outcome, conflict: Conflict) -> Iterator[str]:
    problem = outcome.problem
    ranked = newest_first(outcome.conflicts)
    if isinstance(conflict.detail, c.UnknownPackage) and not conflict.detail.name_exists:
        option = "channel that has it with -c" if conflict.detail.manager == "conda" else "index that has it with -i"
        yield f"Check the spelling, or add the {option}."
    # Advice from an equally near miss helps as much, unless the fault lies with one package.
    equally_near = [each for each in ranked if each.cause is conflict.cause and not conflict.packages]
    yield from list(dict.fromkeys(note for each in (conflict, *equally_near) for note in advice(each)))[:2]
    yield from _as_wheel(problem, conflict)
    if conflict.limited:
        yield from _around_limited_failure(conflict, ranked)
    yield from _about_the_machine(problem, conflict)


def _about_the_machine(problem: Problem, conflict: Conflict) -> Iterator[str]:
    """Advise another system, a newer driver, or the CPU."""
    frameworks = [build.framework for build in conflict.builds]
    if not conflict.packages:
        for machine in problem.machines:
            for framework in frameworks:
                yield from framework.hints(machine, conflict.cause)
    yield from _about_glibc(problem, conflict)
    for update in driver_advice(conflict, problem.machines):
        yield f"{update} No CUDA toolkit is needed."
    runs_on_cpu = not (conflict.packages or any(framework.gpu_only for framework in frameworks))
    if conflict.cause in _HOPELESS and runs_on_cpu and not (problem.request.cpu or conflict.limited):
        yield "Add --cpu for an environment that does not use the GPU."


def _about_glibc(problem: Problem, conflict: Conflict) -> Iterator[str]:
    """Say so if a dependency's wheels need a newer glibc, and name the option where the machine was only described."""
    missing = conflict.detail.missing if isinstance(conflict.detail, c.WheelsUnresolvable) else None
    needed = glibc_of_wheels(problem, missing) if missing and not has_wheel(problem, missing) else None
    if missing and needed:
        yield f"The wheels of {missing.name} need glibc {needed} or newer."
    if (needed or conflict.cause is Cause.SYSTEM_TOO_OLD) and not any(machine.local for machine in problem.machines):
        yield f"This plan is for glibc {problem.glibc}. If that machine has a newer one, give it with --glibc."


def _as_wheel(problem: Problem, conflict: Conflict) -> list[str]:
    """Advise the wheel of a conda package that cannot stand beside a framework's wheel, if the index has one."""
    if not isinstance(conflict.detail, c.NeedsCondaBuild):
        return []
    name = conflict.packages[0]
    try:
        return [f"Ask for it as a wheel: --pip {name}."] if has_wheel(problem, Requirement(name)) else []
    except (Refusal, InvalidRequirement):  # This is only advice, and some of conda's names are no wheel's.
        return []


def _around_limited_failure(failing: Conflict, conflicts: Sequence[Conflict]) -> Iterator[str]:
    """Say how to get a build that works in full, and how to get the one that fails in some functions."""
    for conflict in conflicts:
        if conflict.cause is Cause.NOT_IN_CHANNELS and advice(conflict):
            yield f"{sentence(conflict)} {advice(conflict)[0]}"
            break
    yield "If your program uses none of those functions, add --allow-unsupported."
    if failing.unavailable:
        yield from advice(failing.unavailable)
