"""Locks as files: conda-lock v1 (CEP 37), explicit lists, and exports for other installers."""

from .exports import exports
from .format import FORMAT, LOCK_PATH, SIZE_LIMIT, dumps
from .reading import NewerFormat, loads

__all__ = ["FORMAT", "LOCK_PATH", "SIZE_LIMIT", "NewerFormat", "dumps", "exports", "loads"]
