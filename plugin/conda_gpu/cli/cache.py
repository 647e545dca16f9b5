"""conda gpu-cache, and the cache's part in `conda clean`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

from conda.base.context import context
from conda.reporters import confirm_yn
from conda.utils import human_bytes

from .. import leases
from ..conda_api import settings
from ..environment.cache import pruning
from ..environment.cache.entries import Kind
from ..environment.cache.overview import Described, Overview, overview
from ..environment.cache.pruning import Candidate, total
from ..errors import Refusal
from ..workflows import cache
from . import output

_KINDS: dict[Kind, str] = {
    "wheel": "wheels",
    "conda-package": "conda packages",
    "built": "built wheels",
    "download": "downloads",
    "leftover": "leftovers",
}
#: What each other folder holds. Those that share a title share a row.
_FOLDERS = {
    **dict.fromkeys(pruning.INDEX_FOLDERS, "wheel indexes"),
    "facts-v1": "GPU facts",
    "scans-v1": "GPU facts",
    "sources-v1": "GPU facts",
    "build-logs": "logs of builds",
    "conda-gpu": "an earlier release's cache",
}


def run(args: Namespace) -> int:
    document: dict[str, Any] = {"success": True}
    if args.prune:
        removed = _prune()
        rows = [{"kind": each.entry.kind, "name": each.title, "bytes": each.size} for each in removed]
        document |= {"dry_run": bool(context.dry_run), "removed": rows, "removed_bytes": total(removed)}
    found = overview()
    _show(found)
    return output.result(document | _document(found))


def before_clean(arguments: Mapping[str, Any]) -> None:
    """Do for conda-gpu's cache what `conda clean` is about to do for conda's. conda sees to its own packages."""
    folder = settings.cache_dir_if_any()
    if not folder or not folder.is_dir() or arguments.get("force_pkgs_dirs"):
        return
    kinds: set[Kind] = set()
    if arguments.get("all") or arguments.get("packages"):
        kinds |= {"wheel", "built", "download", "leftover"}
    if arguments.get("tarballs"):
        kinds |= {"download", "leftover"}
    try:
        if kinds:
            _prune(kinds)
    except Refusal as refusal:
        output.warn(refusal.message)
    finally:
        leases.release()
    if (arguments.get("all") or arguments.get("index_cache")) and not context.dry_run:
        pruning.forget_indexes()


def _prune(kinds: set[Kind] | None = None) -> list[Candidate]:
    removed = cache.prune(_confirm, kinds)
    if removed and not context.dry_run and not context.quiet:
        output.say(f"Removed {human_bytes(total(removed))}.", "")
    return removed


def _confirm(found: Sequence[Candidate]) -> None:
    worth_asking = total(found) > 0
    if not context.quiet:
        if not worth_asking:
            output.say("conda-gpu's cache has nothing unused to remove.")
            return
        verb = "Would" if context.dry_run else "Will"
        output.say(f"{verb} remove {human_bytes(total(found))} from conda-gpu's cache that no environment uses.")
        if context.verbosity:
            output.say(*output.table((each.title, human_bytes(each.size)) for each in found if each.size))
    if worth_asking and not context.json and not context.dry_run:
        confirm_yn()


def _show(found: Overview) -> None:
    rows: list[tuple[str, ...]] = [("", "count", "size", "shared with environments", "unused")]
    for kind, title in _KINDS.items():
        entries = [each for each in found.entries if each.kind == kind and each.size]
        if entries:
            sizes = (_size(entries), sum(each.shared for each in entries), _unused(entries))
            rows.append((title, str(len(entries)), *map(_bytes_or_blank, sizes)))
    rows += [(title, "", human_bytes(size), "", "") for title, size in _other_sizes(found).items() if size]
    if len(rows) == 1:
        output.say(f"The cache {found.folder} is empty.")
        return
    output.say(f"The cache is {found.folder}.", "", *output.table(rows), "")
    if context.verbosity:
        output.say(*output.table(_row(each) for each in found.entries if each.size), "")
    output.say(f"It takes {human_bytes(_own_size(found))} beyond the files that environments share.")
    unused, limit = _unused(found.entries), cache.limit()
    if unused:
        output.say(f"No environment uses {human_bytes(unused)}. Remove that with: conda gpu-cache --prune")
    if limit is not None:
        output.say(f"What is unused is removed by itself past {human_bytes(limit)} (plugins.gpu_cache_limit_gb).")


def _row(entry: Described) -> tuple[str, ...]:
    users = ", ".join(prefix.name for prefix in entry.environments)
    notes = {"used": users or "used", "running": "a running command", "unused": "unused"}
    return entry.name, entry.kind, human_bytes(entry.size), notes[entry.state]


def _document(found: Overview) -> dict[str, Any]:
    entries = [
        {
            "kind": each.kind,
            "name": each.name,
            "path": str(each.path),
            "bytes": each.size,
            "shared_bytes": each.shared,
            "state": each.state,
            "environments": list(map(str, each.environments)),
            "last_used": datetime.fromtimestamp(each.last_used, timezone.utc).isoformat(timespec="seconds"),
        }
        for each in found.entries
    ]
    return {
        "folder": str(found.folder),
        "bytes": _size(found.entries) + sum(found.others.values()),
        "own_bytes": _own_size(found),
        "unused_bytes": _unused(found.entries),
        "limit_bytes": cache.limit(),
        "entries": entries,
        "others": [{"path": str(path), "bytes": size} for path, size in found.others.items()],
    }


def _other_sizes(found: Overview) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for path, size in found.others.items():
        title = _FOLDERS.get(path.name, "other records")
        sizes[title] = sizes.get(title, 0) + size
    return sizes


def _size(entries: Sequence[Described]) -> int:
    return sum(each.size for each in entries)


def _unused(entries: Sequence[Described]) -> int:
    return _size([each for each in entries if each.state == "unused"])


def _own_size(found: Overview) -> int:
    return sum(each.size - each.shared for each in found.entries) + sum(found.others.values())


def _bytes_or_blank(size: int) -> str:
    return human_bytes(size) if size else ""
