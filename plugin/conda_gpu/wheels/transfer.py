"""Download one file and hash it on the way. Resume it when the connection drops."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable
from pathlib import Path

from .transport import AS_STORED, Failure, Transport, chunks, content_range

#: Called with the bytes so far and, where known, the total.
Progress = Callable[[int, int | None], None]


class Stopped(Exception):
    """The caller no longer wants the file."""


class Transfer:
    def __init__(self, transport: Transport, url: str, part: Path, progress: Progress, stop: threading.Event) -> None:
        self._transport = transport
        self._url = url
        self._part = part
        self._progress = progress
        self._stop = stop
        #: The ETag or date that is sent as If-Range, so that a file that has changed is sent whole.
        self._validator: str | None = None
        #: The hash of the partial file's first `_hashed` bytes.
        self._digest = hashlib.sha256()
        self._hashed = 0

    def run(self) -> str:
        """Complete the partial file, and return its sha256. Raise Failure, Stopped, or OSError if the disk fails."""
        start = furthest = self._size_on_disk()
        failures = 0
        while True:
            try:
                self._attempt()
                return self._digest.hexdigest()
            except Failure as failure:
                # A bad connection may cut a large file many times, so only attempts that get no further count.
                if self._size_on_disk() > furthest and self._transport.retries:
                    furthest = self._size_on_disk()
                    failures = 0
                # Once bytes have come, an unreachable host means a dropped connection and not a wrong address.
                dropped = furthest > start and failure.status is None
                if not (failure.transient or dropped) or failures >= self._transport.retries:
                    raise
                if self._stop.wait(failure.pause(failures)):
                    raise Stopped from None
            failures += 1

    def _size_on_disk(self) -> int:
        return self._part.stat().st_size if self._part.exists() else 0

    def _attempt(self) -> None:
        received = self._size_on_disk()
        headers = dict(AS_STORED)
        if received:
            headers["Range"] = f"bytes={received}-"
            if self._validator:
                headers["If-Range"] = self._validator
        try:
            self._receive(headers, received)
        except Failure as failure:
            if not (received and failure.status in (416, 501)):
                raise
            # The partial file is as long as the whole, or the server does not support ranges. Start again.
            self._receive(AS_STORED, 0)

    def _receive(self, headers: dict[str, str], received: int) -> None:
        with self._transport.get(self._url, headers) as response:
            answered = content_range(response)
            total: int | None
            if response.status_code == 200:
                length = response.headers.get("Content-Length", "")
                total = int(length) if length.isdecimal() else None
                received = 0
            elif answered and answered[0] == received:
                total = answered[1]
            else:
                raise Failure("the server sent another part of the file than was asked for", status=416)
            etag = response.headers.get("ETag", "")
            self._validator = etag if etag.startswith('"') else response.headers.get("Last-Modified")
            self._hash_up_to(received)
            with self._part.open("ab" if received else "wb") as output:
                self._progress(received, total)
                for chunk in chunks(response):
                    if self._stop.is_set():
                        raise Stopped
                    output.write(chunk)
                    self._digest.update(chunk)
                    received += len(chunk)
                    self._hashed = received
                    self._progress(received, total)
        if total is not None and received < total:
            raise Failure("the connection was cut", transient=True)

    def _hash_up_to(self, received: int) -> None:
        """Make the hash cover what is on the disk: nothing for a new start, or what an earlier command left."""
        if received == self._hashed:
            return
        self._digest = hashlib.sha256()
        self._hashed = received
        if received:
            with self._part.open("rb") as stream:
                while block := stream.read(2**20):
                    self._digest.update(block)
