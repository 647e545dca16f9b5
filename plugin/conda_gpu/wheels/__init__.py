"""Work with wheel indexes: read pip's settings, list files, resolve requirements and download wheels."""

from .candidates import Wanted
from .downloads import download, is_cached, unpacking
from .files import DistFile
from .index import WheelIndex
from .resolver import resolve
from .settings import IndexSettings, pip_settings
from .store import sha256_of
from .target import Target
from .unpacked import Member, Unpacked
from .unresolvable import Unresolvable

__all__ = [
    "DistFile",
    "IndexSettings",
    "Member",
    "Target",
    "Unpacked",
    "Unresolvable",
    "Wanted",
    "WheelIndex",
    "download",
    "is_cached",
    "pip_settings",
    "resolve",
    "sha256_of",
    "unpacking",
]
