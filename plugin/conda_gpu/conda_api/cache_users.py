"""List the environments that may use the cache.

conda's own list lacks those of other users, and those made with `register_envs` off. So each environment that
conda-gpu installs is also written down in the cache.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from conda import CondaError
from conda.core.envs_manager import list_all_known_prefixes

from ..storage import atomic_write, hashed_filename
from .settings import cache_dir, cache_dir_if_any

FOLDER = "environments-v1"


def register(prefix: Path) -> None:
    cache = cache_dir_if_any()
    if cache:
        with suppress(OSError), atomic_write(cache / FOLDER / hashed_filename(str(prefix))) as draft:
            draft.write_bytes(os.fsencode(prefix.absolute()))


def prefixes() -> list[Path]:
    found = {prefix for _, prefix in _registered()}
    # conda's list cannot be read if it is in another encoding than the system's.
    with suppress(CondaError, OSError, UnicodeError):
        found.update(map(Path, list_all_known_prefixes()))
    return sorted(prefix for prefix in found if _is_environment(prefix))


def forget_removed() -> None:
    """Forget the environments that are gone. One whose parent folder is absent too may be on another computer."""
    for record, prefix in _registered():
        with suppress(OSError):
            if prefix.parent.is_dir() and not prefix.exists():
                record.unlink()


def _registered() -> Iterator[tuple[Path, Path]]:
    """Yield each record with the prefix that it holds."""
    for record in (cache_dir() / FOLDER).glob("[!.]*"):
        with suppress(OSError, ValueError):
            yield record, Path(os.fsdecode(record.read_bytes()))


def _is_environment(prefix: Path) -> bool:
    return os.path.isdir(prefix / "conda-meta")  # noqa: PTH112  (Path.is_dir raises for a folder that may not be read.)
