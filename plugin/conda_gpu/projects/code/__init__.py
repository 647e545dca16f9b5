"""Read a project's Python code, without running it, for the modules and names that it needs."""

from .reading import Code, Use, read_code

__all__ = ["Code", "Use", "read_code"]
