"""Word what a machine can run of each framework, for gpu-info."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..catalogue.frameworks import Framework
from ..catalogue.ranges import order
from ..errors import Cause
from ..facts import survey
from ..facts.survey import ReleaseFit
from ..model import Kernels, Machine
from .conflicts import clause, why_not_newer


@dataclass(frozen=True)
class Row:
    name: str
    #: The release, counting the framework's own index. None where the machine can run no release.
    version: str | None
    kernels: Kernels | None
    cause: Cause | None
    #: The whole verdict, as sentences.
    note: str
    #: What the table shows: the release that gpu-create takes with no option, and one short reason.
    shown_version: str
    reason: str
    #: The shown version can be had only with --vendor-index.
    needs_vendor_index: bool = False
    #: Sentences for below the table.
    advice: tuple[str, ...] = ()


def release(found: ReleaseFit) -> Row:
    """Describe one release."""
    build, conflict = found.build, found.conflict
    name = build.framework.name
    if conflict:
        note = f"{'Runs only in part' if conflict.limited else 'Does not run'}: {clause(conflict)}."
        return Row(name, build.version, None, conflict.cause, note, build.version, note)
    note = "Has code for every card" if found.kernels == "native" else "The driver must compile its PTX at first use"
    note += f", as +{build.local} with --vendor-index." if build.local else "."
    return Row(name, build.version, found.kernels, None, note, build.version, note, bool(build.local))


def newest(framework: Framework, machine: Machine) -> Row:
    """Describe the newest release that a machine can run, and what gpu-create would take with no option."""
    best = survey.newest(framework, machine)
    row = release(best)
    if best.conflict:
        hints = tuple(framework.hints(machine, best.conflict.cause))
        note = " ".join([row.note, *hints])
        return replace(row, version=None, note=note, shown_version="none", reason=clause(best.conflict), advice=hints)

    advice = framework.hints(machine, best.kernels)
    notes = [row.note, *advice]
    following = framework.next_release(best.build.release)
    obstacle = survey.release_fit(framework, following, machine).conflict if following else None
    if obstacle:
        advice += framework.hints(machine, obstacle.cause)
        notes += [f"Beyond it, {clause(obstacle)}.", *framework.hints(machine, obstacle.cause)]

    shown = survey.newest(framework, machine, vendor_index=False)
    if shown.conflict:
        shown, reason = best, f"with --vendor-index, from {framework.title}'s own index"
    else:
        reason = _reason(framework, shown, machine)
        if order(best.build.version) > order(shown.build.version):
            advice.append(at_vendor(framework, best.build.version))
    return replace(
        row,
        note=" ".join(notes),
        shown_version=shown.build.version,
        reason=reason,
        needs_vendor_index=bool(shown.build.local),
        advice=tuple(advice),
    )


def at_vendor(framework: Framework, series: str) -> str:
    return f"{framework.title} {series} is available from {framework.title}'s own index: add --vendor-index."


def _reason(framework: Framework, found: ReleaseFit, machine: Machine) -> str:
    if found.kernels == "jit":
        return "runs, after the driver has compiled its kernels at first use"
    following = framework.next_release(found.build.release)
    if following is None:
        return "or any newer release that fits"
    conflict = survey.release_fit(framework, following, machine, vendor_index=False).conflict
    if conflict is None:
        return f"{following.series} would be slow to start on this card"
    return why_not_newer(following.series, conflict) or clause(conflict)
