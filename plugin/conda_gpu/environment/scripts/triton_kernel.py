"""The kernel for the self-test of Triton, which compiles only functions that it can read from a file."""

import triton
import triton.language as tl


@triton.jit
def fill(values):  # type: ignore[no-untyped-def]
    places = values + tl.arange(0, 64)
    tl.store(places, tl.load(places) + 1.0)
