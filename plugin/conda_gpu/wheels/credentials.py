"""Which user name and password go to which host."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from itertools import takewhile
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from requests.utils import get_netrc_auth


class Credentials:
    def __init__(self, configured_urls: Iterable[str]) -> None:
        self._known = [parts for parts in map(urlsplit, configured_urls) if parts.username or parts.password]

    def header_for(self, url: str) -> str | None:
        """The Authorization header: from a configured address on the same host, else from netrc."""
        asked = urlsplit(url)
        known = [parts for parts in (asked, *self._known) if "@" in parts.netloc and _covers(parts, asked)]
        if known:
            # One host can serve several indexes, each with its own account.
            best = max(known, key=lambda parts: _shared_folders(parts.path, asked.path))
            secret = unquote_to_bytes(f"{best.username}:{best.password or ''}")
        elif from_netrc := get_netrc_auth(url):
            secret = ":".join(from_netrc).encode()
        else:
            return None
        return f"Basic {base64.b64encode(secret).decode()}"


def _covers(known: SplitResult, asked: SplitResult) -> bool:
    """The same host and port, or the step from http up to https. Never the step down."""
    ends = (_endpoint(known), _endpoint(asked))
    return known.hostname == asked.hostname and (ends[0] == ends[1] or ends == (("http", 80), ("https", 443)))


def _shared_folders(one: str, other: str) -> int:
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _endpoint(parts: SplitResult) -> tuple[str, int]:
    return parts.scheme, parts.port or (443 if parts.scheme == "https" else 80)
