"""Runs before and after conda's own commands, so that they do not damage an environment that conda-gpu made."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from conda import CondaError
from conda.base.context import context
from conda.models.match_spec import MatchSpec

from ..conda_api import channel_variables, prefixes
from ..environment import kernels
from ..environment.changing.target import TargetPrefix
from ..environment.guard import record, texts
from ..errors import Alternative, Cause, Refusal, as_typed
from ..inputs.text import read_text
from ..lockfile import SIZE_LIMIT
from . import output

#: The user's pins and the environment's variables. conda renames by cloning, and a clone has neither file.
_LOST_IN_A_RENAME = ("conda-meta/pinned", "conda-meta/state")
#: The text and the mode that each of those files had before the rename.
_carried: dict[str, tuple[str, int]] = {}


def before_change(prefix: Path) -> None:
    """Recover from a killed conda-gpu command, and refuse to go on while one is running."""
    with TargetPrefix(prefix).claimed():
        pass


def before_reading(prefix: Path) -> None:
    """Warn if a change to the environment is running or was interrupted."""
    warning = TargetPrefix(prefix).unfinished_warning()
    if warning:
        output.warn(warning)


def refuse_locks(files: Iterable[str]) -> None:
    """Refuse a conda-gpu lock as the file of a plain conda command. conda would skip part of it and report success."""
    for name in files:
        text = ""
        with suppress(Refusal):  # conda reports an unreadable file itself.
            text = read_text(os.path.expandvars(name), limit=SIZE_LIMIT)
        if re.search(r"^ +conda_gpu:", text, re.MULTILINE) and re.search(r"^package:", text, re.MULTILINE):
            command = as_typed(["conda", "gpu-create", *prefixes.typed_option(), "--lockfile", name])
            raise Refusal(
                Cause.BAD_INPUT,
                f"{name} is a lock of conda-gpu's. This command would leave out its wheels and its GPU set-up.",
                [Alternative(f"Install it with: {command}")],
            )


def after_create(prefix: Path) -> None:
    """Guard a clone, which has the record and not the pins."""
    with suppress(Refusal, OSError):  # The next solve there reports a damaged record.
        guard = record.read(prefix)
        if guard:
            record.apply(prefix, guard)


def after_change(prefix: Path, typed: Iterable[str] | None) -> None:
    """Update the environment's lock. conda's own work is done, so a failure here is only a warning."""
    from ..workflows.following import follow

    channel_variables.remember()
    try:
        follow(prefix, [MatchSpec(text) for text in typed or ()])
    except (CondaError, OSError) as error:
        reason = error.message if isinstance(error, Refusal) else f"{error}."
        repair = f"`conda gpu-install {prefixes.as_option(prefix)}` repairs the environment and writes its lock again."
        output.warn(f"the lock of {prefix} was not updated. {reason} {repair}")


def before_rename(prefix: Path) -> None:
    """Remember the files that a rename would lose."""
    for name in _LOST_IN_A_RENAME:
        with suppress(FileNotFoundError):
            _carried[name] = texts.read(prefix / name), (prefix / name).stat().st_mode


def after_rename(old: Path, new: Path) -> None:
    """Restore the files that the rename lost, guard the environment again, and update its Jupyter kernels."""
    for name, (text, mode) in _carried.items():
        if text and not (new / name).exists():
            (new / name).touch(mode)
            texts.write(new / name, text)
    after_create(new)
    for folder in kernels.repoint(old, new):
        output.say(f"The Jupyter kernel {folder.name} now starts {new}.")


def after_removal(prefix: Path) -> None:
    if not context.dry_run:
        for folder in kernels.unregister(prefix):
            output.say(f"The Jupyter kernel {folder.name} is removed with its environment.")
