"""Finds out what our solve hooks need to know, and conda does not pass to them."""

from __future__ import annotations

import inspect
from pathlib import Path

from conda.base.context import context
from conda.core.solve import Solver


def solving_prefix() -> Path:
    """Return the environment that is being solved, by finding the solver on the call stack.

    `context.target_prefix` is wrong when `conda env update` takes the environment's name from its file.
    """
    frame = inspect.currentframe()
    while frame:
        caller = frame.f_locals.get("self")
        if isinstance(caller, Solver):
            return Path(caller.prefix)
        frame = frame.f_back
    return Path(context.target_prefix)
