"""Read a file on a server as a seekable stream, so that zipfile can read one member of a large wheel."""

from __future__ import annotations

import io
from functools import partial

from .transport import AS_STORED, Failure, Transport, content_range, read_body

#: A wheel's metadata lies just before its table of contents, so in most wheels the last block holds both.
_BLOCK = 128 * 1024
MAX_FETCHED_BYTES = 64 * 2**20


class RemoteFile(io.RawIOBase):
    """Reads with range requests, and raises Failure if the server does not honour them."""

    def __init__(self, transport: Transport, url: str, size: int | None) -> None:
        self._transport = transport
        self._url = url
        self._position = 0
        self._pieces: list[tuple[int, bytes]] = []
        # Some CDNs reject "the last N bytes", so an unknown size is learnt by asking for the first ones.
        self.size = size or 0
        self._fetch(max(self.size - _BLOCK, 0), size or _BLOCK)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        end = self.size if size is None or size < 0 else min(self._position + size, self.size)
        data = bytearray()
        while self._position < end:
            start, piece = self._piece_at(self._position) or self._fetch_from(self._position, end)
            part = piece[self._position - start : end - start]
            if not part:
                raise Failure("the file changed while it was being read")
            data += part
            self._position += len(part)
        return bytes(data)

    def _piece_at(self, position: int) -> tuple[int, bytes] | None:
        return next(((start, data) for start, data in self._pieces if start <= position < start + len(data)), None)

    def _fetch_from(self, position: int, end: int) -> tuple[int, bytes]:
        """Fetch a piece that holds `position`. It is at least a block, but ends where a fetched piece starts."""
        stop = min((start for start, _ in self._pieces if start > position), default=self.size)
        end = min(max(end, position + _BLOCK), stop)
        return self._fetch(max(min(position, end - _BLOCK), 0), end)

    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        if end - start + sum(len(data) for _, data in self._pieces) > MAX_FETCHED_BYTES:
            raise Failure("the wheel's table of contents is too large to read in parts")
        self._pieces.append((start, self._transport.retrying(partial(self._request, start, end))))
        return self._pieces[-1]

    def _request(self, start: int, end: int) -> bytes:
        with self._transport.get(self._url, {**AS_STORED, "Range": f"bytes={start}-{end - 1}"}) as response:
            answered = content_range(response)
            if not answered or answered[0] != start:
                raise Failure("the server ignores range requests")
            self.size = answered[1]
            return read_body(response, MAX_FETCHED_BYTES, decode=False)
