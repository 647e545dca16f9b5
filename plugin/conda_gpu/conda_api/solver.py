"""Runs the configured solver for an environment that does not exist yet."""

from __future__ import annotations

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from conda import exceptions
from conda.base.context import context
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..errors import without_credentials
from ..model import Package

_FAILURES = (
    exceptions.UnsatisfiableError,
    exceptions.PackagesNotFoundError,
    exceptions.ResolvePackageNotFound,
    exceptions.SpecsConfigurationConflictError,
)


class Unsolvable(Exception):
    """Holds the solver's own explanation."""


def solve(channels: Sequence[str], specs: Iterable[MatchSpec], pins: Iterable[MatchSpec]) -> tuple[PackageRecord, ...]:
    """Solve for `specs`. A pin limits a package only if something needs it."""
    # The solvers keep one spec for each name, and differ in which, so those of a name are merged first.
    specs = list(specs)
    wanted = {spec.name for spec in specs}
    configured = [MatchSpec(pin) for pin in context.pinned_packages]
    merged = merge([*specs, *pins, *configured])
    backend = context.plugin_manager.get_cached_solver_backend()
    with tempfile.TemporaryDirectory() as prefix, redirect_stdout(io.StringIO()):
        meta = Path(prefix, "conda-meta")
        meta.mkdir()
        (meta / "history").touch()
        (meta / "pinned").write_text("".join(f"{s}\n" for s in merged if s.name not in wanted), encoding="utf-8")
        solver = backend(prefix, channels, context.subdirs, specs_to_add=[s for s in merged if s.name in wanted])
        try:
            return tuple(solver.solve_final_state())
        except _FAILURES as error:
            raise Unsolvable(without_credentials(str(error).strip())) from None


def merge(specs: Iterable[MatchSpec]) -> list[MatchSpec]:
    """One spec for each name, which matches what all of that name's specs match."""
    by_name = defaultdict(list)
    for spec in specs:
        by_name[spec.name].append(spec)
    try:
        return [MatchSpec.merge(group)[0] for group in by_name.values()]
    except ValueError as error:
        raise Unsolvable(without_credentials(str(error))) from None


def to_package(record: PackageRecord) -> Package:
    dependencies = merge(map(MatchSpec, record.depends))
    return Package(
        name=record.name,
        version=record.version,
        manager="conda",
        url=without_credentials(record.url),
        sha256=record.get("sha256") or None,
        md5=record.get("md5") or None,
        build=record.build,
        size=record.get("size") or None,
        dependencies={spec.name: spec.conda_build_form().partition(" ")[2] for spec in dependencies},
    )
