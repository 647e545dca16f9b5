"""Warn of each place where a plan departs from a project's files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement

from ..catalogue import packages
from ..catalogue.frameworks import framework_of
from ..catalogue.ranges import series
from ..catalogue.variables import is_harmless
from ..model import Lock, Variable
from ..scrubbing import scrubbed
from ..solver.request import ParsedRequest
from .context import Context, item_of
from .fallbacks import Fallbacks
from .files import Entry
from .relax import ProjectOutcome


def departures(lock: Lock, solved: ProjectOutcome) -> Iterator[str]:
    """Yield the warnings. Refuse a wheel that has none of the hashes that its file states."""
    context, choices = solved.context, solved.choices
    yield from map(scrubbed, context.project.notes)
    yield from _changes(lock, choices)
    unchecked = [each.entry.name for each in choices if not _hashes_are_checked(lock, context, each.entry, choices)]
    if unchecked:
        yield f"The stated hashes are not checked, since other files are installed: {', '.join(unchecked)}."
    if any(_has_exported_build(each.entry) for each in choices):
        yield f"Ignored the file's build strings, and chose builds for {lock.platform} and this GPU."
    yield from _unfitted(lock, solved.outcome.problem.request)
    yield from _variables(context.project.variables)


def _unfitted(lock: Lock, request: ParsedRequest) -> Iterator[str]:
    """Warn of what may not use the GPU."""
    if not lock.stacks and not request.of("cuda", "cudnn"):
        yield "The files name no framework, and none is added. Name one on the command line to have it fitted."
    if lock.stacks and not request.cpu:
        for item in request.of("other"):
            if item.name in packages.GPU_PACKAGES and item.entry.gpu == "any":
                yield f"{item.name} may be a CPU build. Name it on the command line to get one for the GPU."
    for deferred in lock.deferred:
        if framework_of(deferred.name):
            yield f"{deferred.name} comes from source, so nothing here says that it can use the GPU."


def _variables(variables: Mapping[str, str]) -> Iterator[str]:
    withheld = []
    for name, value in variables.items():
        if not Variable.is_plain(value):
            yield f"{name} is not set: conda's activation would run its quotes or line breaks as a command."
        elif not is_harmless(name, value):
            withheld.append(name)
    if withheld:
        yield f"The lock keeps only the names of {', '.join(withheld)}, since a value may be a secret."


def _has_exported_build(entry: Entry) -> bool:
    return entry.kind == "conda" and entry.exported and not entry.archive and "build" in MatchSpec(entry.text)


def _changes(lock: Lock, choices: Sequence[Fallbacks]) -> Iterator[str]:
    """Yield one warning for each kind of change, with the entries that it was made to."""
    versions = {name: package.version for name, package in packages.by_project(lock.packages).items()}
    by_change: dict[str, list[str]] = defaultdict(list)
    for choice in choices:
        entry, option = choice.entry, choice.current
        if not option.change:
            continue
        written = _as_written(entry)
        version = versions.get(item_of(entry.name).key) if entry.name and option.kind != "nothing" else None
        if version and not written.endswith(f"={version}"):
            by_change[option.change].append(f"{written} (now {version})")
        elif not (version and option.unpinned):  # An entry that was unpinned and kept its version has not changed.
            by_change[option.change].append(written)
    for change, entries in by_change.items():
        yield f"{change}: {', '.join(dict.fromkeys(entries))}."


def _as_written(entry: Entry) -> str:
    """Return an entry's text with no secret and no build string."""
    if entry.kind == "conda" and (exact := MatchSpec(entry.text).get_exact_value("version")):
        return f"{MatchSpec(entry.text).name}={exact}"
    return scrubbed(entry.text)


def _hashes_are_checked(lock: Lock, context: Context, entry: Entry, choices: Sequence[Fallbacks]) -> bool:
    """Check an entry's hashes. Return False if its package comes from conda or at another version."""
    if not entry.hashes or not context.pythons_for(entry, [series(lock.python)]):
        return True
    package = packages.by_project(lock.packages).get(entry.name)
    if package is None:
        return True
    if package.manager == "conda" or package.version not in Requirement(entry.text).specifier:
        return False
    if any(choice.entry is entry and choice.current.change for choice in choices):
        return False
    if context.index.sha256(package) not in entry.hashes:
        raise entry.place.wrong(f"{package.filename} has none of the hashes that are stated for it.")
    return True
