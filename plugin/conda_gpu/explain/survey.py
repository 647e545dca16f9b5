"""Word what a machine can run of each framework and GPU package, for gpu-info."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from ..catalogue import gpu_packages
from ..catalogue.cuda import toolkits
from ..catalogue.frameworks import Framework, frameworks
from ..catalogue.gpu_packages import gpu_package
from ..catalogue.ranges import ANY, order
from ..catalogue.tested_packages import tested_package, tested_packages, without_build
from ..errors import Cause
from ..facts import survey
from ..facts.survey import ReleaseFit, RowFit
from ..model import Kernels, Lock, Machine
from .conflicts import clause, joined, span, why_not_newer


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


def package_releases(fits: Sequence[RowFit]) -> list[Row]:
    """Describe a GPU package's releases, newest first. Neighbouring ranges with the same verdict become one."""
    rows: list[Row] = []
    for row in map(_package_release, fits):
        newer = rows[-1] if rows else None
        lower, _, upper = row.shown_version.partition(",<")
        if newer and (newer.name, newer.note) == (row.name, row.note):
            newer_lower, comma, newer_upper = newer.shown_version.partition(",")
            if newer_lower == f">={upper}":
                versions = f"{lower}{comma}{newer_upper}"
                rows[-1] = replace(newer, version=versions, shown_version=versions)
                continue
        rows.append(row)
    return rows


def _package_release(found: RowFit) -> Row:
    """Describe one range of a GPU package's releases."""
    row, conflict = found.row, found.conflict
    shown = "any" if row.versions == ANY else row.versions
    if conflict:
        note = f"Does not run: {clause(conflict)}."
        return Row(found.name, row.versions, None, conflict.cause, note, shown, note)
    if row.cpu_only:
        verdict = "Runs on the CPU only"
    elif found.kernels == "jit":
        verdict = "The driver must compile its PTX at first use"
    else:
        verdict = "Has code for every card" if found.kernels else "Runs"
    needs = _needs(found)
    note = f"{verdict}, with {joined(needs)}." if needs else f"{verdict}."
    known = gpu_package(found.name)
    if row.cpu_only and known and known.cpu_advice:
        note += f" {known.cpu_advice}"
    return Row(found.name, row.versions, "none" if row.cpu_only else found.kernels, None, note, shown, note)


def _needs(found: RowFit) -> list[str]:
    row, known = found.row, gpu_package(found.name)
    needs = []
    if known and known.framework and row.framework_versions != ANY:
        needs.append(f"{frameworks()[known.framework].title} {row.framework_versions}")
    if row.cuda:
        needs.append(f"CUDA {span(toolkits(row.cuda)[::-1] or [row.cuda])}")
    if row.cudnn:
        needs.append(f"cuDNN {row.cudnn.replace('.*', '')}")
    return needs


def package_arguments(name: str, runnable: Sequence[RowFit]) -> list[str]:
    """Return the arguments of gpu-create for a package, given its releases that run. A misspelt name has none."""
    if _similar_name(name):
        return []
    job = tested_package(name)
    if job and job.conda and job.conda_only:
        return [job.conda]
    names = list(dict.fromkeys(found.name for found in runnable))
    # Plain onnxruntime is the CPU build. For names that differ in their CUDA, gpu-create chooses.
    return ["--pip", f"{name}-gpu" if f"{name}-gpu" in names else name]


def without_rows(name: str, machine: Machine) -> str:
    """Say what is known of a package that has no rows for a machine."""
    known = list(filter(None, map(gpu_package, survey.package_names(name))))
    platforms = sorted({platform for each in known for row in each.releases for platform in row.platforms})
    if platforms:
        return f"The catalogue has no {name} for {machine.platform}, only for {joined(platforms)}."
    job = tested_package(name)
    if job and job.source:
        return f"The wheel index has no GPU build of {name}. gpu-create takes conda's, or compiles one for the cards."
    if known and known[0].framework:
        return f"{name} has no GPU code of its own. It runs on {frameworks()[known[0].framework].title}."
    note = f"The catalogue has no releases of {name}. gpu-create reads a package's binaries, and takes one that fits."
    similar = _similar_name(name)
    return f"{note} Did you mean {similar}?" if similar else note


def _similar_name(name: str) -> str | None:
    """Return the known name that an unknown one may be a misspelling of."""
    names = {*frameworks(), *tested_packages(), *map(without_build, gpu_packages.names())}
    similar = [] if without_build(name) in names else get_close_matches(name, sorted(names), n=1, cutoff=0.85)
    return similar[0] if similar else None


def newer_driver(lock: Lock, machine: Machine) -> str | None:
    """Say which newer releases a machine's driver allows than that of an environment's lock. None if there are none."""
    allowed = survey.allowed_by_newer_driver(lock, machine)
    if not allowed:
        return None
    releases = joined(f"{name} {version}" for name, version in allowed)
    return f"The driver is newer than the one that the environment was planned for, and also runs {releases}."
