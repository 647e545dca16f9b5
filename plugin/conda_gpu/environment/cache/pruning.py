"""Remove entries from the cache, and never one that an environment or a running command uses."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ... import leases
from ...conda_api import cache_users, disk, settings
from ...errors import Cause, Refusal
from .entries import TRASH, Entry, entries
from .usage import Usage

#: What is known of wheel indexes. `conda clean --index-cache` removes these.
INDEX_FOLDERS = ("listings-v1", "metadata-v1", "contents-v1", "hashes-v1")


@dataclass(frozen=True)
class Candidate:
    """An entry to remove. It stays after all if it has been used since `last_used`."""

    entry: Entry
    title: str
    size: int
    last_used: float


def unused() -> list[Candidate]:
    """Return the entries that nothing uses."""
    candidates, usage = _candidates()
    return [each for each in candidates if not usage.is_used(each.entry)]


def past_limit(limit: float) -> list[Candidate]:
    """Return the leftovers, and the unused entries that exceed `limit` bytes. The most recently used ones stay.

    Built wheels go last, because one may have taken hours. What this command used stays, for the next try if it failed.
    """
    candidates, usage = _candidates()
    leftovers = [each for each in candidates if each.entry.kind == "leftover"]
    rest = [each for each in candidates if each.entry.kind != "leftover"]
    if total(rest) <= limit:  # This spares looking at every file, which is slow on a network disk.
        return leftovers
    rest = [each for each in rest if not usage.is_used(each.entry)]
    excess = total(rest) - limit
    own = leases.of_this_command()
    evicted = []
    for candidate in sorted(rest, key=lambda each: (each.entry.kind == "built", each.last_used)):
        if excess > 0 and candidate.entry.key not in own:
            evicted.append(candidate)
            excess -= candidate.size
    return [*leftovers, *evicted]


def total(candidates: Iterable[Candidate]) -> int:
    return sum(each.size for each in candidates)


def leased() -> set[str]:
    """Return the keys of the entries that other commands use at this moment."""
    if not settings.cache_dir().is_dir():
        return set()
    with _keeping_others_out() as keys:
        return keys


def remove(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Remove the entries that are still unused, and return them.

    Each is first moved into the trash, so that no command ever sees a part of one.
    """
    if not candidates:
        return []
    removed = []
    with _trash() as trash, _keeping_others_out() as in_use:
        for number, candidate in enumerate(candidates):
            entry = candidate.entry
            if entry.key in in_use or entry.last_used() != candidate.last_used:
                continue
            with suppress(OSError):  # It may belong to another user, or be open on Windows.
                entry.path.rename(trash / str(number))
                removed.append(candidate)
                if entry.kind == "conda-package":
                    entry.stamp.unlink()
    cache_users.forget_removed()
    return removed


def forget_indexes() -> None:
    """Remove what is known of wheel indexes. A running command fetches again what it then misses."""
    for name in INDEX_FOLDERS:
        disk.delete(settings.cache_dir() / name)


def _candidates() -> tuple[list[Candidate], Usage]:
    """Return the entries that neither another command nor a known environment has, and what environments use."""
    # The order matters. A command that ends after the leases are read has written its environment's lock by then.
    found = [(entry, entry.last_used()) for entry in entries()]
    in_use = leased()
    usage = Usage()
    free = [(entry, used) for entry, used in found if entry.key not in in_use and not usage.environments(entry)]
    return [Candidate(entry, entry.title(), entry.size(), used) for entry, used in free], usage


@contextmanager
def _keeping_others_out() -> Iterator[set[str]]:
    cache = settings.cache_dir()
    try:
        with leases.of_other_commands(cache) as keys:
            yield keys
    except leases.CANNOT_LOCK as error:
        raise _cannot_change(cache, error) from None


@contextmanager
def _trash() -> Iterator[Path]:
    """Yield a new folder, and delete it afterwards with all that was moved into it."""
    cache = settings.cache_dir()
    folder = cache / TRASH / uuid.uuid4().hex[:12]
    leases.take(cache, [folder.name])
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise _cannot_change(cache, error) from None
    try:
        yield folder
    finally:
        disk.delete(folder)


def _cannot_change(cache: Path, error: Exception) -> Refusal:
    reason = getattr(error, "strerror", None) or error
    return Refusal(Cause.BAD_INPUT, f"Cannot lock or change the cache {cache}: {str(reason).rstrip('.')}.")
