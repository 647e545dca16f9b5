"""Stops later conda, pip and uv commands from breaking an environment's GPU stack."""
