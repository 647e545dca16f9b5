"""Take apart the addresses of indexes and files, remote or local."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

_USERINFO = re.compile(r"(?<=//)[^/?#]*@")


def without_user(url: str) -> str:
    """Return the address without its `user:password@`, which goes into a header. The rest is unchanged."""
    return _USERINFO.sub("", url, count=1) if "@" in url else url


def is_local(url: str) -> bool:
    return url[:5].lower() == "file:"


def local_path(url: str) -> Path:
    parts = urlsplit(url)
    share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    return Path(url2pathname(share + parts.path))


def file_name(url: str) -> str:
    """Return the last part of the path. `urlsplit` is too slow for a listing of ten thousand links."""
    return unquote(url.partition("#")[0].partition("?")[0].rpartition("/")[2])
