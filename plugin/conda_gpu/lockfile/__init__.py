"""Locks as files: conda-lock v1 (CEP 37), explicit lists, and exports for other installers."""

from .exports import exports
from .format import LOCK_PATH, SIZE_LIMIT, dumps
from .reading import NewerFormat, loads
from .schema import FORMAT

__all__ = ["FORMAT", "LOCK_PATH", "SIZE_LIMIT", "NewerFormat", "dumps", "exports", "loads"]
