"""End each command by evicting from the cache. Every command imports this, so the work is imported only if needed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from conda import CondaError
from conda.base.context import context
from conda.utils import human_bytes

from .. import leases
from . import output


@contextmanager
def evicting() -> Iterator[None]:
    """Run a command. If it used the cache and reached its end, bring the cache within its limit."""
    try:
        yield
        if leases.of_this_command() and not context.dry_run:
            _evict()
    finally:
        leases.release()


def _evict() -> None:
    from ..workflows import cache

    try:
        evicted = cache.evict()
    except (CondaError, OSError) as error:  # The command's own work is done, so this is no failure of it.
        output.warn(f"The cache was not brought within its limit. {str(error).strip()}")
        return
    if evicted and not context.quiet:
        size = human_bytes(sum(each.size for each in evicted))
        output.say(f"The cache was past its limit. Removed {size} that no environment uses.")
