"""File operations that work around Windows' limits, and the rule for which files may be hard-linked."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from conda.gateways.disk.delete import rm_rf

#: A file with a binary's extension counts as large from this many bytes on.
_LARGE_BINARY = 64 << 10
#: Any other file, except source code, counts as a large binary from this many bytes on.
_LARGE_FILE = 8 << 20
_BINARY = re.compile(r"\.(so(\.\d+)*|dll|pyd|exe|a|lib|bc|cubin|fatbin)$")
_SOURCES = (".py", ".h", ".hpp", ".cuh", ".json", ".txt", ".yaml", ".yml", ".js")


def long_path(path: str) -> str:
    """Return an absolute path in the form that Windows does not limit to 260 characters.

    TensorFlow's headers have longer paths than that.
    """
    if os.name != "nt":
        return path
    path = os.path.normpath(path)
    return "\\\\?\\" + ("UNC" + path[1:] if path.startswith("\\\\") else path)


def is_large_binary(path: str, size: int) -> bool:
    """Return whether environments may share a file by a hard link.

    Nobody edits large binaries, and they make up most of an environment's size.
    """
    if size < _LARGE_BINARY or path.endswith(_SOURCES):
        return False
    return size >= _LARGE_FILE or bool(_BINARY.search(path))


def delete(folder: Path) -> None:
    """Delete a folder, including its read-only files. Leave behind what cannot be deleted."""
    if sys.platform == "win32":
        # conda's rm_rf hands the path to cmd.exe, which expands a %NAME% in it.
        shutil.rmtree(
            long_path(str(folder.absolute())), onerror=lambda _call, stuck, _error: _delete_or_move(Path(stuck))
        )
    else:
        rm_rf(str(folder))


def _delete_or_move(file: Path) -> None:
    """Delete a read-only file. If the file is in use, move it to the temporary folder, which Windows allows.

    Some files are always in use: an environment's pip.exe is a hard link to the running conda.exe.
    """
    with suppress(OSError):
        try:
            file.chmod(0o666)
            file.unlink()
        except OSError:
            if file.is_file():
                file.rename(Path(tempfile.gettempdir(), f"{uuid.uuid4().hex}.conda_trash"))
