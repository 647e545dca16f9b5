"""gpu-cache, the cache's part in `conda clean`, and the eviction that ends every command that used the cache."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from conda.base.context import context

from ..environment.cache import pruning
from ..environment.cache.entries import Kind
from ..environment.cache.pruning import Candidate

GIB = 1 << 30


def limit() -> int | None:
    """Return how many bytes of unused entries the cache may keep, or None for no limit."""
    gigabytes: float = context.plugins.gpu_cache_limit_gb
    return int(gigabytes * GIB) if 0 <= gigabytes < float("inf") else None


def prune(confirm: Callable[[Sequence[Candidate]], None], kinds: Collection[Kind] | None = None) -> list[Candidate]:
    """Remove what nothing uses, or only the entries of some kinds. Return what went, or would go in a dry run."""
    found = [each for each in pruning.unused() if kinds is None or each.entry.kind in kinds]
    confirm(found)
    return found if context.dry_run else pruning.remove(found)


def evict() -> list[Candidate]:
    """Bring the cache within its limit. Return the entries that went, except leftovers."""
    allowed = limit()
    removed = pruning.remove(pruning.past_limit(float("inf") if allowed is None else allowed))
    return [each for each in removed if each.entry.kind != "leftover"]
