"""A user's file as text, however it was saved."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path

import charset_normalizer

from ..errors import Cause, Refusal

# What editors and shells write on our users' systems. A short list keeps a mostly-ASCII file from an exotic guess.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]
# Control characters other than white space, and the bell, backspace and escape of a saved terminal session.
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")


def read_text(path: str | os.PathLike[str], *, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with no byte-order mark and with `\\n` line ends."""
    name = os.fspath(path)
    data = _read_bytes(name, limit)
    # The default threshold takes tables and hashes, which are mostly punctuation and digits, for noise.
    guesses = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    # Accented UTF-8 is valid GBK too, and may score higher as that. Other text is almost never valid UTF-8.
    match = next((g for g in guesses if "utf_8" in g.could_be_from_charset and b"\0" not in data), guesses.best())
    if match is None or _BINARY.search(text := str(match)):
        raise Refusal(Cause.BAD_INPUT, f"{name} is not a text file. Save it as plain text, in UTF-8.")
    return re.sub(r"\r+\n?", "\n", text.removeprefix("\ufeff"))


def _read_bytes(name: str, limit: int) -> bytes:
    try:
        if Path(name).is_dir():
            raise Refusal(Cause.BAD_INPUT, f"{name} is a folder, not a file.")
        with open(name, "rb", opener=_open_without_waiting) as file:
            data = file.read(limit + 1)
            if not data and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                raise Refusal(Cause.BAD_INPUT, f"{name} is a pipe, and nothing was written to it.")
    except (OSError, ValueError) as error:
        raise Refusal(Cause.BAD_INPUT, f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
    if len(data) > limit:
        raise Refusal(Cause.BAD_INPUT, f"{name} is larger than the limit of {limit:,} bytes.")
    return data


def _open_without_waiting(name: str, flags: int) -> int:
    """A plain open of a named pipe that has no writer would wait for ever."""
    if not hasattr(os, "O_NONBLOCK"):
        return os.open(name, flags)
    descriptor = os.open(name, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor
