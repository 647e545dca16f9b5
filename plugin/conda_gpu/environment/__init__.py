"""Builds an environment from a lock: install, wire, check."""
