"""Show an environment's revisions, as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from conda.base.context import context

from ..catalogue.frameworks import framework_of
from ..conda_api import prefixes
from ..environment.differences import in_words
from ..environment.revisions import FOUND, Revision
from ..workflows.going_back import listing
from ..workflows.lock_writing import Moved
from . import output

#: How many of a revision's changes are shown without -v.
_SHOWN = 4


def report(prefix: Path) -> int:
    found = listing(prefix)
    option = prefixes.as_option(prefix)
    if found.revisions:
        rows = [
            _row(revision, moves, is_first=not position) for position, (revision, moves) in enumerate(found.revisions)
        ]
        output.say(*output.table(rows), "")
    if found.since:
        output.say(f"Changed since, and not in the lock: {in_words(found.since)}.")
    if found.revisions:
        output.say(f"To go back: conda gpu-install {option} --revision N")
    else:
        output.say(f"{prefix} has no revisions. The next change by conda-gpu records one of the present state.")
    documents = [_document(revision, moves) for revision, moves in found.revisions]
    since = [{"name": each.name, "from": each.locked, "to": each.installed} for each in found.since]
    return output.result({"success": True, "prefix": str(prefix), "revisions": documents, "unlocked": since})


def _row(revision: Revision, moves: Sequence[Moved], *, is_first: bool) -> list[str]:
    summary = revision.summary
    if summary is None:
        return [str(revision.number), "", "", f"{revision.path} is damaged"]
    if is_first and not context.verbosity:
        changes = f"{len(summary.packages)} packages"
    else:
        words = [_in_words(move) for move in sorted(moves, key=lambda move: not framework_of(move.name))]
        if len(words) > _SHOWN and not context.verbosity:
            words[_SHOWN:] = [f"and {len(words) - _SHOWN} more"]
        changes = ", ".join(words) or "no package changed"
    return [
        str(revision.number),
        summary.date[:16],
        "as found" if summary.command == FOUND else summary.command,
        changes,
    ]


def _in_words(move: Moved) -> str:
    before, after = ((each or "").partition(" ")[0] for each in (move.before, move.after))
    if not (before and after):
        return f"+{move.name} {after}" if after else f"-{move.name} {before}"
    return f"{move.name} {before} -> {after}" if before != after else f"{move.name} {after} (another build)"


def _document(revision: Revision, moves: Sequence[Moved]) -> dict[str, Any]:
    summary = revision.summary
    return {
        "revision": revision.number,
        "date": summary.date if summary else None,
        "command": summary.command if summary else None,
        "lockfile": str(revision.path),
        "changes": [{"name": each.name, "from": each.before, "to": each.after} for each in moves],
    }
