"""Stores the guard's record in an environment, and writes from it the files that restrict conda, pip and uv."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
from conda import CondaError
from conda.models.match_spec import MatchSpec

from ...errors import Cause, Refusal
from ...lockfile import LOCK_PATH
from ...model import Lock
from . import installers, pins, texts
from .holds import Hold, conda_holds, pip_constraints
from .installers import CONSTRAINTS_PATH

FORMAT = 1
RECORD_PATH = LOCK_PATH.with_name("record.json")
#: The files that the guard shares with the user.
EDITED = (pins.PATH, *installers.PIP_SETTINGS)
#: The most bytes of a record that are read.
RECORD_LIMIT = 1 << 20


@dataclass(frozen=True)
class Record:
    """What the guard needs, so that a plain conda command reads neither the lock nor the driver."""

    #: The name of each framework, as it is typed on a command line.
    frameworks: tuple[str, ...]
    holds: tuple[Hold, ...]
    windows: bool
    lock_sha256: str


class _Header(msgspec.Struct):
    format: int


def install(prefix: Path, lock: Lock, own_builds: Collection[str] = ()) -> None:
    """Guard an environment that was installed from `lock`, but for the user's `own_builds` of some wheels."""
    names = tuple(stack.name for stack in lock.stacks)
    record = Record(names, tuple(conda_holds(lock)), lock.platform.startswith("win-"), _lock_digest(prefix))
    apply(prefix, record)
    texts.write(prefix / CONSTRAINTS_PATH, "".join(f"{line}\n" for line in pip_constraints(lock, own_builds)))
    _write(prefix, record)


def accept_lock(prefix: Path, record: Record) -> None:
    """Take note that the environment's lock was written again. The holds stay as they are."""
    _write(prefix, replace(record, lock_sha256=_lock_digest(prefix)))


def own_files(prefix: Path, *, windows: bool) -> list[Path]:
    """Return the files that `install` writes whole."""
    return [prefix / RECORD_PATH, prefix / CONSTRAINTS_PATH, *installers.files(prefix, windows=windows)]


def lift(prefix: Path) -> None:
    """Remove the guard from an environment."""
    pins.write(prefix, (), _recorded_holds(prefix))
    installers.uninstall(prefix)
    (prefix / RECORD_PATH).unlink(missing_ok=True)
    # The file must stay, because uv fails on a missing file in a shell where the environment is still active.
    if (prefix / CONSTRAINTS_PATH).exists():
        texts.write(prefix / CONSTRAINTS_PATH, "# The guard is lifted.\n")


def read(prefix: Path) -> Record | None:
    """Return the record, or None for an environment with no guard. Refuse a damaged record, or a newer format."""
    path = prefix / RECORD_PATH
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(RECORD_LIMIT))
        # The format is checked first, because a later format may have other keys.
        if msgspec.convert(document, _Header).format > FORMAT:
            raise Refusal(Cause.BAD_INPUT, f"{path} is of a newer format. Update conda-gpu.")
        record = msgspec.convert(document, Record)
        for hold in record.holds:
            spec_of(hold)  # This fails on a range that conda cannot parse.
    except (FileNotFoundError, NotADirectoryError):
        return None
    except Refusal:
        raise
    # conda's parser raises IndexError on an empty range.
    except (OSError, ValueError, IndexError, RecursionError, msgspec.ValidationError, CondaError):
        raise Refusal(Cause.BAD_INPUT, f"{path} is damaged.") from None
    return record


def lock_is_intact(prefix: Path, record: Record) -> bool:
    return _lock_digest(prefix) == record.lock_sha256


def apply(prefix: Path, record: Record) -> None:
    """Update the files that restrict conda, pip and uv. A clone has no pins, and the user may have added some."""
    pins.write(prefix, record.holds, _recorded_holds(prefix))
    installers.install(prefix, windows=record.windows)


def spec_of(hold: Hold) -> MatchSpec:
    if hold.build:
        return MatchSpec(name=hold.name, version=hold.versions, build=hold.build)
    return MatchSpec(name=hold.name, version=hold.versions)


def _write(prefix: Path, record: Record) -> None:
    texts.write(prefix / RECORD_PATH, json.dumps({"format": FORMAT, **asdict(record)}, indent=1) + "\n")


def _recorded_holds(prefix: Path) -> tuple[Hold, ...]:
    with suppress(Refusal):
        record = read(prefix)
        if record:
            return record.holds
    return ()


def _lock_digest(prefix: Path) -> str:
    text = texts.read(prefix / LOCK_PATH).replace("\r\n", "\n")
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
