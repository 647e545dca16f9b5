"""Run the configured solver on a scratch prefix, so that no environment is touched."""

from __future__ import annotations

import io
import json
import logging
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from conda import exceptions
from conda.base.constants import UpdateModifier
from conda.base.context import context
from conda.models.channel import Channel
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..scrubbing import without_credentials
from .index import ChannelIndex, reading_channels

_PYTHON = ("python", "python_abi")
_FAILURES = (
    exceptions.UnsatisfiableError,
    exceptions.PackagesNotFoundError,
    exceptions.ResolvePackageNotFound,
    exceptions.SpecsConfigurationConflictError,
)


class Unsolvable(Exception):
    """The specs have no solution. The message is the solver's own explanation."""

    def __init__(self, explanation: str, packages: Iterable[str] = ()) -> None:
        super().__init__(without_credentials(explanation))
        #: The names, among the specs and the pins, that the explanation speaks of.
        self.packages = tuple(packages)


def solve(
    index: ChannelIndex,
    specs: Iterable[MatchSpec],
    pins: Iterable[MatchSpec],
    keep: Sequence[PackageRecord] = (),
    *,
    explain: bool = True,
) -> tuple[PackageRecord, ...]:
    """Solve for `specs`. A pin limits a package only if it is needed. What is in `keep` changes only if it must.

    Without `explain`, a failure comes sooner, and its text is not fit to be shown.
    """
    specs = list(specs)
    wanted = {spec.name for spec in specs}
    # The solvers keep one spec for each name, and differ in which, so those of a name are merged first.
    merged = {spec.name: spec for spec in merge([*specs, *pins, *map(MatchSpec, context.pinned_packages)])}
    kept = {record.name: record for record in keep if record.name not in merged or merged[record.name].match(record)}
    # A solver updates what it is asked for, so what is there already goes to it as history and as a pin.
    new = [spec for name, spec in merged.items() if name in wanted and name not in kept]
    if kept and not new and _is_complete(kept):
        return tuple(kept.values())
    python = {name: str(merged[name].version) for name in _PYTHON if name in merged and merged[name].version}
    with tempfile.TemporaryDirectory() as prefix, _quietly():
        _write_prefix(Path(prefix), kept, wanted, [spec for spec in merged.values() if spec not in new])
        # A solver must be asked for something.
        asked = new
        if not new and "pip" in kept:
            asked = [MatchSpec(name="pip", version=f"=={kept['pip'].version}")]
        attempts = _attempts(index, python, frozen_first=bool(kept), explain=explain)
        return _first_solution(index, prefix, asked, attempts, wanted, merged.keys())


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the solver's progress, and the traceback that libmamba logs when it can give only a short explanation."""

    def has_no_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger = logging.getLogger("conda.conda_libmamba_solver.solver")
    logger.addFilter(has_no_traceback)
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.removeFilter(has_no_traceback)


def _write_prefix(prefix: Path, kept: Mapping[str, PackageRecord], wanted: set[str], pins: list[MatchSpec]) -> None:
    """Make a scratch prefix look like an environment that holds the kept records."""
    meta = prefix / "conda-meta"
    meta.mkdir()
    (meta / "history").write_text(_history(kept, sorted(wanted & kept.keys())), encoding="utf-8")
    (meta / "pinned").write_text("".join(f"{spec}\n" for spec in pins if not spec.is_name_only_spec), encoding="utf-8")
    for record in kept.values():
        brief = json.dumps(PackageRecord.from_objects(record).dump(), default=str)
        (meta / f"{record.name}-{record.version}-{record.build}.json").write_text(brief, encoding="utf-8")


def _first_solution(
    index: ChannelIndex,
    prefix: str,
    asked: Sequence[MatchSpec],
    attempts: Iterable[tuple[UpdateModifier, Any]],
    wanted: set[str],
    known_names: Collection[str],
) -> tuple[PackageRecord, ...]:
    """Return the first attempt's result that holds every wanted package. Otherwise raise the last failure."""
    for modifier, backend in attempts:
        try:
            solver = backend(prefix, index.channels, context.subdirs, specs_to_add=asked)
            records = tuple(solver.solve_final_state(update_modifier=modifier, ignore_pinned=False))
        except _FAILURES as error:
            failure = Unsolvable(str(error).strip(), _blamed(str(error), known_names))
            continue
        finally:
            # Older libmamba solvers write a platform into conda's shared channels, which then have no other.
            Channel._reset_state()
        # A solver may drop a package of the history to get out of a conflict.
        dropped = sorted(wanted - {record.name for record in records})
        if not dropped:
            return records
        failure = Unsolvable(f"It would have to remove {', '.join(dropped)}.", dropped)
    raise failure


def _blamed(explanation: str, known_names: Collection[str]) -> list[str]:
    """Find the package names in a solver's explanation. The solvers give the causes of a failure only as text."""
    # libmamba ends with a list of every pin, guilty or not.
    words = re.findall(r"[a-z][\w.-]*", explanation.partition("Pins seem")[0])
    return [word for word in dict.fromkeys(words) if word in known_names]


def _attempts(
    index: ChannelIndex, python: Mapping[str, str], *, frozen_first: bool, explain: bool
) -> Iterator[tuple[UpdateModifier, Any]]:
    """Yield the update mode and the solver class for each attempt.

    Most of an index is builds for other Pythons. Where the solver allows it, those are kept from it to save time.
    """
    backend = context.plugin_manager.get_cached_solver_backend()
    reads_shards = "build_repodata_subset" in signature(backend.__init__).parameters
    # rattler reads a whole repodata.json lazily by itself.
    takes_subset = reads_shards and (context.solver == "libmamba" or (context.solver == "rattler" and index.sharded))
    quick = backend
    if reads_shards:
        subset = partial(_reachable, index, python) if takes_subset else _from_shards
        quick = partial(backend, build_repodata_subset=subset)
    if frozen_first:
        yield UpdateModifier.FREEZE_INSTALLED, quick
    yield UpdateModifier.UPDATE_SPECS, quick
    if explain and takes_subset and python:
        # It takes those builds to explain a failure. Without them, the solver says that they do not exist.
        yield UpdateModifier.UPDATE_SPECS, partial(backend, build_repodata_subset=partial(_reachable, index, {}))


def _reachable(
    index: ChannelIndex, limits: Mapping[str, str], roots: Iterable[str], urls: Mapping[str, Channel], **options: Any
) -> object:
    with reading_channels():
        reached = index.reachable(roots, urls, limits)
    return _from_shards(roots, urls, **options) if reached is None else reached


def _from_shards(*arguments: Any, **options: Any) -> object:
    """Do what conda does for a solver, with its failures as refusals. None makes the solver read whole indexes."""
    if not context.repodata_use_shards:
        return None
    from conda.gateways.shards import build_repodata_subset

    with reading_channels():
        return build_repodata_subset(*arguments, **options)


def _is_complete(records: Mapping[str, PackageRecord]) -> bool:
    """Say whether some records meet all of each other's dependencies."""
    dependencies = (MatchSpec(entry) for record in records.values() for entry in record.depends)
    return all(s.name.startswith("__") or (s.name in records and s.match(records[s.name])) for s in dependencies)


def _history(records: Mapping[str, PackageRecord], names: Sequence[str]) -> str:
    lines = [f"+{record.dist_str()}" for record in records.values()]
    return "\n".join(["==> 2000-01-01 00:00:00 <==", *lines, f"# update specs: {list(names)}", ""]) if records else ""


def merge(specs: Iterable[MatchSpec]) -> list[MatchSpec]:
    """Return one spec for each name, which matches what all of that name's specs match."""
    by_name = defaultdict(list)
    for spec in specs:
        by_name[spec.name].append(spec)
    try:
        return [MatchSpec.merge(group)[0] for group in by_name.values()]
    except ValueError as error:
        raise Unsolvable(str(error), _blamed(str(error), by_name)) from None
