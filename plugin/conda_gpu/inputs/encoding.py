"""Name the encoding of a user's file, and refuse a file that has two."""

from __future__ import annotations

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

import chardet

from ..errors import Cause, Refusal

# What editors and shells write on our users' systems. A short list keeps a mostly-ASCII file from an exotic guess.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp1252"]
# chardet is shown spaces in place of these bytes. It takes a terminal's control codes for binary data. Version 7.4
# also believes a `charset=` or `coding:` anywhere in the text, and would corrupt valid UTF-8 that quotes one.
_MISLEADING = bytes.maketrans(b"\a\b\x0e\x0f\x1a\x1b:=", b" " * 8)

_UTF16_TEXT = re.compile(rb"(?:[ -~]\0){3}|\r\0\n\0")
_UTF8_LINE_END = re.compile(rb"\r\n(?!\0)")
#: A last line that ends in a one-byte newline, or that is all ASCII and follows a two-byte newline.
_UTF8_LAST_LINE = re.compile(rb"[^\0]{3}\n\Z|(?:\n\0|\0\n)(?:[ -~]{2})+\Z")
_USE_ONE_ENCODING = (
    "Write the file again in one encoding. In PowerShell, append with `| Out-File -Append -Encoding utf8`."
)


def detect_encoding(data: bytes) -> str | None:
    """Return the name of the codec for `data`, or None if it is not text."""
    sample = data.translate(_MISLEADING)
    found = chardet.detect(sample, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    encoding: str | None = found["encoding"]
    # `data` may be only the start of a file, and the rest need not be ASCII.
    return "utf-8" if encoding == "ascii" else encoding


def refuse_appended_utf16(name: str, data: bytes) -> None:
    """Refuse a file that begins in UTF-8 and goes on in UTF-16. Either codec would lose a part of it."""
    start = data.partition(b"\0")[0]
    # A file that is all UTF-16 begins with a byte-order mark, or has a zero in its first character.
    begins_in_utf8 = len(start) > 2 and not start.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    if begins_in_utf8 and _UTF16_TEXT.search(data, len(start) - 1):
        line = start.count(b"\n") + 1
        message = f"{name} changes to UTF-16 in line {line}, as when PowerShell's `>>` adds to a UTF-8 file."
        raise Refusal(Cause.BAD_INPUT, f"{message} {_USE_ONE_ENCODING}")


def refuse_appended_utf8(name: str, data: bytes, *, at_end: bool = True) -> None:
    """Refuse UTF-16 `data` that has lines in UTF-8, which would be decoded as Chinese characters.

    `at_end` says that `data` reaches the end of the file.
    """
    if _UTF8_LINE_END.search(data) or (at_end and _UTF8_LAST_LINE.search(data)):
        message = f"{name} begins in UTF-16, as PowerShell's `>` writes, and another shell has added UTF-8 lines to it."
        raise Refusal(Cause.BAD_INPUT, f"{message} {_USE_ONE_ENCODING}")
