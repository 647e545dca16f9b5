"""Removes personal details and secrets from text that other programs wrote."""

from __future__ import annotations

import getpass
import os
import platform
import re
from contextlib import suppress

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+]*://\S+", re.IGNORECASE)
# A folder's name may hold spaces. It is safer to remove too much than too little.
_FOLDERS = re.compile(r"""(?:\b[A-Za-z]:|(?<![\w.])~?)[/\\]+(?:[^/\\\n'":]*[/\\]+)*""")
_UUID = re.compile(r"\b(GPU|MIG)-[0-9a-f]{4}[0-9a-f-]*")
_SECRET = re.compile(
    r"(token|secret|password|passwd|api_?key|authorization)(\w*\s*[=:]\s*)(?:Bearer |Basic )?\S+", re.I
)
#: A variable's value is kept if it is shorter than this, since it is then likely to be an ordinary word.
_MIN_VALUE_LENGTH = 8
_MAX_TEXT_LENGTH = 600


def anonymise(text: object) -> str:
    """Return `text` on one line, without addresses, folders, names, serial numbers or the values of variables."""
    text = _ADDRESS.sub("<address>", str(text))
    home = os.path.expanduser("~")  # noqa: PTH111  (Path.home() raises where there is none.)
    if len(home) > 1:
        text = re.sub(re.escape(home) + r"(?!\w)", "/<home>", text)
    text = _FOLDERS.sub(".../", text)
    text = _UUID.sub(r"\1-<id>", text)
    text = _SECRET.sub(r"\1\2<hidden>", text)
    for name, value in sorted(os.environ.items(), key=lambda pair: -len(pair[1])):
        if len(value) >= _MIN_VALUE_LENGTH and not re.fullmatch(r"\d+(\.\d+)+", value):
            text = text.replace(value, f"<{name}>")
    for name, replacement in _names():
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", replacement, text, flags=re.IGNORECASE)
    return " ".join(text.split())[:_MAX_TEXT_LENGTH]


def _names() -> list[tuple[str, str]]:
    names = [(platform.node(), "<host>"), (platform.node().partition(".")[0], "<host>")]
    with suppress(OSError, KeyError, ImportError):  # A container's user may have no name.
        names.append((getpass.getuser(), "<user>"))
    return [(name, replacement) for name, replacement in names if name]
