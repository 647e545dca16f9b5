"""Protects the checkouts of editable repositories. Users work in them, and pip resets one that it installs again."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urldefrag

from packaging.utils import canonicalize_name

from ..model import Deferred
from .changing.journal import Journal


def add(journal: Journal, clones: Mapping[str, Path]) -> None:
    """Copy each package's clone into the environment. A checkout that is in the way is set aside."""
    for name, clone in clones.items():
        journal.remove_folder(f"src/{name}")
        with journal.watching(exclusive=[f"src/{name}"]):
            shutil.copytree(clone, journal.prefix / "src" / name, symlinks=True, dirs_exist_ok=True)


def prepare(
    journal: Journal, deferred: Sequence[Deferred], rebuilt: Collection[Deferred]
) -> tuple[list[Deferred], list[str]]:
    """Return the requirements for pip, and the checkouts that it will make.

    A requirement in `rebuilt` is built from its checkout as that stands. Any other checkout in the way is set aside.
    """
    for_pip = []
    new = []
    present = {canonicalize_name(folder.name): folder for folder in (journal.prefix / "src").glob("*")}
    for each in deferred:
        if each.editable and each.name and not each.is_local:
            name = canonicalize_name(each.name)
            if name in present and each in rebuilt:
                inner = parse_qs(urldefrag(each.source).fragment).get("subdirectory", [""])[0]
                each = replace(each, source=str(present[name] / inner), written="")
            else:
                path = f"src/{present[name].name if name in present else name}"
                journal.remove_folder(path)
                new += [path, f"src/{name}"]
        for_pip.append(each)
    return for_pip, list(dict.fromkeys(new))
