"""Makes an environment's R use the environment's Python, with or without activation."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from .layout import SCRIPTS, Layout

_SCRIPT = "conda-gpu.R"
_CALL = f'local(if (file.exists(script <- file.path(R.home(), "etc", "{_SCRIPT}"))) source(script, local = TRUE))'


def wire_r(layout: Layout) -> None:
    """Add the start-up script to the environment's R, if it has one. The user may install reticulate later."""
    folder = layout.prefix / "lib/R/etc"
    if not (folder.is_dir() and (folder.parent / "library/base").is_dir()):
        return
    python = layout.python.relative_to(layout.prefix).as_posix()
    conda = Path(sys.prefix, "Scripts/conda.exe" if layout.windows else "bin/conda").as_posix()
    script = (SCRIPTS / "startup.R").read_text(encoding="ascii")
    _replace(folder / _SCRIPT, f"{script}\nstart({_literal(python)}, {_literal(conda)})\n".encode("ascii"))

    profile = folder / "Rprofile.site"
    present = profile.read_bytes() if profile.exists() else b""
    if _SCRIPT.encode() not in present:
        # First, so that the user's own lines win.
        _replace(profile, f"{_CALL}\n".encode() + present.removeprefix(b"\xef\xbb\xbf"))


def _literal(text: str) -> str:
    """Return an R string literal that has the same bytes in every locale."""
    escaped = re.sub(rb"[^\w/.:-]", lambda byte: b"\\x%02x" % ord(byte[0]), os.fsencode(text))
    return f'"{escaped.decode("ascii")}"'


def _replace(path: Path, content: bytes) -> None:
    """Make a new file, since the old one may be a hard link into conda's cache or into the journal's backups."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)
