"""Send HTTP requests through the caller's session, with pip's settings applied on top."""

from __future__ import annotations

import logging
import re
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from ..scrubbing import scrubbed
from .addresses import without_user
from .connections import Connections
from .credentials import Credentials
from .settings import IndexSettings

log = logging.getLogger(__name__)

T = TypeVar("T")

#: Hashes and byte ranges refer to the file as stored.
AS_STORED = {"Accept-Encoding": "identity"}
_CHUNK = 256 * 1024
_MAX_REDIRECTS = 10
#: The longest Retry-After that is waited for.
MAX_WAIT_SECONDS = 120
#: A longer wait than this is announced.
_SILENT_WAIT_SECONDS = 5
#: The statuses from 520 up are Cloudflare's, for a server behind it that does not answer properly.
_TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 527})


class Failure(Exception):
    """Why a request failed, as a clause for the caller's Refusal. Holds no credentials."""

    def __init__(self, reason: str, *, transient: bool = False, status: int | None = None, wait: float = 0) -> None:
        super().__init__(reason)
        #: The request is worth trying again.
        self.transient = transient
        self.status = status
        #: The seconds that the server asked us to wait.
        self.wait = wait

    def pause(self, earlier_failures: int) -> float:
        """Return the seconds to wait before the next attempt."""
        if self.wait > _SILENT_WAIT_SECONDS:
            log.warning("Waiting %.0f seconds, because %s and asks for that.", self.wait, self)
        backoff = min(0.25 * 2.0 ** min(earlier_failures, 10), 10.0)
        return max(backoff, self.wait)


class Transport:
    def __init__(self, settings: IndexSettings, session_for: Callable[[str], requests.Session], offline: bool) -> None:
        self.offline = offline
        self.retries = settings.retries
        self._settings = settings
        self._session_for = session_for
        self._connections = Connections()
        indexes = (settings.index_url, *settings.extra_index_urls, *settings.project_indexes.values())
        self._credentials = Credentials((*indexes, *settings.find_links, *settings.addresses))

    def add_credentials(self, url: str) -> None:
        """Use the credentials of a further address, if it has any."""
        self._credentials.add(url)

    def has_credentials(self, url: str) -> bool:
        return self._credentials.header_for(url) is not None

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[requests.Response]:
        """Yield a response with a status below 400, whose body is still unread. Raise Failure otherwise."""
        if self.offline:
            raise Failure("it is not in the cache, and conda is offline")
        # Redirects are followed here. requests would carry a host's exemption from certificate checks to the next host.
        for _ in range(_MAX_REDIRECTS + 1):
            with self._send(url, headers) as response:
                if not response.is_redirect:
                    yield response
                    return
                try:
                    url = urljoin(url, response.headers["Location"])
                except ValueError:
                    raise Failure("the server redirects to an invalid address") from None
        raise Failure("the server redirects too many times")

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Call `attempt`, and repeat it after a transient Failure as often as pip's settings allow."""
        for failures in range(self.retries):
            try:
                return attempt()
            except Failure as failure:
                if not failure.transient:
                    raise
                time.sleep(failure.pause(failures))
        return attempt()

    def _send(self, url: str, headers: Mapping[str, str]) -> requests.Response:
        settings = self._settings
        address = without_user(url)
        if not address.lower().startswith(("http://", "https://")):
            raise Failure(f"{address} is not an http or https address")
        session = self._session_for(address)
        # If conda's session already retries a failed connection, our own retries would multiply the attempts.
        session_retries = bool(getattr(getattr(session.get_adapter(address), "max_retries", None), "total", 0))
        try:
            authorization = self._credentials.header_for(url)
            if authorization:
                headers = {**headers, "Authorization": authorization}
            verify = self._verify(address, session)
            response = self._connections.attach(session, address, verified=bool(verify)).get(
                address,
                headers=headers,
                # conda's own handler rewrites addresses to add channel tokens, and prompts from whatever thread.
                auth=lambda request: request,
                # Proxies are given per request, because environment variables override what is only set on the session.
                proxies=dict.fromkeys(("http", "https"), settings.proxy) if settings.proxy else dict(session.proxies),
                verify=verify,
                cert=settings.client_cert or session.cert,
                timeout=settings.timeout,
                allow_redirects=False,
                stream=True,
            )
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise _connection_failure(error, address, session_retries) from None
        if response.status_code >= 400:
            response.close()
            raise _status_failure(response, address, authorization is not None)
        return response

    def _verify(self, url: str, session: requests.Session) -> bool | str | None:
        """Return the `verify` argument for requests: False for a trusted host, else pip's or conda's setting."""
        parts = urlsplit(url)
        host = parts.hostname or ""
        trusted = {host, f"[{host}]", parts.netloc.lower(), f"{host}:{parts.port or 443}"}
        verify = trusted.isdisjoint(self._settings.trusted_hosts) and (self._settings.cert or session.verify)
        if verify is False:
            # The user asked for this, and would otherwise be warned at every request.
            warnings.filterwarnings("ignore", f".*'{re.escape(host)}'", urllib3.exceptions.InsecureRequestWarning)
        return verify


def chunks(response: requests.Response, decode: bool = False) -> Iterator[bytes]:
    """Yield the body as it arrives. Raise Failure if it ends early."""
    try:
        yield from response.raw.stream(_CHUNK, decode_content=decode)
    except (OSError, urllib3.exceptions.HTTPError):
        raise Failure("the connection was cut", transient=True) from None
    # urllib3 checks this itself only from version 2.
    if response.raw.length_remaining:
        raise Failure("the connection was cut", transient=True)


def read_body(response: requests.Response, limit: int, decode: bool = True) -> bytes:
    body = bytearray()
    for chunk in chunks(response, decode):
        body += chunk
        if len(body) > limit:
            raise Failure(f"the answer is larger than the limit of {limit // 2**20} MiB")
    return bytes(body)


def content_range(response: requests.Response) -> tuple[int, int] | None:
    """Return where a partial answer starts and the size of the whole file, or None for another answer."""
    found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", "").strip())
    return (int(found[1]), int(found[2])) if found and response.status_code == 206 else None


def _host(url: str) -> str:
    return url.split("/")[2]


def _connection_failure(error: Exception, url: str, session_retries: bool) -> Failure:
    host = _host(url)
    if isinstance(error, requests.exceptions.SSLError):
        if "certificate" not in str(error).lower():
            return Failure(f"no TLS connection to {host} could be made", transient=not session_retries)
        return Failure(
            f"a certificate was rejected on connecting to {host}. See pip's cert, client-cert and trusted-host "
            "settings, and conda's ssl_verify"
        )
    if isinstance(error, requests.exceptions.ProxyError):
        return Failure(f"the proxy did not connect us to {host}", transient=not session_retries)
    if isinstance(error, requests.Timeout | requests.ConnectionError):
        problem = "did not answer in time" if "timed out" in str(error) else "cannot be reached"
        return Failure(f"{host} {problem}", transient=not session_retries)
    if isinstance(error, ValueError):
        # The error's own text may quote the proxy's address, password and all.
        return Failure(f"the request to {host} could not be made. Check its address and the proxy and TLS settings")
    return Failure(scrubbed(str(error)))


def _status_failure(response: requests.Response, url: str, sent_credentials: bool) -> Failure:
    host = _host(url)
    status = response.status_code
    if status in (401, 403) and sent_credentials:
        reason = f"{host} rejected the credentials (HTTP {status})"
    elif status in (401, 403):
        reason = f"{host} wants credentials (HTTP {status}). Put them in the index's address or in your netrc file"
    elif status == 407:
        reason = "the proxy wants credentials (HTTP 407). Put them in the proxy's address"
    else:
        reason = f"{host} answered HTTP {status}"
    wait = _retry_after(response)
    # With Retry-After, 413 means "too much for now".
    if status not in _TRANSIENT_STATUSES and not (status == 413 and wait):
        return Failure(reason, status=status)
    if wait > MAX_WAIT_SECONDS:
        reason += f" and asks for a wait of {wait:.0f} seconds, which is past the limit of {MAX_WAIT_SECONDS}"
        return Failure(reason, status=status)
    return Failure(reason, transient=True, status=status, wait=wait)


def _retry_after(response: requests.Response) -> float:
    """Return the seconds that the server asks us to wait. A header that cannot be read counts as none."""
    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0
