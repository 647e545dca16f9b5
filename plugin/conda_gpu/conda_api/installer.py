"""Downloads and links the conda packages of a lock."""

from __future__ import annotations

import io
import locale
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

from conda import CondaError, CondaMultiError
from conda.base.context import context
from conda.common.path import url_to_path
from conda.core.envs_manager import get_user_environments_txt_file
from conda.core.link import PrefixSetup, UnlinkLinkTransaction
from conda.core.package_cache_data import PackageCacheData, ProgressiveFetchExtract
from conda.core.path_actions import LinkPathAction, PrefixPathAction, UnlinkPathAction
from conda.core.prefix_data import PrefixData
from conda.exceptions import CondaSignalInterrupt
from conda.gateways.connection.download import download
from conda.gateways.disk.read import compute_sum, read_repodata_json
from conda.models.enums import LinkType
from conda.models.match_spec import MatchSpec
from conda.models.prefix_graph import PrefixGraph
from conda.models.records import PackageCacheRecord, PackageRecord

from .. import leases
from ..errors import Alternative, Cause, Refusal
from ..model import Package
from ..scrubbing import scrubbed
from ..storage import atomic_write
from . import cache_users, downloaded, progress
from .disk import is_large_binary
from .records import to_package
from .settings import cache_dir_if_any, channel_name, with_credentials

# conda tries a download once, and resumes an interrupted one when it is asked again.
_ATTEMPTS = 4
_SCRIPT = re.compile(r"-(pre|post)-(un)?link\.(sh|bat)$")


def cached(package: Package) -> PackageCacheRecord | None:
    """Return the unpacked copy of exactly this file in conda's caches, from whichever mirror, or None."""
    # conda's own query would unpack again whatever another command is unpacking at this moment.
    for cache, name in product(context.pkgs_dirs, {package.filename, package.url.rpartition("/")[2]}):
        folder = Path(cache, downloaded.folder_name(name))
        with suppress(OSError, ValueError, KeyError, TypeError):
            stated = read_repodata_json(str(folder))
            places = {"package_tarball_full_path": str(Path(cache, stated["fn"])), "extracted_package_dir": str(folder)}
            record = PackageCacheRecord.from_objects(stated, **places)
            if record.is_extracted and _exactly(package).match(record):
                return record
    return None


def _exactly(package: Package) -> MatchSpec:
    return MatchSpec(name=package.name, version=f"=={package.version}", build=package.build, **_hashes(package))


def fetch(packages: Sequence[Package]) -> list[Package]:
    """Download and unpack packages into conda's cache, checking their hashes.

    Return the packages, with any hash that their channel did not state filled in.
    """
    if not packages:
        return []
    downloaded.lease(packages)
    with _alone_in_the_cache(packages):
        missing = _not_cached(packages)
        with downloaded.marking(missing):
            _download(missing)
            return [_with_hashes(package) for package in packages]


@contextmanager
def _alone_in_the_cache(packages: Sequence[Package]) -> Iterator[None]:
    """Wait until no other command of ours unpacks a package, and have conda read its cache then.

    conda deletes a folder before it unpacks into it, though another command may be linking from that folder.
    """
    cache = cache_dir_if_any()
    waiting = partial(progress.spinner, "Waiting for the downloads of another conda-gpu command")
    with leases.unpacking_alone(cache, waiting) if cache else nullcontext():
        if not all(any(PackageCacheData.query_all(_exactly(package))) for package in packages):
            PackageCacheData.clear()  # Another command may have fetched them since conda last looked.
            PackageCacheData.get_all_extracted_entries()
        yield


def _download(packages: Sequence[Package]) -> None:
    failure = ""
    missing = packages
    for _ in range(_ATTEMPTS):
        if not missing:
            break
        _check_offline(missing)
        for package in missing:
            _check_local(package)
        # Start with the largest, so that it does not run alone at the end.
        largest_first = sorted(missing, key=lambda package: -(package.size or 0))
        try:
            with _quiet():
                ProgressiveFetchExtract([_spec(package) for package in largest_first]).execute()
        except (CondaError, OSError) as error:
            failure = _explain(error)
        missing = _not_cached(packages)
    if missing:
        files = ", ".join(package.filename for package in missing)
        again = Alternative("Run the command again: what has arrived is kept.")
        raise Refusal(Cause.DOWNLOAD_FAILED, f"Could not download and unpack {files}.\n{failure}", [again])


def _not_cached(packages: Sequence[Package]) -> list[Package]:
    return [package for package in packages if not cached(package)]


def _check_offline(missing: Sequence[Package]) -> None:
    """Refuse to download anything while conda is offline."""
    remote = [package.name for package in missing if not package.url.startswith("file:")]
    if context.offline and remote:
        message = f"Not in conda's cache: {', '.join(remote)}."
        raise Refusal(Cause.DOWNLOAD_FAILED, message, [Alternative("Drop --offline.")])


def save(package: Package, path: Path) -> Package:
    """Put a package's archive at `path`, checking its hash. Return the package with both of its hashes."""
    if not has_expected_hash(package, path):
        downloaded.lease([package])
        record = cached(package)
        if record and record.is_fetched:
            with atomic_write(path) as draft:
                shutil.copyfile(record.package_tarball_full_path, draft)
        elif context.offline and not package.url.startswith("file:"):
            message = f"{package.filename} is not in conda's cache as an archive. An install keeps only its content."
            raise Refusal(Cause.DOWNLOAD_FAILED, message, [Alternative("Drop --offline.")])
    failure = ""
    for _ in range(_ATTEMPTS):
        if not has_expected_hash(package, path):
            try:
                path.unlink(missing_ok=True)
                download(with_credentials(package.url), str(path), **_hashes(package))
            except (CondaError, OSError) as error:
                failure = _explain(error)
                continue
        return replace(package, md5=compute_sum(path, "md5"), sha256=compute_sum(path, "sha256"))
    raise Refusal(Cause.DOWNLOAD_FAILED, f"Could not download {package.filename}.\n{failure}")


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
    records = [PackageRecord.from_objects(_fetched(package), depends=package.depends) for package in packages]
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


def _fetched(package: Package) -> PackageCacheRecord:
    record = cached(package)
    if not record:
        message = f"{package.filename} was removed from conda's cache while this command ran, as `conda clean` does."
        raise Refusal(Cause.INSTALL_FAILED, message, [Alternative("Run the command again.")])
    return record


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


def _spec(package: Package) -> MatchSpec:
    """Return the spec that downloads a package.

    conda checks the sha256. The md5 is included so that conda does not read the file again to compute it.
    """
    md5 = {"md5": package.md5} if package.md5 else {}
    return MatchSpec(with_credentials(package.url), **md5 | _hashes(package))


def _hashes(package: Package) -> dict[str, str]:
    """Return the strongest hash that is stated for a package, under its algorithm's name."""
    if package.sha256:
        return {"sha256": package.sha256}
    return {"md5": package.md5} if package.md5 else {}


def has_expected_hash(package: Package, path: Path) -> bool:
    """Return whether the file exists and has the package's hash."""
    return path.is_file() and all(compute_sum(path, kind) == value for kind, value in _hashes(package).items())


def _check_local(package: Package) -> None:
    """Refuse a local file that has the wrong hash.

    conda checks only what it downloads. It records a file that it copies under whatever hash it was given.
    """
    path = Path(url_to_path(package.url)) if package.url.startswith("file:") else None
    if path and path.is_file() and not has_expected_hash(package, path):
        raise Refusal(Cause.DOWNLOAD_FAILED, f"{path} does not have the hash that is stated for it.")


def _with_hashes(package: Package) -> Package:
    """Fill in a fetched package's missing hashes and dependencies from conda's cache."""
    record = _fetched(package)

    def digest(kind: str) -> str | None:
        known = getattr(package, kind) or record.get(kind, None)
        return known or (compute_sum(record.package_tarball_full_path, kind) if record.is_fetched else None)

    # A package from an @EXPLICIT file has no dependencies.
    dependencies = package.dependencies or to_package(record).dependencies
    return replace(package, md5=digest("md5"), sha256=digest("sha256"), dependencies=dependencies)


def _quiet(*, silent: bool = False) -> redirect_stdout[io.StringIO] | nullcontext[None]:
    """Discard conda's output under --json. conda prints progress as JSON documents, and we promise exactly one."""
    return redirect_stdout(io.StringIO()) if context.json or silent else nullcontext()


def _explain(error: BaseException) -> str:
    """Return an error's text. conda wraps Ctrl-C like any other failure, so raise KeyboardInterrupt for that."""
    if isinstance(error, CondaMultiError):
        return "\n".join(dict.fromkeys(_explain(each) for each in error.errors if isinstance(each, BaseException)))
    if isinstance(error, (CondaSignalInterrupt, KeyboardInterrupt)):
        raise KeyboardInterrupt from None
    return str(error).strip()
