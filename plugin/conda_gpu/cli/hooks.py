"""What conda-gpu does during conda's own solves."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from conda.base.context import context
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord

from ..conda_api import prefixes, settings
from ..conda_api.index import ChannelIndex
from ..conda_api.solve_hooks import errors_take_hints
from ..environment.guard import record, veto
from ..errors import Alternative, Cause, Refusal, as_typed
from . import output

#: The solve under way, for explaining its failure.
_pending: list[tuple[Path, record.Record, Collection[MatchSpec]]] = []


def before_solve(prefix: Path, add: Collection[MatchSpec], remove: Collection[MatchSpec]) -> None:
    if not (guard := _guard(prefix)):
        return
    if not context.dry_run:
        with suppress(OSError):  # A read-only environment cannot be changed anyway.
            record.bind(prefix, guard)
    _pending[:] = [(prefix, guard, add)]
    reason = veto.by_request(guard.holds, add, remove)
    # An older conda gives no chance to speak after a failed solve, so there the channels are read beforehand.
    if reason := reason or (None if errors_take_hints() else _blocked(guard, add)):
        raise _refusal(prefix, guard, reason, add)


def after_solve(prefix: Path, unlink: Sequence[PackageRecord], link: Sequence[PackageRecord]) -> None:
    add = _pending.pop()[2] if _pending else ()
    if (guard := _guard(prefix)) and (reason := veto.by_solution(guard.holds, unlink, link)):
        raise _refusal(prefix, guard, reason, add)


def hints(error: BaseException) -> Iterator[str]:
    """Puts a failed solve in terms of the stack."""
    for prefix, guard, add in () if isinstance(error, Refusal) else _pending:
        if reason := _blocked(guard, add):
            yield str(_refusal(prefix, guard, reason, add))


def advise(prefix: Path, link: Sequence[PackageRecord]) -> None:
    """One warning, for an environment with no guard. The driver is asked only from here on."""
    from ..machine import detect
    from ..workflows.plain_solves import problems

    if context.subdir != prefixes.native_platform() or context.plugins.gpu_warnings is False:
        return
    try:
        machine = detect()
    except Refusal as broken:
        problem, spec = broken.message.rstrip("."), ""
    else:
        # The variable with no card beside it says that the environment is meant for another machine.
        if not machine.gpus and os.environ.get("CONDA_OVERRIDE_CUDA"):
            return
        problem, spec = next(problems(machine, link), ("", ""))
    if problem:
        command = "gpu-install" if (prefix / "conda-meta" / "history").exists() else "gpu-create"
        line = " ".join(filter(None, ["conda", command, prefixes.as_option(prefix), spec]))
        output.warn(
            f"{problem}. `{line}` picks what fits. `conda config --set plugins.gpu_warnings false` ends these warnings."
        )


@cache
def _guard(prefix: Path) -> record.Record | None:
    if context.ignore_pinned:
        return None
    mend = f"`conda gpu-install {prefixes.as_option(prefix)}` writes it again."
    try:
        guard = record.read(prefix)
        if guard and not record.lock_is_intact(prefix, guard):
            output.warn(f"the lock of {prefix} is damaged or was edited. {mend}")
    except (Refusal, OSError) as error:
        output.warn(f"{error} Only the pins guard the GPU stack now. {mend}")
        return None
    return guard


def _blocked(guard: record.Record, add: Collection[MatchSpec]) -> str | None:
    with suppress(Refusal):  # Unreadable channels are conda's to report.
        return veto.by_dependencies(guard.holds, add, ChannelIndex(settings.channels()))
    return None


def _refusal(prefix: Path, guard: record.Record, reason: str, add: Iterable[MatchSpec]) -> Refusal:
    specs = [spec.original_spec_str or str(spec) for spec in sorted(add, key=str)]
    # Naming a framework sets its version free to move.
    specs = [*(name for name in guard.frameworks if not any(spec.startswith(name) for spec in specs)), *specs]
    command = f"conda gpu-install {prefixes.as_option(prefix)}"
    return Refusal(
        Cause.GUARDED,
        reason,
        [
            Alternative(f"`{command} {as_typed(specs)}` changes the stack as a whole, if one fits."),
            Alternative(f"`{command} --lift-guard` lets conda do as it likes."),
        ],
    )
