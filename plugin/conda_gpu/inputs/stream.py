"""Read a log of any length as pieces of plain text, however it was saved."""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from ..errors import Cause, Refusal
from .encoding import detect_encoding, refuse_appended_utf8
from .text import open_without_waiting

LIMIT = 256 * 2**20
_CHUNK = 2**18

_NOT_ASCII = bytes(range(128, 256))
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
# Colours and cursor movements, window titles and links, and changes of character set.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,200}(?:\x07|\x1b\\)|[()][0-B])")


def read_pieces(name: str) -> Iterator[str]:
    """Yield the text of a file, or of standard input for `-`. A Refusal may come at any point of the reading."""
    label = "Standard input" if name == "-" else name
    blank = True
    for piece in _strip_terminal_codes(_decode(_read_chunks(name, label), label)):
        blank = blank and not piece.strip()
        yield piece
    if blank:
        raise Refusal(Cause.BAD_INPUT, f"{label} is empty. Errors go to standard error: save them with `> log 2>&1`.")


def plain(text: str) -> str:
    """Return `text` with `\\n` line ends, and without the codes that are meant for a terminal."""
    text = text.replace("\0", "").replace("\ufeff", "").replace("\b", "")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _read_chunks(name: str, label: str) -> Iterator[bytes]:
    try:
        if name == "-":
            if sys.stdin is not None:
                yield from _read_up_to_limit(sys.stdin.buffer, label)
        elif Path(name).is_dir():
            raise Refusal(Cause.BAD_INPUT, f"{name} is a folder, not a file.")
        else:
            with open(name, "rb", opener=open_without_waiting) as file:
                yield from _read_up_to_limit(file, label)
    except (OSError, ValueError) as error:
        raise Refusal(Cause.BAD_INPUT, f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def _read_up_to_limit(file: BinaryIO, label: str) -> Iterator[bytes]:
    oversized = Refusal(Cause.BAD_INPUT, f"{label} is larger than the limit of {LIMIT:,} bytes. Give a part of it.")
    with suppress(OSError):
        if os.fstat(file.fileno()).st_size > LIMIT:
            raise oversized
    size = 0
    while chunk := file.read(_CHUNK):
        size += len(chunk)
        if size > LIMIT:
            raise oversized
        yield chunk
        # A short read has met the end. Reading again from a terminal would wait for a second Ctrl-D.
        if len(chunk) < _CHUNK:
            return


def _decode(chunks: Iterator[bytes], label: str) -> Iterator[str]:
    """Decode a log in the encoding of its first chunk."""
    first = next(chunks, b"")
    if first.startswith(_ARCHIVES):
        raise Refusal(Cause.BAD_INPUT, f"{label} is compressed, not a text file. Unpack it first.")
    # A full chunk may end in the middle of a character, and UTF-8 would then be taken for Windows-1252.
    sample = first if len(first) < _CHUNK else first.rstrip(_NOT_ASCII)
    # Zeros do not make a log binary: a crash leaves runs of them, and PowerShell appends UTF-16 to any file.
    # They are dropped after decoding, which leaves the English of such UTF-16 readable.
    encoding = detect_encoding(sample.replace(b"\0", b" "))
    if encoding is None:
        raise Refusal(Cause.BAD_INPUT, f"{label} is not a text file. Save the log as plain text.")
    chunks = chain([first], chunks)
    if encoding.startswith("utf-16"):
        chunks = _only_utf16(chunks, label)
    # Several programs write to one log, so a stray byte must not stop the reading.
    return codecs.iterdecode(chunks, encoding, "replace")


def _only_utf16(chunks: Iterable[bytes], label: str) -> Iterator[bytes]:
    """Pass the chunks on, and refuse the log if one of them has lines in UTF-8."""
    for chunk in chunks:
        refuse_appended_utf8(label, chunk, at_end=len(chunk) < _CHUNK)
        yield chunk


def _strip_terminal_codes(pieces: Iterable[str]) -> Iterator[str]:
    """Apply `plain` to each piece, holding back an escape sequence or a line end that may go on in the next one."""
    held_back = ""
    for piece in pieces:
        text = held_back + piece.replace("\0", "")
        end = text.rfind("\x1b", -256)
        if end < 0 or _ESCAPES.match(text, end):
            end = len(text)
        # The longest line end is \r\r\n.
        carriage_returns = end - len(text[:end].rstrip("\r"))
        end -= min(2, carriage_returns)
        yield plain(text[:end])
        held_back = text[end:]
    yield plain(held_back)
