"""Read a user's file as text, however it was saved."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path

from ..errors import Cause, Refusal
from .encoding import detect_encoding, refuse_appended_utf8, refuse_appended_utf16


def read_text(path: str | os.PathLike[str], *, limit: int) -> str:
    """Read a file of at most `limit` bytes as text, with no byte-order mark and with `\\n` line ends."""
    name = os.fspath(path)
    data = _read_bytes(name, limit)
    refuse_appended_utf16(name, data)
    not_text = Refusal(Cause.BAD_INPUT, f"{name} is not a text file. Save it as plain text, in UTF-8.")
    encoding = detect_encoding(data)
    if encoding is None:
        raise not_text
    if encoding.startswith("utf-16"):
        refuse_appended_utf8(name, data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return re.sub(r"\r+\n?", "\n", text)


def _read_bytes(name: str, limit: int) -> bytes:
    try:
        if Path(name).is_dir():
            raise Refusal(Cause.BAD_INPUT, f"{name} is a folder, not a file.")
        with open(name, "rb", opener=open_without_waiting) as file:
            data = file.read(limit + 1)
            if not data and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                raise Refusal(Cause.BAD_INPUT, f"{name} is a pipe, and nothing was written to it.")
    except (OSError, ValueError) as error:
        raise Refusal(Cause.BAD_INPUT, f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
    if len(data) > limit:
        raise Refusal(Cause.BAD_INPUT, f"{name} is larger than the limit of {limit:,} bytes.")
    return data


def open_without_waiting(name: str, flags: int) -> int:
    """Open a file for `open(opener=...)`. A plain open of a named pipe with no writer would wait for ever."""
    if not hasattr(os, "O_NONBLOCK"):
        return os.open(name, flags)
    descriptor = os.open(name, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor
