"""Distribution files, and what their names say."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from packaging.utils import canonicalize_name
from packaging.version import Version

#: No separator, drive or leading dot, so such a name cannot lead out of a folder.
SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+!-]{0,254}")
_SDIST = re.compile(r"(.+?)-(\d[^-]*(?:-\d+)?)\.(?:tar\.gz|tar\.bz2|tgz|zip)")

canonical = lru_cache(maxsize=4096)(canonicalize_name)


@dataclass(frozen=True)
class DistFile:
    #: Canonical.
    name: str
    version: Version
    filename: str
    #: Never holds credentials.
    url: str
    sha256: str | None = None
    md5: str | None = None
    size: int | None = None
    uploaded: datetime | None = None
    #: As the listing gives it. Where it gives none, the file's own metadata still may.
    requires_python: str | None = None
    yanked: bool = False
    #: The listing offers the metadata as a file of its own (PEP 658), perhaps with a hash.
    has_metadata: bool = False
    metadata_sha256: str | None = None

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")


def project_and_version(filename: str) -> tuple[str, str] | None:
    """The canonical name and unparsed version of a wheel or sdist; None for any other file."""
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
    """A rebuilt wheel has a build tag, and replaces the one without."""
    parts = filename.split("-")
    digits = re.match(r"\d+", parts[2]) if len(parts) == 6 else None
    return int(digits[0]) if digits else -1
