"""Rule out an attempt from the indexes alone, since a solve that fails costs seconds.

Each check raises ConflictError.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..catalogue import packages
from ..catalogue.ranges import ANY, NONE, order, overlap, pythons_in
from ..conda_api.dependencies import needs, ruled_out_by
from ..conflicts import (
    Conflict,
    ConflictError,
    Contradiction,
    NeedsCondaBuild,
    NoBuildForPython,
    NotInChannels,
    NotOnIndex,
    OldGlibc,
    RuledOut,
)
from ..errors import Cause
from ..wheels import Target
from .attempt import Attempt
from .problem import Problem
from .protocols import Wheels


def check_dated_wheels(problem: Problem, target: Target) -> None:
    """Check that every dated wheel has a file for the target. Old projects pin many, and all are blamed at once."""
    lacking = []
    for item in problem.request.of("other"):
        requirement = item.requirement
        if not (requirement and item.entry.dated and target.needs(requirement)) or item.name in packages.SOURCE_ONLY:
            continue
        if not _has_wheel(problem.wheels, str(requirement), target):
            lacking.append(item)
    if lacking:
        detail = NotOnIndex(lacking[0].name, lacking[0].versions, problem.platform)
        raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, detail, tuple(item.name for item in lacking)))


# An old export asks this of a hundred wheels, for each release and Python that is tried.
@lru_cache(maxsize=4096)
def _has_wheel(index: Wheels, text: str, target: Target) -> bool:
    requirement = Requirement(text)
    name = canonicalize_name(requirement.name)
    return any(index.wheels(name, version, target) for version in requirement.specifier.filter(index.versions(name)))


def check_pins(problem: Problem, attempt: Attempt, target: Target) -> None:
    """Check the requested versions against the limits that the builds have set. All clashes are blamed at once."""
    clashes = {}
    for item in problem.request.of("other"):
        if item.requirement and not target.needs(item.requirement):
            continue
        name = item.project
        limit = next((attempt.limits[each] for each in packages.conda_names(name) if each in attempt.limits), NONE)
        if limit != NONE and not overlap(limit, item.versions):
            clashes[name] = Contradiction(name, limit, (item.text,))
    if clashes:
        raise ConflictError(Conflict(Cause.CONFLICT, next(iter(clashes.values())), tuple(clashes)))


def check_spec(problem: Problem, attempt: Attempt, spec: MatchSpec) -> None:
    """Check that some record of a spec is inside the attempt's limits."""
    limits = problem.system_limits | attempt.limits
    records = problem.channels.matching(spec)
    if any(not ruled_out_by(record, limits) for record in records):
        return
    text = spec.original_spec_str or str(spec)
    blamed = (packages.wheel_name(spec.name),)
    if not records:
        raise ConflictError(Conflict(Cause.NOT_IN_CHANNELS, NotInChannels(text, problem.platform), blamed))
    record = _newest_for_python(records, limits)
    name = ruled_out_by(record, limits) if record else None
    if record is None or name is None:
        conflict = Conflict(Cause.CONFLICT, NoBuildForPython(text, _pythons_of(records)), blamed)
    elif name == "__glibc":
        conflict = Conflict(Cause.SYSTEM_TOO_OLD, OldGlibc(text, needs(record, name), problem.glibc or ""), blamed)
    elif limits[name] == NONE:
        conflict = Conflict(Cause.CONFLICT, NeedsCondaBuild(text, name), blamed)
    else:
        conflict = Conflict(Cause.CONFLICT, RuledOut(text, name, limits[name], needs(record, name)), blamed)
    raise ConflictError(conflict)


def _newest_for_python(records: Sequence[PackageRecord], limits: Mapping[str, str]) -> PackageRecord | None:
    """Return the newest record that was built for the Python of some limits. It came nearest to fitting them."""
    python_limits = {name: versions for name, versions in limits.items() if name in ("python", "python_abi")}
    for record in sorted(records, key=lambda record: order(record.version), reverse=True):
        if not ruled_out_by(record, python_limits):
            return record
    return None


def _pythons_of(records: Sequence[PackageRecord]) -> tuple[str, ...]:
    """Return the Pythons that some records were built for, newest first."""
    ranges = {needs(record, "python") or ANY for record in records}
    return tuple(sorted({python for each in ranges for python in pythons_in(each)}, key=order, reverse=True))
