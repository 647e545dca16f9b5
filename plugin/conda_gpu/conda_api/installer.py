"""Links the fetched conda packages of a lock."""

from __future__ import annotations

import io
import locale
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from conda import CondaError, CondaMultiError
from conda.base.context import context
from conda.core.envs_manager import get_user_environments_txt_file
from conda.core.link import PrefixSetup, UnlinkLinkTransaction
from conda.core.path_actions import LinkPathAction, PrefixPathAction, UnlinkPathAction
from conda.core.prefix_data import PrefixData
from conda.exceptions import CondaSignalInterrupt
from conda.models.enums import LinkType
from conda.models.match_spec import MatchSpec
from conda.models.prefix_graph import PrefixGraph
from conda.models.records import PackageRecord

from ..errors import Alternative, Cause, Refusal
from ..model import Package
from ..scrubbing import scrubbed
from . import cache_users
from .disk import is_large_binary
from .package_cache import fetched
from .settings import channel_name

_SCRIPT = re.compile(r"-(pre|post)-(un)?link\.(sh|bat)$")


@dataclass(frozen=True)
class Footprint:
    """The files that a transaction is about to change. Paths are relative to the prefix."""

    #: The files that it creates, replaces or removes.
    paths: list[str]
    #: The files that it writes into.
    edited: list[str]
    #: Whether it runs any package's link or unlink script. Such a script may write anywhere.
    runs_scripts: bool


def link(
    prefix: Path,
    packages: Sequence[Package],
    history: Iterable[MatchSpec | str],
    unlink: Iterable[str] = (),
    *,
    around: Callable[[Footprint], AbstractContextManager[object]] = nullcontext,
    scratch: Path | None = None,
) -> None:
    """Link fetched packages, after unlinking the named ones. Later solves treat `history` as requested.

    `around` makes a context manager, which is entered before the environment is changed.
    `scratch` is a folder for temporary files, on the environment's disk.
    """
    # A package's own metadata may be out of date: the lock has its dependencies as the channel corrected them.
    records = [PackageRecord.from_objects(fetched(package), depends=package.depends) for package in packages]
    PrefixData._cache_.clear()
    leaving = [PrefixData(prefix).get(name) for name in unlink]
    setup = PrefixSetup(
        str(prefix),
        tuple(reversed(tuple(PrefixGraph(leaving).graph))),
        tuple(PrefixGraph(records).graph),
        (),
        tuple(map(MatchSpec, history)),
        (),
    )
    # conda copies the command line into the environment's history.
    arguments = sys.argv
    sys.argv = [scrubbed(argument) for argument in arguments]
    try:
        with (
            _quiet(silent=not (records or leaving)),
            context._override("register_envs", context.register_envs and _can_register(prefix)),
        ):
            transaction = UnlinkLinkTransaction(setup)
            transaction.prepare()
            # Skip byte-compiling noarch packages such as pip, which takes as long as all the rest. Python compiles
            # what it imports. conda still lists the .pyc files, so they are removed with their package.
            for groups in transaction.prefix_action_groups.values():
                groups.compile_action_groups.clear()
            if scratch:
                transaction.transaction_context["temp_dir"] = str(scratch / "conda")
            actions = _actions(transaction)
            _copy_what_people_edit(actions)
            with around(_footprint(actions)), _history_scrubbed(prefix, [*leaving, *records]):
                transaction.execute()
    except (CondaError, OSError) as error:
        raise _link_refusal(prefix, _explain(error)) from None
    finally:
        sys.argv = arguments
    cache_users.register(prefix)


def _link_refusal(prefix: Path, failure: str) -> Refusal:
    advice = []
    if " " in str(prefix) and "script" in failure:
        advice.append(Alternative("Some packages' scripts fail on a path with a space: choose another with -p."))
    return Refusal(Cause.INSTALL_FAILED, f"conda could not install the packages.\n{failure}", advice)


@contextmanager
def _history_scrubbed(prefix: Path, records: Sequence[PackageRecord]) -> Iterator[None]:
    """Remove secrets from what conda adds to the environment's history inside the block.

    conda writes each package's channel there, including any token in the channel's path.
    """
    path = prefix / "conda-meta" / "history"
    start = path.stat().st_size if path.exists() else 0
    yield
    if path.exists():
        with path.open("r+b") as history:
            history.seek(start)
            added = history.read().decode(errors="surrogateescape")
            for name in {record.channel.canonical_name for record in records}:
                added = re.sub(rf"(?<![\w/]){re.escape(name)}(?=[/:])", lambda found: channel_name(found[0]), added)
            history.seek(start)
            history.write(scrubbed(added).encode(errors="surrogateescape"))
            history.truncate()


def _actions(transaction: UnlinkLinkTransaction) -> list[Any]:
    """Return the transaction's actions that change a path in the environment."""
    actions: list[Any] = []
    for groups_by_kind in transaction.prefix_action_groups.values():
        for group in chain.from_iterable(groups_by_kind):
            actions += [action for action in group.actions if isinstance(action, PrefixPathAction)]
    return actions


def _copy_what_people_edit(actions: Iterable[Any]) -> None:
    """Have conda copy the files of Python packages instead of linking them, except large binaries.

    An edit to a linked file would change every other environment, and conda's cache.
    """
    for action in actions:
        if isinstance(action, LinkPathAction) and action.link_type in (LinkType.hardlink, LinkType.softlink):
            size = getattr(action.source_path_data, "size_in_bytes", None) or 0
            if is_copied(action.target_short_path, size):
                action.link_type = LinkType.copy


def is_copied(path: str, size: int) -> bool:
    """Return whether an environment gets its own copy of a conda package's file."""
    is_python = "site-packages/" in path or path.endswith(".py")
    return is_python and not is_large_binary(path, size)


def _footprint(actions: Iterable[Any]) -> Footprint:
    history = "conda-meta/history"
    paths = [f"{history}.c~", "conda-meta/created_at"]
    for action in actions:
        if getattr(action, "link_type", None) != LinkType.directory and action.target_short_path != history:
            paths.append(action.target_short_path)
            if isinstance(action, UnlinkPathAction):
                paths.append(action.holding_short_path)
    paths = list(dict.fromkeys(path.replace(os.sep, "/") for path in paths))
    return Footprint(paths, [history], any(map(_SCRIPT.search, paths)))


def _can_register(prefix: Path) -> bool:
    """Return whether conda can safely list this environment in environments.txt.

    conda writes that file in UTF-8 but reads it in the system's code page, so a Chinese path can crash it.
    """
    encoding = locale.getpreferredencoding(False)
    try:
        with suppress(OSError):
            Path(get_user_environments_txt_file()).read_text(encoding)
        return str(prefix).encode().decode(encoding) == str(prefix)
    except UnicodeError:
        return False


def _quiet(*, silent: bool) -> redirect_stdout[io.StringIO] | nullcontext[None]:
    """Discard conda's output under --json. conda prints progress as JSON documents, and we promise exactly one."""
    return redirect_stdout(io.StringIO()) if context.json or silent else nullcontext()


def _explain(error: BaseException) -> str:
    """Return an error's text. conda wraps Ctrl-C like any other failure, so raise KeyboardInterrupt for that."""
    if isinstance(error, CondaMultiError):
        return "\n".join(dict.fromkeys(_explain(each) for each in error.errors if isinstance(each, BaseException)))
    if isinstance(error, (CondaSignalInterrupt, KeyboardInterrupt)):
        raise KeyboardInterrupt from None
    return str(error).strip()
