"""Writes and removes the metadata that tells pip and uv that a replaced CPU twin is installed.

Without it, `pip check` would report the twin as missing, and `pip install` would put it on top of the GPU wheel.
"""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

from ..conda_api.installed import STUB_MARKER, is_stub
from ..model import Package
from .changing.journal import Journal
from .changing.ownership import dist_infos
from .layout import Layout
from .twins import replaced_twins


def remove_stubs(journal: Journal) -> None:
    folders = [journal.tree.relative(info) for info in dist_infos(journal.prefix) if is_stub(info)]
    if folders:
        journal.remove(journal.tree.files(folders))
        journal.tree.prune(folders)


def write_stubs(journal: Journal, layout: Layout) -> None:
    site = journal.tree.relative(layout.site_packages)
    for twin, wheel in replaced_twins(layout.lock).items():
        files = {f"{site}/{path}": content for path, content in _stub(twin, wheel).items()}
        with journal.writing(files):
            for path, content in files.items():
                file = Path(journal.tree.full(path))
                file.parent.mkdir(exist_ok=True)
                file.unlink(missing_ok=True)  # It may be a hard link to the journal's backup.
                file.write_bytes(content)


def _stub(twin: str, wheel: Package) -> dict[str, bytes]:
    """Return the content of each file, by its path from site-packages. The RECORD comes last."""
    metadata = [
        "Metadata-Version: 2.1",
        f"Name: {twin}",
        f"Version: {wheel.version}",
        f"Summary: Written by conda-gpu. {wheel.name} provides this package's files.",
        # With this, pip notices if the GPU wheel is uninstalled and the stub is left.
        f"Requires-Dist: {wheel.name}",
    ]
    texts = {
        STUB_MARKER: wheel.name,
        "METADATA": "\n".join(metadata),
        "INSTALLER": "conda-gpu",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: conda-gpu\nRoot-Is-Purelib: true\nTag: py3-none-any",
    }
    info = f"{twin.replace('-', '_')}-{wheel.version}.dist-info"
    files = {f"{info}/{name}": f"{text}\n".encode() for name, text in texts.items()}
    rows = [f"{path},sha256={_digest(content)},{len(content)}\n" for path, content in files.items()]
    return files | {f"{info}/RECORD": "".join([*rows, f"{info}/RECORD,,\n"]).encode()}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
