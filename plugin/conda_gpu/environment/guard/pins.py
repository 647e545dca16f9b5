"""Reads and writes the guard's block in conda-meta/pinned, which both conda and mamba obey."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from conda import CondaError
from conda.models.match_spec import MatchSpec

from ...catalogue.ranges import ANY, NONE, intersect, overlap
from . import texts
from .holds import Hold

PATH = "conda-meta/pinned"
# mamba allows no comments in that file, so the markers around the block are bans on packages that do not exist.
_BEGIN = "conda-gpu-pins-begin <0a0"
_END = "conda-gpu-pins-end <0a0"
_BLOCK = re.compile(rf"^{_BEGIN}\r?$.*?^{_END}\r?$\n?", re.DOTALL | re.MULTILINE)


def pinned_names(prefix: Path) -> set[str]:
    """Return the names in our block, including its two markers."""
    return {line.split()[0] for line in _lines_in_block(texts.read(prefix / PATH))}


def has_users_text(file: Path) -> bool:
    """Tell whether a file of pins has anything outside our block."""
    return bool(_BLOCK.sub("", texts.read(file)).strip())


def user_pins(prefix: Path) -> list[MatchSpec]:
    pins = []
    for line in map(str.strip, _BLOCK.sub("", texts.read(prefix / PATH)).splitlines()):
        if line and not line.startswith("#"):
            with suppress(CondaError):  # conda reports a bad line itself.
                pins.append(MatchSpec(line))
    return pins


def write(prefix: Path, holds: Sequence[Hold], earlier: Sequence[Hold] = ()) -> None:
    """Write our block at the end of the file. A user's limit on a held name is repeated in the block.

    That is because conda keeps only the last line of each name. A line that the user typed into the block is moved out
    of it. `earlier` are the holds from which the present block was written.
    """
    text = texts.read(prefix / PATH)
    added = []
    if earlier:
        ours = {hold.name for hold in (*holds, *earlier)} | {_BEGIN.split()[0], _END.split()[0]}
        added = [line for line in _lines_in_block(text) if line.split()[0] not in ours]
    theirs = {pin.name: pin for pin in user_pins(prefix)}
    block = list(filter(None, (_line(hold, theirs.get(hold.name)) for hold in holds)))
    if block:
        added += [_BEGIN, *block, _END]
    text = _BLOCK.sub("", text)
    if added and text and not text.endswith("\n"):
        text += "\n"
    texts.write(prefix / PATH, text + "".join(f"{line}\n" for line in added))


def _lines_in_block(text: str) -> list[str]:
    return [line for line in "".join(_BLOCK.findall(text)).splitlines() if line.strip()]


def _line(hold: Hold, user_pin: MatchSpec | None) -> str | None:
    """Return the pin for a hold, narrowed by the user's pin of that name. Return None if no line is to be written."""
    if hold.versions == ANY:
        return None
    versions = hold.versions
    build = hold.build
    if user_pin and versions != NONE:
        versions = intersect(versions, str(user_pin.version or ANY))
        # A pin with only a name freezes the package, which is stricter than our pin.
        if user_pin.is_name_only_spec or not overlap(versions):
            return None
        build = build or user_pin.get_raw_value("build")
    return " ".join(filter(None, [hold.name, versions, build]))
