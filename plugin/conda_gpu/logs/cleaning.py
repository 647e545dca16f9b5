"""Undoes the changes that terminals, notebooks, job launchers and forums make to a program's messages."""

from __future__ import annotations

import html
import re

from ..inputs.stream import plain
from .phrases import QUOTES

_ENTITY = re.compile(r"&(?:quot|apos|gt|lt|amp|nbsp|#39|#x27);")
# A colour inside a notebook's JSON, or one whose escape character did not survive the clipboard.
_COLOUR = re.compile(r"\[[0-9;]{1,20}m")
# What can precede a line: a quotation mark (>), the frame of a rich traceback, pytest's `E`, or srun's task number.
_MARGIN = re.compile(r"\n(?:(?:[>│┃|]|E {3}|\d{1,4}: ) {0,40}){1,12}")
# A notebook shows the source around the line that failed. That source can hold errors that were never raised.
_NEARBY_SOURCE = re.compile(r"""\n[ >│]{0,12}\d{1,5}[ │]{1,80}(?:raise |#|f?["']|warnings\.warn|logg\w{2,3}\.)[^\n]*""")
# A line that starts like this is a new log entry, not the rest of a wrapped line.
_NEW_RECORD = re.compile(r"\d{4}-\d\d-\d\d|[IWEF]\d{4} |Traceback |[A-Z]\w{2,20}(?:Error|Warning): ")
_RANK = re.compile(r"\[rank\d{1,4}\]:")
_JSON_ESCAPE = re.compile(r'\\(?:["\\nr]|u001b)')
_JSON_MEANINGS = {'\\"': '"', "\\\\": "\\", "\\n": "\n", "\\r": "\n", "\\u001b": ""}
# A line that contains one of these is taken to be part of a JSON string.
_JSON_SIGNS = ('\\"', '\\n"', "\\u001b")
_TERMINAL_WIDTHS = {*range(40, 301, 10), 64, 72, 79, 132}


def unescape(text: str) -> str:
    """Remove the escapes, colours and rank labels that would put extra letters inside a message.

    This runs on the whole log, so each step is skipped unless a quick test shows that it is needed.
    """
    text = plain(text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity.group()), text)
    if "\\" in text:
        text = "\n".join([_unescape_json(line) if "\\" in line else line for line in text.split("\n")])
    if "[rank" in text:
        text = _RANK.sub("", text)
    if "[0m" in text or "[39m" in text:
        text = _COLOUR.sub("", text)
    return text


def normalise(text: str) -> str:
    """Return the text in the form that phrases are matched against.

    It has no margins, quotes, blank lines or repeated spaces, and it starts and ends with a line break.
    """
    lines = _join_wrapped(_NEARBY_SOURCE.sub("", f"\n{text}").split("\n"))
    text = _MARGIN.sub("\n", "\n".join(map(str.strip, lines)))
    # U+0130 is the only character that gets longer in lower case, which would shift the positions of matches.
    for character in f"{QUOTES}│┃\u0130":
        text = text.replace(character, "")
    lines = [" ".join(line.split()) for line in text.split("\n")]
    return "\n".join(["", *filter(None, lines), ""])


def _unescape_json(line: str) -> str:
    # Outside JSON, `\n` may well be the start of `\nvidia` in a Windows path.
    if any(sign in line for sign in _JSON_SIGNS):
        return _JSON_ESCAPE.sub(lambda escape: _JSON_MEANINGS[escape.group()], line)
    return line.replace("\\\\", "\\")


def _join_wrapped(lines: list[str]) -> list[str]:
    """Join the lines that a terminal broke at its right edge, which may be inside a name or a number."""
    widths = list(map(len, lines))
    edge = max(widths)
    looks_wrapped = edge in _TERMINAL_WIDTHS or (40 < edge < 300 and widths.count(edge) > 1)
    if not looks_wrapped:
        return lines
    quoted = all(line.startswith("> ") for line in lines if len(line) == edge)
    joined = [[lines[0]]]
    for previous_width, line in zip(widths, lines[1:], strict=False):
        if previous_width == edge and not _NEW_RECORD.match(line):
            joined[-1].append(line.removeprefix("> ") if quoted else line)
        else:
            joined.append([line])
    return list(map("".join, joined))
