"""The guard's block in conda-meta/pinned, which binds conda and mamba."""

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
# mamba takes no comments in that file, so the block's ends are bans on packages that do not exist.
_BEGIN, _END = "conda-gpu-pins-begin <0a0", "conda-gpu-pins-end <0a0"
_BLOCK = re.compile(rf"^{_BEGIN}\r?$.*?^{_END}\r?$\n?", re.DOTALL | re.MULTILINE)


def pinned_names(prefix: Path) -> set[str]:
    blocks = _BLOCK.findall(texts.read(prefix / PATH))
    return {line.split()[0] for block in blocks for line in block.splitlines() if line.strip()}


def has_users_text(file: Path) -> bool:
    return bool(_BLOCK.sub("", texts.read(file)).strip())


def user_pins(prefix: Path) -> list[MatchSpec]:
    pins = []
    for line in map(str.strip, _BLOCK.sub("", texts.read(prefix / PATH)).splitlines()):
        if line and not line.startswith("#"):
            with suppress(CondaError):  # conda reports a bad line itself.
                pins.append(MatchSpec(line))
    return pins


def write(prefix: Path, holds: Sequence[Hold], earlier: Sequence[Hold] = ()) -> None:
    """Put our block last, with the user's limit on a name repeated in it: conda keeps only a name's last line.

    A line that the user typed into the block is moved out of it. `earlier` are the holds that wrote that block.
    """
    text = texts.read(prefix / PATH)
    ours = {hold.name for hold in (*holds, *earlier)} | {_BEGIN.split()[0], _END.split()[0]}
    inside = [line for block in _BLOCK.findall(text) for line in block.splitlines() if line.strip()]
    strays = [line for line in inside if line.split()[0] not in ours] if earlier else []
    theirs = {pin.name: pin for pin in user_pins(prefix)}
    block = list(filter(None, (_line(hold, theirs.get(hold.name)) for hold in holds)))
    added = [*strays, _BEGIN, *block, _END] if block else strays
    text = _BLOCK.sub("", text)
    if added and text and not text.endswith("\n"):
        text += "\n"
    texts.write(prefix / PATH, text + "".join(f"{line}\n" for line in added))


def _line(hold: Hold, users: MatchSpec | None) -> str | None:
    if hold.versions == ANY:
        return None
    versions, build = hold.versions, hold.build
    if users and versions != NONE:
        versions = intersect(versions, str(users.version or ANY))
        # A bare name holds a package where it is, which is stricter than we are.
        if users.is_name_only_spec or not overlap(versions):
            return None
        build = build or users.get_raw_value("build")
    return " ".join(filter(None, [hold.name, versions, build]))
