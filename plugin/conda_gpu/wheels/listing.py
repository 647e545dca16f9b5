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

import msgspec
from packaging.version import Version

from .addresses import is_local
from .files import DistFile, project_and_version, wheel_tag
from .pages import Link, Page
from .target import Target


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
            lines[version] = msgspec.json.encode(links)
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
        self._suitable: dict[tuple[Version, Target, bool], list[tuple[int, DistFile]]] = {}
        self._tags: dict[Version, set[str]] = {}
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

    def tags(self, version: Version) -> set[str]:
        """Return the tags of the version's wheels, such as `py3-none-any`."""
        if version not in self._tags:
            self._tags[version] = set(filter(None, (wheel_tag(link.filename) for _, link in self._decoded(version))))
        return self._tags[version]

    def suitable(self, version: Version, target: Target, *, namesakes: bool) -> list[tuple[int, DistFile]]:
        """Return the version's wheels that suit the target as far as the listing tells, each with its tag's rank."""
        key = (version, target, namesakes)
        if key not in self._suitable:
            ranks = {tag: rank for tag in self.tags(version) if (rank := target.rank(tag)) is not None}
            found = []
            # Most versions that a search looks at have no wheel for its Python.
            for base, link in self.links(version, namesakes=namesakes) if ranks else ():
                tag = wheel_tag(link.filename)
                if tag in ranks and target.admits(link.requires_python) and (file := self.file(version, base, link)):
                    found.append((ranks[tag], file))
            self._suitable[key] = found
        return self._suitable[key]

    def _decoded(self, version: Version) -> list[tuple[str, Link]]:
        if version not in self._links:
            self._links[version] = [
                (listing.base, Link._make(link))
                for listing, text in self._spellings.get(version, ())
                for link in msgspec.json.decode(listing.lines[text])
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
