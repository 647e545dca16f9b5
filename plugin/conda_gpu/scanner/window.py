"""Reads a stream in one forward pass, with about one chunk of it in memory."""

from __future__ import annotations

import io
from typing import IO

CHUNK = 2**20
#: After a seek, the next bytes are often only a header before another seek.
_FIRST_CHUNK = 2**16


class Damaged(Exception):
    """A file is damaged. The message completes the sentence "Cannot scan FILE: ...", with no full stop."""


class Window:
    """A buffer that slides over a stream. `data[offset:]` has been read from the stream, but not yet consumed."""

    def __init__(self, stream: IO[bytes], size: int, seek: bool = False, chunk: int = CHUNK) -> None:
        self.size = size
        self.data = b""
        self.offset = 0
        self._stream = stream
        # A member of an archive may claim to be seekable, but only reading it verifies its checksum.
        self._seek = seek
        self._chunk = chunk
        self._next_chunk = chunk
        self._fetched = 0

    @property
    def position(self) -> int:
        """Return the position in the file of the next byte to consume."""
        return self._fetched - len(self.data) + self.offset

    @property
    def complete(self) -> bool:
        """Tell whether the buffer reaches the end of the file."""
        return self._fetched >= self.size

    def extend(self) -> None:
        """Drop the consumed bytes, and read one more chunk."""
        self.data = self.data[self.offset :] + self._read()
        self.offset = 0

    def peek(self, count: int) -> bytes:
        """Return the next `count` bytes without consuming them. There are fewer only at the end of the file."""
        while len(self.data) - self.offset < count and not self.complete:
            self.extend()
        return self.data[self.offset : self.offset + count]

    def skip(self, count: int) -> None:
        target = self.position + count
        if self._seek and target > self._fetched:
            self._stream.seek(target - self._fetched, io.SEEK_CUR)
            self.data = b""
            self._fetched = target
            self._next_chunk = min(_FIRST_CHUNK, self._chunk)
        while self._fetched < target:
            self.data = self._read()
        self.offset = len(self.data) - (self._fetched - target)

    def _read(self) -> bytes:
        data = self._stream.read(min(self._next_chunk, self.size - self._fetched))
        self._next_chunk = min(2 * self._next_chunk, self._chunk)
        if not data:
            raise Damaged("it is cut short")
        self._fetched += len(data)
        return data
