"""What conda does not tell its solve hooks."""

from __future__ import annotations

import inspect
from pathlib import Path

from conda.base.context import context
from conda.core.solve import Solver


def solving_prefix() -> Path:
    """The environment being solved. conda's target is another where `conda env update` takes the name from its file."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(solver := frame.f_locals.get("self"), Solver):
            return Path(solver.prefix)
        frame = frame.f_back
    return Path(context.target_prefix)


def errors_take_hints() -> bool:
    """Whether this conda lets a plugin add to the message of a failed solve."""
    hook = getattr(context.plugin_manager.hook, "conda_error_hints", None)
    return bool(hook and hook.has_spec())
