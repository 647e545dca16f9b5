"""One forward pass over a stream, holding about one chunk of it."""

from __future__ import annotations

import io
from typing import IO

CHUNK = 2**20


class Damaged(Exception):
    """What is wrong with a file, as a clause for the caller's Refusal."""


class Window:
    """`data[at:]` is what has been read and not yet passed."""

    def __init__(self, stream: IO[bytes], size: int, seek: bool = False, chunk: int = CHUNK) -> None:
        self.size = size
        self.data = b""
        self.at = 0
        self._stream = stream
        # A member of an archive may claim to be seekable, but only reading it verifies its checksum.
        self._seek = seek
        self._chunk = chunk
        self._fetched = 0

    @property
    def position(self) -> int:
        return self._fetched - len(self.data) + self.at

    @property
    def complete(self) -> bool:
        """The window reaches to the end of the file."""
        return self._fetched >= self.size

    def extend(self) -> None:
        self.data, self.at = self.data[self.at :] + self._read(), 0

    def peek(self, count: int) -> bytes:
        """The next bytes: fewer than `count` only at the end of the file."""
        while len(self.data) - self.at < count and not self.complete:
            self.extend()
        return self.data[self.at : self.at + count]

    def skip(self, count: int) -> None:
        target = self.position + count
        if self._seek and target > self._fetched:
            self._stream.seek(target - self._fetched, io.SEEK_CUR)
            self.data, self._fetched = b"", target
        while self._fetched < target:
            self.data = self._read()
        self.at = len(self.data) - (self._fetched - target)

    def _read(self) -> bytes:
        if not (data := self._stream.read(min(self._chunk, self.size - self._fetched))):
            raise Damaged("it is cut short")
        self._fetched += len(data)
        return data
