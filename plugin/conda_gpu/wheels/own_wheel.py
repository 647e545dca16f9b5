"""Pack the running conda-gpu as a wheel. It is on no index, so a container's build gets it as a file."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path

from .. import __version__

FILENAME = f"conda_gpu-{__version__}-py3-none-any.whl"
_PACKAGE = Path(__file__).parent.parent
_INFO = f"conda_gpu-{__version__}.dist-info"
_WHEEL = "Wheel-Version: 1.0\nGenerator: conda-gpu\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def pack() -> bytes:
    """Return the wheel. The same installation always gives the same bytes, so a builder can reuse its layers."""
    files = {
        f"conda_gpu/{path.relative_to(_PACKAGE).as_posix()}": path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.relative_to(_PACKAGE).parts
    }
    installed = distribution("conda-gpu")
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if text := installed.read_text(name):
            files[f"{_INFO}/{name}"] = text.encode()
    files[f"{_INFO}/WHEEL"] = _WHEEL.encode()
    record = "".join(f"{name},sha256={_record_hash(content)},{len(content)}\n" for name, content in files.items())
    files[f"{_INFO}/RECORD"] = f"{record}{_INFO}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.comment = _checksum(files)
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def is_unedited(path: Path) -> bool:
    """Return whether `pack` wrote this file, in any release, and nobody has changed it since."""
    try:
        with zipfile.ZipFile(path) as archive:
            if not archive.comment.startswith(b"conda-gpu "):
                return False
            return archive.comment == _checksum({name: archive.read(name) for name in archive.namelist()})
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        return False


def _record_hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _checksum(files: Mapping[str, bytes]) -> bytes:
    listing = "".join(f"{name} {_record_hash(content)}\n" for name, content in files.items())
    return f"conda-gpu {_record_hash(listing.encode())}".encode()
