"""Search for builds, a CUDA runtime and packages that fit a request and some machines.

The solver does no I/O of its own: it reaches the channels, the wheel index and package facts through `protocols`. It
writes no sentences either. What cannot work comes back as conflicts.
"""
