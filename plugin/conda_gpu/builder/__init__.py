"""Turns sources into wheels. Reading a source runs none of its code. Only `backend.py` does that."""
