"""Keeps the GPU stack whole through later conda and pip commands."""
