"""Reads the GPU code in libraries, wheels and conda packages, without running or unpacking anything."""

from ..catalogue.library_code import LibraryCode, exempt, needed_ptx, support
from .sources import scan, scan_files

__all__ = ["LibraryCode", "exempt", "needed_ptx", "scan", "scan_files", "support"]
