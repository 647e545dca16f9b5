"""Decides which files may be deleted: those that a package's record lists unchanged, and conda-gpu's own."""

from __future__ import annotations

import base64
import csv
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...conda_api.installed import project_of
from ...errors import Refusal
from ...lockfile import LOCK_PATH
from ...wheels import sha256_of
from ..guard import pins, record
from .files import Tree, is_bytecode

#: A file of more bytes than this is hashed only if its modification time says that it may have changed.
_ALWAYS_HASHED = 4 << 20
_BOOKKEEPING = re.compile(
    r"conda-meta/([^/]+\.json|history|created_at)"
    r"|etc/conda-gpu/(record\.json|constraints\.txt)"
    r"|share/conda-gpu/.*"
    r"|.*/(_conda_gpu\w*\.py|conda-gpu[\w-]*\.(pth|R|sh|bat|ps1|fish))"
)


class _Claim(NamedTuple):
    """What a record says of a file."""

    sha256: str | None
    size: int | None
    #: When the record was written, in nanoseconds.
    written: int


class _CondaPath(msgspec.Struct):
    path: str = msgspec.field(name="_path")
    sha256: str | None = None
    sha256_in_prefix: str | None = None
    size_in_bytes: int | None = None
    prefix_placeholder: str | None = None


class _CondaPaths(msgspec.Struct):
    paths: list[_CondaPath] = []


class _CondaRecord(msgspec.Struct):
    files: list[str] = []
    paths_data: _CondaPaths = msgspec.field(default_factory=_CondaPaths)


class Ownership:
    """The records of an environment as they are now. A damaged record claims nothing."""

    def __init__(self, prefix: Path, own_builds: Collection[str] = ()) -> None:
        """`own_builds` names the Python packages that cannot be downloaded again. Their files are the user's."""
        self._claims: dict[str, list[_Claim]] = defaultdict(list)
        self._own_builds = own_builds
        #: Every path that a record lists.
        self.listed: list[str] = []
        for file in prefix.glob("conda-meta/*.json"):
            with suppress(OSError, msgspec.DecodeError):
                self._read_conda_record(file)
        for info in dist_infos(prefix):
            with suppress(OSError, csv.Error):
                self._read_wheel_record(info, Tree(prefix))
        self._lock_is_ours = False
        with suppress(Refusal, OSError):
            guard = record.read(prefix)
            self._lock_is_ours = record.lock_is_intact(prefix, guard) if guard else True

    def may_delete(self, path: str, file: str) -> bool:
        """Tell whether `file`, which stood at `path` below the prefix, holds nothing of the user's."""
        if is_bytecode(path) or _BOOKKEEPING.fullmatch(path):
            return True
        if path == str(LOCK_PATH):
            return self._lock_is_ours
        with suppress(OSError):
            if path == pins.PATH:
                return not pins.has_users_text(Path(file))
            return any(_is_unchanged(file, claim) for claim in self._claims.get(os.path.normcase(path), ()))
        return False

    def _claim(self, path: str, claim: _Claim | None) -> None:
        self.listed.append(path)
        if claim:
            self._claims[os.path.normcase(path)].append(claim)

    def _read_conda_record(self, file: Path) -> None:
        content = msgspec.json.decode(file.read_bytes(), type=_CondaRecord)
        written = file.stat().st_mtime_ns
        described = {each.path: each for each in content.paths_data.paths}
        for path in content.files:
            # A noarch package describes its files by their paths in the archive.
            entry = described.get(path) or described.get(f"site-packages/{path.partition('site-packages/')[2]}")
            if not entry:
                claim = _Claim(None, None, written)
            elif entry.prefix_placeholder:
                claim = _Claim(entry.sha256_in_prefix, None, written)
            else:
                claim = _Claim(entry.sha256_in_prefix or entry.sha256, entry.size_in_bytes, written)
            self._claim(posixpath.normpath(path), claim)

    def _read_wheel_record(self, info: Path, tree: Tree) -> None:
        own = project_of(info) in self._own_builds
        written = (info / "RECORD").stat().st_mtime_ns
        site = tree.relative(info.parent)
        for path, digest, size in wheel_record(info, tree):
            claim = _Claim(_as_hex(digest), int(size) if size.isdecimal() else None, written)
            if not path.startswith(site):  # conda rewrites a script's first line in a clone, and keeps its time.
                claim = _Claim(None, None, written)
            self._claim(path, None if own else claim)


def site_folders(prefix: Path) -> list[Path]:
    """Return every site-packages, an earlier Python's too."""
    found = [*prefix.glob("lib/python*/site-packages"), *prefix.glob("Lib/site-packages")]
    return [folder for folder in found if not folder.parent.is_symlink()]


def dist_infos(prefix: Path) -> list[Path]:
    return [info for folder in site_folders(prefix) for info in folder.glob("*.dist-info")]


def wheel_record(info: Path, tree: Tree) -> Iterator[tuple[str, str, str]]:
    """Yield the path from the prefix, the hash and the size of each file in an installed wheel's RECORD."""
    site = tree.relative(info.parent)
    with (info / "RECORD").open(encoding="utf-8", errors="replace", newline="") as file:
        for row in filter(None, csv.reader(file)):
            name, digest, size = [*row, "", ""][:3]
            with suppress(ValueError):  # On another drive.
                path = tree.relative(name) if os.path.isabs(name) else f"{site}/{name}"
                yield posixpath.normpath(path.replace(os.sep, "/")), digest, size


def _as_hex(digest: str) -> str | None:
    kind, _, value = digest.partition("=")
    if kind == "sha256" and re.fullmatch(r"[\w-]{43}=?", value, re.ASCII):
        return base64.urlsafe_b64decode(value + "==").hex()
    return None


def _is_unchanged(file: str, claim: _Claim) -> bool:
    status = os.lstat(file)
    untouched = status.st_mtime_ns <= claim.written
    if not stat.S_ISREG(status.st_mode):
        return untouched
    if claim.sha256 and (status.st_size <= _ALWAYS_HASHED or not untouched):
        return sha256_of(Path(file)) == claim.sha256
    return untouched and claim.size in (None, status.st_size)
