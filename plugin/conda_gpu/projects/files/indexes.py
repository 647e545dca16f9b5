"""Check the wheel indexes that a project file names."""

from __future__ import annotations

from contextlib import suppress
from urllib.parse import urlsplit

from .entries import absolute_path
from .project import Index, Project


def add_index(project: Project, index: Index) -> None:
    if index.option not in ("--trusted-host", "--no-index"):
        index = checked_index(index)
    project.indexes.append(index)


def checked_index(index: Index) -> Index:
    """Return the index, with a folder turned into an absolute file: address. Refuse any other but a web address."""
    is_folder = "://" not in index.address or index.value.startswith("file:")
    if is_folder and index.value and "@" not in index.value and "${" not in index.address:
        return index._replace(value=absolute_path(index.address, index.place).as_uri())
    if not _is_web_address(index.address):
        raise index.place.wrong("an index needs a folder, or an address that starts with https://.")
    return index


def _is_web_address(address: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(address)
        # Reading `port` raises ValueError if it is not a number.
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False
