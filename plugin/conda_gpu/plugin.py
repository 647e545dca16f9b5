"""Registers the plugin's hooks. Every conda command imports this module, so each hook imports its code lazily."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from conda import CondaError
from conda.base.context import context, locate_prefix_by_name
from conda.plugins import hookimpl, types

from .cli import options

#: The driver is asked about a plain solve only if it installs a package whose name starts with one of these.
GPU_PACKAGES = ("tensorflow", "pytorch", "jaxlib", "cupy", "cudatoolkit", "cuda-cudart", "cudnn", "libcudnn")
# Groups of conda commands.
_TAKING_FILES = {"create", "install", "update", "env_create", "env_update"}
_CHANGING = {*_TAKING_FILES, "remove", "env_remove", "rename"}
_READING = {"list", "run", "export", "env_export", "doctor", "gpu-doctor", "gpu-lock"}
#: The paths that exist while a conda-gpu command works on an environment. `{}` is the name of its folder.
_SIGNS_OF_WORK = ("{}/conda-meta/.conda-gpu", "{}/conda-gpu-unfinished", ".{}.conda-gpu")
#: The path of our environment that the command may rename or remove. Its name cannot be looked up afterwards.
_leaving: list[Path] = []
#: The environments that the command has solved for. `conda env update` may take the name of one from its file.
_solved: list[Path] = []


@hookimpl
def conda_subcommands() -> Iterator[types.CondaSubcommand]:
    for name, summary in (
        ("create", "Create a deep-learning environment that fits the NVIDIA driver and card."),
        ("install", "Add to an environment or change it, keeping its GPU stack working."),
        ("update", "Update some packages, or all, to the newest that fit the driver and the card."),
        ("remove", "Remove packages from an environment, with what only they needed."),
        ("lock", "Write a lockfile for one machine or many, without installing."),
        ("info", "Show the NVIDIA driver, the cards, and the newest framework releases that they can run."),
        ("doctor", "Say why an environment does not use the GPU, or what an error means, and mend it."),
        ("cache", "Show what conda-gpu keeps on disk, or remove what no environment uses."),
        ("templates", "List the environment templates, or copy one as a starting point."),
    ):
        parser = getattr(options, name)
        yield types.CondaSubcommand(name=f"gpu-{name}", summary=summary, action=_action(name), configure_parser=parser)


@hookimpl
def conda_settings() -> Iterator[types.CondaSetting]:
    from conda.common.configuration import MapParameter, PrimitiveParameter

    description = "Warn when a plain solve is about to install a stack that cannot use this machine's GPU."
    yield types.CondaSetting("gpu_warnings", description, PrimitiveParameter(True, element_type=bool))
    description = "Seconds to wait for the NVIDIA driver. A server without persistence mode can need most of a minute."
    yield types.CondaSetting("gpu_driver_timeout", description, PrimitiveParameter(90, element_type=int))
    description = "By framework, the mirror that --vendor-index uses in place of the framework's own wheel index."
    yield types.CondaSetting("gpu_vendor_indexes", description, MapParameter(PrimitiveParameter("", element_type=str)))
    description = "How many GB the cache may keep that no environment uses. A negative number means no limit."
    yield types.CondaSetting("gpu_cache_limit_gb", description, PrimitiveParameter(10.0, element_type=float))


@hookimpl
def conda_pre_commands() -> Iterator[types.CondaPreCommand]:
    def recover(command: str) -> None:
        prefix = _target()
        if prefix and _has_signs_of_work(prefix):
            if command in _CHANGING and not context.dry_run:
                _commands().before_change(prefix)
            else:
                _commands().before_reading(prefix)
        source = _locate(_argument("clone"))
        if source and _has_signs_of_work(source):
            _commands().before_reading(source)

    def refuse_locks(command: str) -> None:
        named = _argument("file") or []
        files = [named] if isinstance(named, str) else named
        files = [name for name in files if not name.endswith(".txt")]
        if files:
            _commands().refuse_locks(files)

    def before_leaving(command: str) -> None:
        prefix = _target()
        if prefix and _exists(prefix / "etc/conda-gpu") and not context.dry_run:
            _leaving.append(prefix)
            if command == "rename":
                _commands().before_rename(prefix)

    def before_clean(command: str) -> None:
        import_module(".cli.cache", __package__).before_clean(context._argparse_args)

    yield types.CondaPreCommand("conda-gpu-cache", before_clean, {"clean"})
    yield types.CondaPreCommand("conda-gpu-locks", refuse_locks, _TAKING_FILES)
    yield types.CondaPreCommand("conda-gpu-recovery", recover, _CHANGING | _READING)
    yield types.CondaPreCommand("conda-gpu-leaving", before_leaving, {"rename", "remove", "env_remove"})


@hookimpl
def conda_post_commands() -> Iterator[types.CondaPostCommand]:
    def after_create(command: str) -> None:
        prefix = _target()
        if prefix and _guarded(prefix) and not context.dry_run:
            _commands().after_create(prefix)

    def after_rename(command: str) -> None:
        new = _locate(_argument("destination")) if _leaving else None
        if new:
            _commands().after_rename(_leaving.pop(), new)

    def after_removal(command: str) -> None:
        if _leaving:
            _commands().after_removal(_leaving.pop())

    def after_change(command: str) -> None:
        prefix = _solved[-1] if _solved else _target()
        if prefix and _exists(prefix / "etc/conda-gpu/conda-lock.yml") and not context.dry_run:
            _commands().after_change(prefix, _argument("packages") if command == "install" else None)

    yield types.CondaPostCommand("conda-gpu-lock", after_change, {"install", "update", "remove", "env_update"})
    yield types.CondaPostCommand("conda-gpu-clone", after_create, {"create"})
    yield types.CondaPostCommand("conda-gpu-rename", after_rename, {"rename"})
    yield types.CondaPostCommand("conda-gpu-removal", after_removal, {"remove", "env_remove"})


@hookimpl
def conda_pre_solves() -> Iterator[types.CondaPreSolve]:
    def action(add: Collection[Any], remove: Collection[Any]) -> None:
        prefix = _solving()
        _solved.append(prefix)
        if _guarded(prefix):
            _hooks().before_solve(prefix, add, remove)

    yield types.CondaPreSolve("conda-gpu-guard", action)


@hookimpl
def conda_post_solves() -> Iterator[types.CondaPostSolve]:
    def action(repodata: str, unlink: Sequence[Any], link: Sequence[Any]) -> None:
        prefix = _solving()
        if _guarded(prefix):
            _hooks().after_solve(prefix, unlink, link)
        elif any(record.name.startswith(GPU_PACKAGES) for record in link):
            _hooks().advise(prefix, link)

    yield types.CondaPostSolve("conda-gpu-guard", action)


@hookimpl
def conda_health_checks() -> Iterator[types.CondaHealthCheck]:
    def action(prefix: str, verbose: bool) -> None:
        import_module(".cli.doctor", __package__).health_check(Path(prefix), verbose)

    yield types.CondaHealthCheck("gpu", action)


@hookimpl(optionalhook=True)
def conda_error_hints(error: CondaError) -> Iterator[Any]:
    # The module is loaded only if this command had a solve that concerns us.
    hooks = sys.modules.get(f"{__package__}.cli.hooks")
    if hooks:
        for text in hooks.explain_failed_solve(error):
            yield types.CondaErrorHint(text=text, hint_code="conda_gpu_guard")


def _action(command: str) -> Callable[..., int]:
    def run(args: Namespace) -> int:
        import gc

        # Loading an index makes a great many objects, which the collector would otherwise scan again and again.
        # gc.freeze() is no option, because libmamba crashes at exit if its objects are never collected.
        gc.set_threshold(50_000)
        output = import_module(".cli.output", __package__)
        output.escape_unencodable_characters()
        import_module(".conda_api.channel_variables", __package__).remember()
        try:
            with import_module(".cli.eviction", __package__).evicting():
                return int(import_module(f".cli.{command}", __package__).run(args))
        except BrokenPipeError:
            return int(output.end_after_closed_pipe())

    return run


def _hooks() -> Any:
    return import_module(".cli.hooks", __package__)


def _commands() -> Any:
    return import_module(".cli.conda_commands", __package__)


def _argument(name: str) -> Any:
    return context._argparse_args.get(name)


def _locate(name: str | None) -> Path | None:
    """Return the prefix of an environment that is given by its name or its path."""
    if not name:
        return None
    with suppress(CondaError):
        return Path(name).expanduser().absolute() if os.sep in name else Path(locate_prefix_by_name(name))
    return None


def _has_signs_of_work(prefix: Path) -> bool:
    return any(_exists(prefix.parent / sign.format(prefix.name)) for sign in _SIGNS_OF_WORK)


def _solving() -> Path:
    from .conda_api.solve_hooks import solving_prefix

    return solving_prefix()


def _target() -> Path | None:
    with suppress(CondaError, OSError):  # conda goes on to report a bad name itself.
        prefix = Path(context.target_prefix)
        return prefix.resolve() if prefix.is_symlink() else prefix
    return None


def _guarded(prefix: Path) -> bool:
    return _exists(prefix / "etc/conda-gpu/record.json")


def _exists(path: Path) -> bool:
    with suppress(OSError):
        return path.exists()
    return False
