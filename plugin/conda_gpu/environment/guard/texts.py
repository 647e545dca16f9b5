"""Reads and rewrites files that the guard shares with the user, so that the user's bytes stay as they are."""

from __future__ import annotations

from pathlib import Path

from ...storage import atomic_write


def read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return ""


def write(path: Path, text: str) -> None:
    """Write a file atomically if its text has changed. An empty text removes the file, unless it is a link."""
    if text == read(path):
        return
    if not text and not path.is_symlink():
        path.unlink()
        return
    with atomic_write(path) as draft:
        draft.write_bytes(text.encode(errors="surrogateescape"))
