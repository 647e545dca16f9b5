"""Lists the environments that `conda env list` shows."""

from __future__ import annotations

from pathlib import Path

from conda.core.envs_manager import list_all_known_prefixes


def known_prefixes() -> list[Path]:
    try:
        return list(map(Path, list_all_known_prefixes()))
    except OSError:
        return []
