"""The pip half of conda-lock's locks, where a package may be a repository, a folder or an archive."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from ..model import Deferred
from ..scrubbing import scrubbed

_REMOTE = re.compile(r"((git|hg|svn|bzr)\+(https?|ssh|git|file)|https?)://[^\s\x00-\x1f]+")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def normalised(address: str, folder: Path) -> str:
    """Return an address in the form that pip reads. `folder` holds the lock."""
    if not address.startswith("file:"):
        # git's short form, as in git@example.org:team/tool.git.
        return re.sub(r"^git\+([\w.-]+@[\w.-]+):", r"git+ssh://\1/", address)
    # conda-lock puts `file://` before a path as it is, even a relative one.
    location, mark, fragment = re.sub(r"^file:(//(localhost(?=/))?)?", "", address).partition("#")
    path = Path(os.path.normpath(folder.absolute() / url2pathname(location)))
    return path.as_uri() + mark + fragment


def version_in_filename(name: str, address: str) -> str | None:
    """Return the version if the address is that of a wheel, or of a source release as an index names it."""
    if not address.startswith(("http://", "https://", "file://")) or "subdirectory=" in address:
        return None
    filename = unquote(urlsplit(address).path.rpartition("/")[2])
    for parse in (parse_wheel_filename, parse_sdist_filename):
        with suppress(ValueError):
            project, version = parse(filename)[:2]
            if project == canonicalize_name(name):
                return str(version)
    return None


def hashes_in(address: str) -> dict[str, str]:
    """Return the hashes in an address's fragment, as in `#sha256=DIGEST`."""
    stated = parse_qs(urlsplit(address).fragment)
    return {kind: stated[kind][0] for kind in ("sha256", "md5") if kind in stated}


def built_by_pip(name: str, address: str, hashes: dict[str, str]) -> Deferred:
    """Return a repository, a folder or an archive as a requirement that is held to its commit or its hash."""
    name = canonicalize_name(name)
    if address.startswith("file:"):
        return Deferred(name, url2pathname(urlsplit(address).path), locked=True)
    if not _REMOTE.fullmatch(address):
        raise ValueError(f"{name} has no address that pip can install")
    if address.startswith("git+"):
        address = at_commit(address, hashes.get("sha256", ""))
    elif address.startswith("http") and not hashes_in(address):
        address = _with_hash(name, address, hashes)
    return Deferred(name, scrubbed(address), locked=True, written=address)


def at_commit(address: str, commit: str) -> str:
    """Put the commit, which conda-lock stores as the sha256, in place of a branch or a tag."""
    if not _COMMIT.fullmatch(commit):
        return address
    path = urlsplit(address).path
    start, _, end = address.rpartition(path)
    repository = path.rpartition("@")[0] or path
    return f"{start}{repository}@{commit}{end}"


def _with_hash(name: str, address: str, hashes: dict[str, str]) -> str:
    for kind in ("sha256", "md5"):
        if digest := hashes.get(kind):
            if not re.fullmatch(r"[0-9a-fA-F]+", digest):
                raise ValueError(f"{digest[:200]!r} is no {kind} for {name}")
            separator = "&" if "#" in address else "#"
            return f"{address}{separator}{kind}={digest.lower()}"
    return address
