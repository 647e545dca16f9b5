"""Read listings from indexes and find-links locations, remote or local."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import quote, urlsplit

from ..errors import Alternative, Cause, Refusal
from ..storage import Cache
from .addresses import is_local, local_path, without_user
from .background import Background
from .listing import Listing
from .pages import Link, Page, parse_page
from .settings import IndexSettings
from .transport import Failure, Transport, read_body

log = logging.getLogger(__name__)

MAX_AGE_SECONDS = 600
MAX_PAGE_BYTES = 128 * 2**20
_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_NOT_A_PAGE = "its answer is not a list of files"
#: The cache entry that records an answer of HTTP 403.
_FORBIDDEN = b"forbidden"
#: NVIDIA's nvidia-pyindex package wrote this host into pip.conf as an extra index. NVIDIA has since closed it.
_RETIRED_HOST = "pypi.ngc.nvidia.com"


@dataclass(frozen=True)
class Source:
    #: The address has no credentials.
    url: str
    #: The pip setting that names the source, or "vendor" for a framework's own index.
    setting: Literal["index-url", "extra-index-url", "find-links", "vendor"]


def sources_of(settings: IndexSettings) -> tuple[Source, ...]:
    """Return the configured sources, in order of preference."""
    sources = []
    if not settings.no_index:
        sources.append(Source(without_user(settings.index_url).rstrip("/"), "index-url"))
        extra_urls = [url for url in settings.extra_index_urls if not _is_retired(url)]
        sources += [Source(without_user(url).rstrip("/"), "extra-index-url") for url in extra_urls]
    sources += [Source(without_user(url), "find-links") for url in settings.find_links]
    return tuple(sources)


def retired_index_warnings(settings: IndexSettings) -> list[str]:
    if settings.no_index or not any(map(_is_retired, settings.extra_index_urls)):
        return []
    return [
        f"The extra wheel index at {_RETIRED_HOST} is skipped, because NVIDIA has closed it. "
        "The nvidia-pyindex package put it in pip's settings. `pip config debug` shows the file to remove it from."
    ]


def _is_retired(url: str) -> bool:
    return urlsplit(url).hostname == _RETIRED_HOST


class ListingReader:
    def __init__(self, transport: Transport, cache: Cache, background: Background) -> None:
        self._transport = transport
        self._cache = cache
        self._once = background.once
        #: The indexes that have answered HTTP 403 for some project.
        self._answered_403: set[Source] = set()
        #: The indexes that have listed some project's files.
        self._listed_files: set[Source] = set()

    def warnings(self) -> list[str]:
        """Return a warning for each extra index that has only answered HTTP 403. It may be a private one."""
        return [
            f"The extra wheel index {url} answered HTTP 403, which is taken to mean that it lacks these packages. "
            "If it is a private index, put your credentials in its address or in your netrc file."
            for url in sorted(source.url for source in self._answered_403 - self._listed_files)
        ]

    def read(self, source: Source, name: str) -> Listing:
        """Return a project's listing, empty if the source lacks it. Refuse if the source cannot be read."""
        try:
            if is_local(source.url):
                return self._local(source, name)
            if source.setting == "find-links":
                return self._remote_links(source.url, name)
            return self._remote_project(source, name)
        except Failure as failure:
            raise self._refusal(source, name, failure) from None

    def _remote_project(self, source: Source, name: str) -> Listing:
        url = f"{source.url}/{quote(name)}/"
        # An index kept in an S3 bucket, as PyTorch's is, answers 403 for a project that it lacks.
        forbidden_means_absent = source.setting == "extra-index-url" and not self._transport.has_credentials(url)

        def fetch(stale: bytes | None) -> bytes | None:
            etag = Listing.from_bytes(stale).etag if stale and stale != _FORBIDDEN else None
            try:
                answer = self._fetch(url, etag)
            except Failure as failure:
                if failure.status == 403 and forbidden_means_absent:
                    return _FORBIDDEN
                if failure.status not in (404, 410):
                    raise
                # An absent project is cached too, so that an offline plan knows which index lacks it.
                return Listing().to_bytes()
            return Listing.of(name, answer).to_bytes() if answer else None

        # What an index hid from an anonymous user must not hide a package once the user has credentials.
        answer = self._cached(f"anonymous {url}" if forbidden_means_absent else url, fetch)
        if answer == _FORBIDDEN:
            self._answered_403.add(source)
            return Listing()
        listing = Listing.from_bytes(answer)
        if listing.uploads:
            self._listed_files.add(source)
        return listing

    def _remote_links(self, url: str, name: str) -> Listing:
        def fetch(stale: bytes | None) -> bytes | None:
            answer = self._fetch(url, Page.from_bytes(stale).etag if stale else None)
            return answer.to_bytes() if answer else None

        page = self._once(("links", url), lambda: Page.from_bytes(self._cached(f"links {url}", fetch)))
        return Listing.of(name, page)

    def _cached(self, key: str, fetch: Callable[[bytes | None], bytes | None]) -> bytes:
        """Return a cache entry, refreshed if it is old. `fetch` gets the old one, and returns None to keep it."""
        cached = self._cache.read(key)
        if cached and (self._transport.offline or self._cache.age(key) < MAX_AGE_SECONDS):
            return cached
        fresh = self._transport.retrying(partial(fetch, cached))
        if fresh:
            self._cache.write(key, fresh)
            return fresh
        if not cached:
            raise Failure(_NOT_A_PAGE)
        self._cache.renew(key)
        return cached

    def _fetch(self, url: str, etag: str | None) -> Page | None:
        """Fetch a page. Return None if it still has this ETag."""
        headers = {"Accept": _ACCEPT}
        if etag:
            headers["If-None-Match"] = etag
        with self._transport.get(url, headers) as response:
            if response.status_code == 304:
                return None
            page = _parse(read_body(response, MAX_PAGE_BYTES), response.url)
            return page._replace(etag=response.headers.get("ETag"))

    def _local(self, source: Source, name: str) -> Listing:
        root = local_path(source.url)
        try:
            if not root.exists():
                if source.setting == "index-url":
                    raise Failure("there is no such folder")
                # One pip.conf often serves computers that do not all have the folder, and pip too only warns.
                warn = partial(log.warning, "Skipping %s, which pip's %s names: it does not exist.")
                self._once(("absent", source), lambda: warn(root, source.setting))
                return Listing()
            if source.setting == "find-links":
                return Listing.of(name, self._once(("links", source.url), lambda: _local_page(root)))
            for path in (root / name / "index.html", root / name / "index.json", root / name):
                if path.exists():
                    return Listing.of(name, _local_page(path))
        except OSError as error:
            raise Failure(error.strerror or str(error)) from None
        return Listing()

    def _refusal(self, source: Source, name: str, failure: Failure) -> Refusal:
        if source.setting == "index-url":
            what = "the wheel index"
            advice = "Name another index or a mirror with -i URL."
        elif source.setting == "vendor":
            what = "the vendor's index"
            advice = "Name a mirror of it in the plugins.gpu_vendor_indexes setting."
        else:
            what = "the extra wheel index" if source.setting == "extra-index-url" else "the find-links location"
            advice = f"Correct or remove pip's {source.setting} setting. `pip config debug` shows where it is set."
        if self._transport.offline and not is_local(source.url):
            advice = "Run the same command once without --offline, with the same -i."
        message = f"Cannot read the list of {name} files from {what} {source.url}: {failure}."
        return Refusal(Cause.DOWNLOAD_FAILED, message, [Alternative(advice)])


def _local_page(path: Path) -> Page:
    """Return the links in a local page. For a folder or another file, return links to the files themselves."""
    if path.is_dir():
        files = sorted(path.iterdir())
    elif path.suffix.lower() in (".html", ".htm", ".json"):
        if path.stat().st_size > MAX_PAGE_BYTES:
            raise Failure(f"{path.name} is larger than the limit of {MAX_PAGE_BYTES // 2**20} MiB")
        return _parse(path.read_bytes(), path.as_uri())
    else:
        files = [path]
    return Page(path.as_uri(), [Link(file.name, file.as_uri()) for file in files])


def _parse(body: bytes, url: str) -> Page:
    try:
        return parse_page(body, url)
    except ValueError:
        raise Failure(_NOT_A_PAGE) from None
