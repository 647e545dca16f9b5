"""conda's entry point. Every conda command imports this, so the work is imported only when it is asked for."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from importlib import import_module

from conda.plugins import hookimpl
from conda.plugins.types import CondaSubcommand

from .cli import options


@hookimpl
def conda_subcommands() -> Iterator[CondaSubcommand]:
    yield CondaSubcommand(
        name="gpu-create",
        summary="Create a deep-learning environment that fits the NVIDIA driver and card.",
        action=_action("create"),
        configure_parser=options.create,
    )
    yield CondaSubcommand(
        name="gpu-info",
        summary="Show the NVIDIA driver, the cards, and the newest framework releases that they can run.",
        action=_action("info"),
        configure_parser=options.info,
    )


def _action(command: str) -> Callable[..., int]:
    def run(args: Namespace) -> int:
        import_module(".cli.output", __package__).survive_any_code_page()
        return int(import_module(f".cli.{command}", __package__).run(args))

    return run
