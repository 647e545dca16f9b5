"""Choose the user name and password to send to a host."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from itertools import takewhile
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from requests.utils import get_netrc_auth


class Credentials:
    def __init__(self, configured_urls: Iterable[str]) -> None:
        self._known: list[SplitResult] = []
        for url in configured_urls:
            self.add(url)

    def add(self, url: str) -> None:
        parts = urlsplit(url)
        if (parts.username or parts.password) and parts not in self._known:
            self._known.append(parts)

    def header_for(self, url: str) -> str | None:
        """Return the Authorization header, from a configured address on the same host or else from netrc."""
        asked = urlsplit(url)
        known = [parts for parts in (asked, *self._known) if "@" in parts.netloc and _may_send(parts, asked)]
        if known:
            # One host can serve several indexes, each with its own account.
            best = max(known, key=lambda parts: _shared_folders(parts.path, asked.path))
            secret = unquote_to_bytes(f"{best.username}:{best.password or ''}")
        else:
            from_netrc = get_netrc_auth(url)
            if not from_netrc:
                return None
            secret = ":".join(from_netrc).encode()
        return f"Basic {base64.b64encode(secret).decode()}"


def _may_send(known: SplitResult, asked: SplitResult) -> bool:
    """Return whether the credentials of `known` may go to `asked`.

    They may go to the same host and port, or from http to https on the same host. They never go from https to http.
    """
    if known.hostname != asked.hostname:
        return False
    is_upgrade = _endpoint(known) == ("http", 80) and _endpoint(asked) == ("https", 443)
    return is_upgrade or _endpoint(known) == _endpoint(asked)


def _shared_folders(one: str, other: str) -> int:
    """Return how many leading folders two paths have in common."""
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _endpoint(parts: SplitResult) -> tuple[str, int]:
    return parts.scheme, parts.port or (443 if parts.scheme == "https" else 80)
