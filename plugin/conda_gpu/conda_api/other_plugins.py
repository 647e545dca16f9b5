"""Runs the hooks of conda's other plugins before a command reads the channels."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from conda.base.context import context

from . import settings


def run_pre_commands(command: str, recorded_channels: Sequence[str] = ()) -> None:
    """Run the hooks that `conda COMMAND` would run, such as the check of a channel's terms of service.

    The hooks look at conda's channels, so a lock's `recorded_channels` are added to those while the hooks run.
    """
    hooks = context.plugin_manager.get_hook_results("pre_commands")
    hooks = [hook for hook in hooks if command in hook.run_for and not hook.name.startswith("conda-gpu-")]
    if not hooks:
        return
    typed = context._argparse_args.get("channel")
    if not context._argparse_args.get("override_channels"):
        settings.set_arguments(channel=[*(typed or ()), *recorded_channels] or typed)
    try:
        with redirect_stdout(sys.stderr if context.json else sys.stdout):
            for hook in hooks:
                hook.action(command)
    finally:
        settings.set_arguments(channel=typed)
