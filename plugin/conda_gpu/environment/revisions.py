"""Keeps every lock that an environment has had, as numbered revisions.

A revision is a whole lockfile. Its first line is a comment with a summary, so that a listing parses no YAML.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from conda.base.context import context

from .. import lockfile
from ..errors import Refusal
from ..facts.locks import with_serves
from ..inputs.text import read_text
from ..model import Lock, Package
from ..storage import atomic_write
from .changing.clearing import REVISIONS
from .changing.journal import Journal

#: Stands in place of the command for a state that was found, and that no command of ours or conda's made.
FOUND = "found"
_MARK = "# conda-gpu revision: "
_NAME = re.compile(r"(\d{1,9})-conda-lock\.yml", re.ASCII)


class Summary(msgspec.Struct, frozen=True):
    #: Local time, to the second.
    date: str
    #: The conda subcommand, such as `gpu-update` or `install`. Its specs are left out, as they may hold secrets.
    command: str
    #: The version of each package by `MANAGER:NAME`. Its build, or its source's commit, follows after a space.
    packages: dict[str, str]


@dataclass(frozen=True)
class Revision:
    number: int
    path: Path
    #: None if the file's first line is damaged.
    summary: Summary | None


def paths(prefix: Path) -> dict[int, Path]:
    """Return the file of each revision by its number, oldest first."""
    found = {}
    for path in (prefix / REVISIONS).glob("*.yml"):
        if name := _NAME.fullmatch(path.name):
            found[int(name[1])] = path
    return dict(sorted(found.items()))


def read_all(prefix: Path) -> list[Revision]:
    return [Revision(number, path, _summary(path)) for number, path in paths(prefix).items()]


def versions(lock: Lock) -> dict[str, str]:
    """Return a lock's packages as a summary has them."""
    found = {f"{each.manager}:{each.name}": f"{each.version} {_build(each)}".strip() for each in lock.packages}
    return dict(sorted(({f"pip:{each.name}": "source" for each in lock.deferred if each.name} | found).items()))


def keep(journal: Journal, lock: Lock, unrecorded: Lock | None) -> None:
    """Write the revisions for a change that has just written the environment's lock."""
    files = new_files(journal.prefix, lock, unrecorded)
    with journal.writing(map(journal.tree.relative, files)):
        write(files)


def new_files(prefix: Path, lock: Lock, unrecorded: Lock | None) -> dict[Path, bytes]:
    """Return the revision of `lock`, which the environment has just been given, after that of an `unrecorded` state."""
    states = [(lock, _command(), (prefix / lockfile.LOCK_PATH).read_text(encoding="utf-8"))]
    if unrecorded:
        states.insert(0, (unrecorded, FOUND, lockfile.dumps([with_serves(unrecorded)])))
    earlier = paths(prefix)
    number = max(earlier, default=-1)
    latest = _parts(earlier[number])[1] if earlier else None
    files = {}
    for state, command, text in states:
        if text == latest:
            continue
        number += 1
        latest = text
        summary = msgspec.json.encode(Summary(time.strftime("%Y-%m-%d %H:%M:%S"), command, versions(state)))
        files[prefix / REVISIONS / f"{number}-conda-lock.yml"] = f"{_MARK}{summary.decode()}\n{text}".encode()
    return files


def write(files: Mapping[Path, bytes]) -> None:
    for path, content in files.items():
        with atomic_write(path) as draft:
            draft.write_bytes(content)


def _command() -> str:
    arguments = context._argparse_args
    number = arguments.get("gpu_revision")
    return str(arguments.get("cmd")) + ("" if number is None else f" --revision {number}")


def _build(package: Package) -> str:
    commit = package.recipe.commit if package.recipe else None
    return package.build or (commit or "")[:10]


def _summary(path: Path) -> Summary | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(_parts(path)[0].removeprefix(_MARK), type=Summary)
    return None


def _parts(path: Path) -> tuple[str, str]:
    """Return a revision's first line and its lock. Both are empty if the file cannot be read."""
    with suppress(Refusal):
        first, _, rest = read_text(path, limit=lockfile.SIZE_LIMIT).replace("\r\n", "\n").lstrip().partition("\n")
        return first, rest
    return "", ""
