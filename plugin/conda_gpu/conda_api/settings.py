"""Reads conda's configuration, and overrides it temporarily to plan for another machine."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import requests
from conda.base.context import context, validate_channels
from conda.core.package_cache_data import PackageCacheData
from conda.exceptions import NoWritablePkgsDirError
from conda.gateways.connection.session import get_session
from conda.models.channel import Channel, all_channel_urls
from conda.plugins.virtual_packages import cuda

from ..errors import Alternative, Cause, Refusal
from ..scrubbing import scrubbed, variables_in, without_credentials

# How many seconds a fetched index stays fresh. This is long enough for one plan to fetch each index only once.
_INDEX_LIFETIME = 3600


def channels(recorded: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the channels to solve with. Their addresses may hold credentials.

    The channels of -c come first, then those `recorded` in a lock, then the configured ones.
    """
    configured = {channel_name(channel): channel for channel in context.channels}
    if not context._argparse_args.get("override_channels"):
        named = [channel_name(channel) for channel in context._argparse_args.get("channel") or ()]
        configured = {name: configured.get(name, name) for name in (*named, *recorded, *configured)}
    if not configured:
        raise Refusal(Cause.BAD_INPUT, "No conda channel is configured.", [Alternative("Add -c conda-forge.")])
    for channel in configured.values():
        unset = variables_in(channel)
        if unset:
            alternatives = [
                Alternative(f"Set {unset[0]}."),
                Alternative("Name other channels with --override-channels -c."),
            ]
            raise Refusal(
                Cause.BAD_INPUT, f"The channel {channel} needs the variable {unset[0]}, which is not set.", alternatives
            )
    return tuple(validate_channels(configured.values()))


def set_arguments(**arguments: object) -> None:
    """Set options as if they were on conda's command line, for the rest of the process."""
    context.__init__(argparse_args={**context._argparse_args, **arguments})


def add_channels(names: Sequence[str], *, alone: bool) -> None:
    """Add channels after those of -c, and before the configured ones.

    With `alone`, leave out the configured channels, as `conda env` does for `nodefaults`.
    """
    typed = [*(context._argparse_args.get("channel") or ()), *names]
    if alone and not typed:
        typed = [channel for channel in context.channels if channel != "defaults"]
    if typed:
        set_arguments(channel=typed, override_channels=alone and context.override_channels_enabled)


def channel_name(channel: str) -> str:
    """Return conda's short name for a channel.

    If that name contains a token, return the whole address instead, because the scrubber finds tokens only in those.
    """
    found = Channel(channel)
    name = without_credentials(found.canonical_name)
    address = without_credentials(found.base_url or "")
    return address if address.endswith(name) and not scrubbed(address).endswith(name) else name


def with_credentials(url: str) -> str:
    """Add the credentials of the configured channel to the address of a package on that channel."""
    for base in all_channel_urls(context.channels, with_credentials=True):
        plain = without_credentials(base)
        if url.startswith(plain + "/"):
            return str(base + url[len(plain) :])
    return url


def session_for(url: str) -> requests.Session:
    """Return an HTTP session with conda's proxies, certificates and retries."""
    session: requests.Session = get_session(url)
    return session


def packages_dir() -> Path:
    return Path(PackageCacheData.first_writable().pkgs_dir)


def cache_dir() -> Path:
    """Return the folder of our caches. It is inside conda's cache, so that `pkgs_dirs` moves both.

    A cache that an earlier release wrote is moved there.
    """
    folder = packages_dir() / "conda-gpu"
    earlier = earlier_cache_dir()
    if earlier.is_dir() and not folder.exists():
        try:
            earlier.rename(folder)
        except OSError:
            return earlier if earlier.is_dir() else folder
    return folder


def earlier_cache_dir() -> Path:
    """Return where conda-gpu 0.1 kept its caches. `conda clean` deletes that folder, even while it is in use."""
    return packages_dir() / "cache" / "conda-gpu"


def cache_dir_if_any() -> Path | None:
    """Return the folder of our caches, or None if conda has no writable cache."""
    try:
        return cache_dir()
    except NoWritablePkgsDirError:
        return None


@contextmanager
def targeting(platform: str, cuda_version: str | None, glibc: str | None) -> Iterator[None]:
    """Make conda solve for the given machine instead of the one that it runs on. This affects the whole process."""
    variables = {
        "CONDA_SUBDIR": platform,
        "CONDA_OVERRIDE_CUDA": cuda_version or "",
        "CONDA_NOTIFY_OUTDATED_CONDA": "false",
    }
    if sys.platform == "win32":
        cache = PackageCacheData.first_writable().pkgs_dir
        if not cache.isascii():
            # libmamba sees every channel as empty if its index is cached under a Chinese path. A short path is ASCII.
            short = ctypes.create_unicode_buffer(32768)
            if ctypes.WinDLL("kernel32").GetShortPathNameW(cache, short, len(short)):
                variables["CONDA_PKGS_DIRS"] = short.value
    if glibc:
        variables["CONDA_OVERRIDE_GLIBC"] = glibc
    if platform.split("-")[0] != context._native_subdir().split("-")[0]:
        # conda cannot detect the version of an operating system that it does not run on.
        variables |= {"CONDA_OVERRIDE_WIN": "10", "CONDA_OVERRIDE_LINUX": "4.18"}
    with variables_set(variables):
        yield


def reusing_indexes() -> AbstractContextManager[None]:
    """Make conda reuse the indexes that it has just fetched. By default it asks the channels again for every solve."""
    return variables_set({"CONDA_LOCAL_REPODATA_TTL": str(max(_INDEX_LIFETIME, context.local_repodata_ttl))})


@contextmanager
def variables_set(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables temporarily, and have conda reload its configuration from them."""
    saved = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    _reload_context()
    try:
        yield
    finally:
        for name, value in saved.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        _reload_context()


def _reload_context() -> None:
    # reset_context() alone would forget the command line, --json included.
    context.__init__(argparse_args=context._argparse_args)
    cuda.cached_cuda_version.cache_clear()
