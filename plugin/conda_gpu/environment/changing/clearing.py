"""Empties an environment that is to be replaced. What the user keeps outside the packages' own places stays."""

from __future__ import annotations

from ...lockfile import LOCK_PATH
from .files import parents
from .journal import Journal
from .ownership import Ownership, site_folders

#: A file in one of these would change how the new environment behaves, whoever put it there.
_SETTINGS = ("conda-meta", "etc/conda", "etc/conda-gpu", "share/conda-gpu")
#: The earlier locks stay, so that a replacement can be undone too.
REVISIONS = LOCK_PATH.with_name("revisions")


def clear(journal: Journal, ownership: Ownership) -> None:
    tree = journal.tree
    folders = [*_SETTINGS, *map(tree.relative, site_folders(journal.prefix))]
    paths = [*tree.inside(ownership.listed), *tree.files(folders)]
    journal.remove(dict.fromkeys(path for path in paths if not path.startswith(f"{REVISIONS}/")))
    tree.prune(parents(paths))
