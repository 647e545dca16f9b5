"""Written by conda-gpu, and run by conda-gpu-pip.pth whenever this environment's Python starts.

It adds the environment's constraints to those that `pip install` has from its options, variables and settings. No
setting of pip's can do that, since each takes the place of the others. CONDA_GPU_UNGUARDED=1 turns it off.
It runs on Python 3.5 and up.
"""

import os
import sys

if False:  # For the type checker only.
    from typing import Any

CONSTRAINTS = os.path.join(sys.prefix, "etc", "conda-gpu", "constraints.txt")


class PipWatcher:
    """An import finder that finds nothing, and notices that pip is starting."""

    def __init__(self) -> None:
        self.done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if not self.done and name.startswith("pip."):
            self.done = True
            if os.path.isfile(CONSTRAINTS):
                extend_parser()

    def invalidate_caches(self) -> None:
        pass


def extend_parser() -> None:
    """Patch optparse to add our constraints. Every pip uses optparse, while pip's own modules keep changing."""
    import optparse

    check_values = optparse.OptionParser.check_values

    def with_constraints(parser: "Any", values: "Any", arguments: "Any") -> "Any":
        if type(parser).__module__.startswith("pip.") and getattr(parser, "name", None) == "install":
            values.constraints = list(values.constraints) + [CONSTRAINTS]
        return check_values(parser, values, arguments)

    optparse.OptionParser.check_values = with_constraints  # type: ignore[method-assign, assignment]


if not os.environ.get("CONDA_GPU_UNGUARDED"):
    sys.meta_path.insert(0, PipWatcher())
