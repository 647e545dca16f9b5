"""Reads the files that users hand to us."""
