"""Runs conda so that it can reach none of this machine's environments and settings.

    python isolated_conda.py ARGUMENTS...

Variables alone cannot do that. conda always reads the .condarc of the system and of its base, and it always looks for
named environments in its base's envs folder.
"""

import atexit
import os
import sys

from conda.base import context


def isolate():
    """Make conda read only the file in $CONDARC, and look only in the configured envs_dirs."""
    expand = context.Context._expand_search_path
    context.Context._expand_search_path = staticmethod(lambda _places, **_names: expand(["$CONDARC"]))
    context.mockable_context_envs_dirs = lambda _writable, _root, configured: tuple(configured)


def leave(status):
    """Exit, skipping the interpreter's shutdown under the rattler solver.

    py-rattler's threads can crash an interpreter that shuts down just after a solve, even with no plugin.
    """
    if context.context.solver != "rattler":
        sys.exit(status)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status or 0)


if __name__ == "__main__":
    del sys.path[0]
    isolate()
    from conda.cli.main import main

    leave(main())
