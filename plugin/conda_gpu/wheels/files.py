"""Describe a wheel or an sdist, and parse its file name."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from packaging.utils import canonicalize_name
from packaging.version import Version

#: A safe file name has no separator, drive or leading dot, so it cannot lead out of a folder.
SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+!-]{0,254}")
_SDIST = re.compile(r"(.+?)-(\d[^-]*(?:-\d+)?)\.(?:tar\.gz|tar\.bz2|tgz|zip)")

canonical = lru_cache(maxsize=4096)(canonicalize_name)


@dataclass(frozen=True)
class DistFile:
    #: The package's canonical name.
    name: str
    version: Version
    filename: str
    #: The address never holds credentials.
    url: str
    sha256: str | None = None
    md5: str | None = None
    size: int | None = None
    uploaded: datetime | None = None
    #: Requires-Python as the listing gives it. If the listing has none, the file's own metadata still may.
    requires_python: str | None = None
    yanked: bool = False
    #: The listing offers the metadata as a file of its own (PEP 658), perhaps with a hash.
    has_metadata: bool = False
    metadata_sha256: str | None = None

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")


def project_and_version(filename: str) -> tuple[str, str] | None:
    """Return the canonical name and the unparsed version of a wheel or an sdist, or None for another file."""
    if not SAFE_NAME.fullmatch(filename):
        return None
    if filename.endswith(".whl"):
        parts = filename.split("-")
        return (canonical(parts[0]), parts[1]) if len(parts) in (5, 6) else None
    sdist = _SDIST.fullmatch(filename)
    return (canonical(sdist[1]), sdist[2]) if sdist else None


def wheel_tag(filename: str) -> str | None:
    return "-".join(filename[:-4].split("-")[-3:]) if filename.endswith(".whl") else None


def build_number(filename: str) -> int:
    """Return the number in a wheel's build tag, or -1 if it has none. A higher number replaces a lower one."""
    parts = filename.split("-")
    digits = re.match(r"\d+", parts[2]) if len(parts) == 6 else None
    return int(digits[0]) if digits else -1
