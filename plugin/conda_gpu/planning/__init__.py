"""Chooses a stack for a request and some machines, and solves it into a lock."""
