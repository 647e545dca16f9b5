"""Hold a project's list of files, and decode it one version at a time.

grpcio lists over ten thousand files, and a plan looks at a few dozen of them.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from urllib.parse import urljoin

from packaging.version import Version

from .addresses import is_local
from .files import DistFile, project_and_version
from .pages import Link, Page


@dataclass(frozen=True)
class Listing:
    """One project's files at one source."""

    base: str = ""
    etag: str | None = None
    #: Each version as the file names spell it, with the time of its first upload.
    uploads: dict[str, str | None] = field(default_factory=dict)
    #: Each version's links, as one line of JSON.
    lines: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, page: Page) -> Listing:
        """Return the listing of the files of project `name` on a page."""
        # A remote page must not name files on this computer.
        schemes = ("http", "https", "file") if is_local(page.base) else ("http", "https")
        links_by_version: dict[str, list[Link]] = {}
        for link in page.links:
            scheme, colon, _ = link.href.partition("/")[0].partition(":")
            parsed = project_and_version(link.filename)
            if parsed and parsed[0] == name and (not colon or scheme.lower() in schemes):
                links_by_version.setdefault(parsed[1], []).append(link)
        uploads = {}
        lines = {}
        for version, links in links_by_version.items():
            uploads[version] = min((link.uploaded for link in links if link.uploaded), default=None)
            lines[version] = json.dumps(links, separators=(",", ":")).encode()
        return cls(page.base, page.etag, uploads, lines)

    @classmethod
    def from_bytes(cls, data: bytes) -> Listing:
        header, *lines = data.split(b"\n")
        base, etag, uploads = json.loads(header)
        return cls(base, etag, uploads, dict(zip(uploads, lines, strict=True)))

    def to_bytes(self) -> bytes:
        return b"\n".join([json.dumps([self.base, self.etag, self.uploads]).encode(), *self.lines.values()])


class Project:
    """One project's files at every source. Where two sources hold the same file name, the first wins."""

    def __init__(self, name: str, listings: list[Listing]) -> None:
        self.name = name
        self._spellings: dict[Version, list[tuple[Listing, str]]] = {}
        self._links: dict[Version, list[tuple[str, Link]]] = {}
        for listing in listings:
            for text in listing.uploads:
                # Releases from before PEP 440 cannot be compared, so nothing can ask for them.
                with suppress(ValueError):
                    self._spellings.setdefault(Version(text), []).append((listing, text))
        self.versions = tuple(sorted(self._spellings, reverse=True))

    def uploaded(self, version: Version) -> datetime | None:
        """Return when the version's first file was uploaded."""
        times = (listing.uploads[text] for listing, text in self._spellings[version])
        return _parse_time(min(filter(None, times), default=None))

    def links(self, version: Version, *, namesakes: bool = False) -> Iterator[tuple[str, Link]]:
        """Yield each link of the version, with the address that it is relative to.

        A file name is yielded only once, unless `namesakes` is set.
        """
        seen = set()
        for base, link in self._decoded(version):
            if namesakes or link.filename not in seen:
                seen.add(link.filename)
                yield base, link

    def _decoded(self, version: Version) -> list[tuple[str, Link]]:
        if version not in self._links:
            self._links[version] = [
                (listing.base, Link._make(link))
                for listing, text in self._spellings.get(version, ())
                for link in json.loads(listing.lines[text])
            ]
        return self._links[version]

    def file(self, version: Version, base: str, link: Link) -> DistFile | None:
        """Return the file that a link names, or None if its address is malformed."""
        try:
            url = urljoin(base, link.href)
        except ValueError:
            return None
        return DistFile(
            self.name,
            version,
            link.filename,
            url,
            link.sha256,
            link.md5,
            link.size,
            _parse_time(link.uploaded),
            link.requires_python,
            link.yanked,
            link.has_metadata,
            link.metadata_sha256,
        )


def _parse_time(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=timezone.utc) if text else None
    except ValueError:
        return None
