"""Parse the links on an index page, in JSON (PEP 691) or HTML (PEP 503)."""

from __future__ import annotations

import json
import re
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import urljoin

import msgspec

from .addresses import file_name, without_user

_DIGESTS = {"sha256": re.compile(r"[0-9a-fA-F]{64}"), "md5": re.compile(r"[0-9a-fA-F]{32}")}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


class Link(NamedTuple):
    """A file as a page lists it, in plain values that JSON can cache."""

    filename: str
    #: The address may be relative to the page's base.
    href: str
    sha256: str | None = None
    md5: str | None = None
    size: int | None = None
    #: The upload time in ISO 8601, to the second and in UTC.
    uploaded: str | None = None
    requires_python: str | None = None
    yanked: bool = False
    has_metadata: bool = False
    metadata_sha256: str | None = None


class Page(NamedTuple):
    base: str
    links: list[Link]
    etag: str | None = None

    @classmethod
    def from_bytes(cls, data: bytes) -> Page:
        base, links, etag = json.loads(data)
        return cls(base, [Link(*link) for link in links], etag)

    def to_bytes(self) -> bytes:
        return json.dumps(self).encode()


class _JsonFile(msgspec.Struct, rename="kebab", gc=False):
    """A file in a JSON page. A value of the wrong type is dropped later, and does not spoil the page."""

    url: str
    hashes: Any = None
    size: Any = None
    upload_time: Any = None
    requires_python: Any = None
    yanked: Any = None
    #: These two are true, false, or the hashes of the metadata file.
    core_metadata: Any = msgspec.UNSET
    dist_info_metadata: Any = None


class _JsonPage(msgspec.Struct):
    files: list[_JsonFile]


_JSON_PAGE = msgspec.json.Decoder(_JsonPage)


def parse_page(body: bytes, url: str) -> Page:
    """Parse a page in either format. Raise ValueError if it is in neither."""
    # Static mirrors get the content type wrong, so the body decides.
    text = body.decode("utf-8-sig", "replace").lstrip()
    try:
        if text.startswith("{"):
            return Page(url, [_json_link(entry) for entry in _JSON_PAGE.decode(text).files])
        if text and "<" not in text:
            raise ValueError("no markup")
        parser = _AnchorParser()
        parser.feed(text)
        return Page(without_user(urljoin(url, parser.base or "")), parser.links)
    except (KeyError, TypeError, AttributeError, AssertionError, RecursionError, msgspec.MsgspecError) as error:
        raise ValueError("unexpected structure") from error


def _json_link(file: _JsonFile) -> Link:
    metadata = file.dist_info_metadata if file.core_metadata is msgspec.UNSET else file.core_metadata
    if not isinstance(metadata, dict):
        metadata = {} if metadata else None
    yanked = file.yanked not in (None, False)
    return _link(file.url, file.hashes or {}, file.size, file.upload_time, file.requires_python, yanked, metadata)


class _AnchorParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.base: str | None = None
        self.links: list[Link] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        found = dict(attrs)
        href = found.get("href")
        if href and tag == "base" and self.base is None:
            self.base = href
        elif href and tag == "a":
            metadata = found.get("data-core-metadata") or found.get("data-dist-info-metadata") or "false"
            size = found.get("data-size") or ""
            self.links.append(
                _link(
                    href.strip(),
                    {},
                    int(size) if size.isdecimal() else None,
                    found.get("data-upload-time"),
                    found.get("data-requires-python"),
                    "data-yanked" in found,
                    None if metadata == "false" else _pairs(metadata),
                )
            )


def _link(
    href: str,
    hashes: dict[str, Any],
    size: object,
    uploaded: object,
    requires_python: object,
    yanked: bool,
    metadata_hashes: dict[str, Any] | None,
) -> Link:
    """Return a link with only the values that are well formed. `metadata_hashes` is None if there is no such file."""
    href, _, fragment = href.partition("#")
    if fragment:
        hashes = {**_pairs(fragment), **hashes}
    time = _TIME.match(uploaded) if isinstance(uploaded, str) else None
    return Link(
        # A lock keeps only the address, so the name must come from there, as it does for pip.
        file_name(href),
        without_user(href),
        _digest(hashes, "sha256"),
        _digest(hashes, "md5"),
        size if isinstance(size, int) and size > 0 else None,
        time[0] if time else None,
        requires_python if requires_python and isinstance(requires_python, str) else None,
        yanked,
        metadata_hashes is not None,
        _digest(metadata_hashes, "sha256") if metadata_hashes else None,
    )


def _pairs(text: str) -> dict[str, str]:
    """Parse `a=1&b=2`."""
    return {name: value for name, _, value in (pair.partition("=") for pair in text.split("&"))}


def _digest(hashes: dict[str, Any], algorithm: str) -> str | None:
    value = hashes.get(algorithm)
    return value.lower() if isinstance(value, str) and _DIGESTS[algorithm].fullmatch(value) else None
