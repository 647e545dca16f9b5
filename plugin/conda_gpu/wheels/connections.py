"""Open connections to wheel indexes that check certificates as pip does."""

from __future__ import annotations

import ssl
import threading
from copy import copy
from typing import Any

import requests
import truststore
from requests.adapters import HTTPAdapter


class _SystemTrustAdapter(HTTPAdapter):
    """Trust the system's certificate store, as well as the bundle that each request names."""

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        self._context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        super().init_poolmanager(*arguments, ssl_context=self._context, **options)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, ssl_context=self._context, **options)


class Connections(threading.local):
    """The connection pools of one thread. truststore changes its context in a handshake, so none is shared."""

    def __init__(self) -> None:
        self._adapters: dict[bool, HTTPAdapter] = {}

    def attach(self, session: requests.Session, url: str, *, verified: bool) -> requests.Session:
        """Return a copy of conda's session that sends through our connections.

        conda's own connections cannot skip the check for one host under `ssl_verify: truststore`.
        They also repeat a request without regard to Retry-After.
        """
        original = session.get_adapter(url)
        if not isinstance(original, HTTPAdapter):
            return session
        if verified not in self._adapters:
            retries = original.max_retries.new(status_forcelist=(), respect_retry_after_header=False)
            adapter_class = _SystemTrustAdapter if verified else HTTPAdapter
            self._adapters[verified] = adapter_class(max_retries=retries)
        attached = copy(session)
        attached.adapters = {"http://": self._adapters[verified], "https://": self._adapters[verified]}
        return attached
