"""Read and change the files in a wheel that has just been built."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import json
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

from ..storage import atomic_write
from .trees import is_binary

#: Takes a file's name and content, and returns its new content, or None to leave the file out.
Change = Callable[[str, bytes], bytes | None]


def rewrite(wheel: Path, added: Mapping[str, bytes], change: Change = lambda _, content: content) -> None:
    """Add and change files, and write the RECORD anew. `{info}` in an added name stands for the .dist-info folder."""
    with atomic_write(wheel) as draft, zipfile.ZipFile(wheel) as old, zipfile.ZipFile(draft, "w") as new:
        record = next(name for name in old.namelist() if name.count("/") == 1 and name.endswith(".dist-info/METADATA"))
        record = record.replace("/METADATA", "/RECORD")
        rows = io.StringIO()

        def write(member: zipfile.ZipInfo, content: bytes) -> None:
            new.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            csv.writer(rows).writerow([member.filename, f"sha256={digest}", len(content)])

        for member in old.infolist():
            if member.filename != record and not member.is_dir():
                content = change(member.filename, old.read(member))
                if content is not None:
                    write(member, content)
        for name, content in added.items():
            write(zipfile.ZipInfo(name.replace("{info}", record.partition("/")[0])), content)
        csv.writer(rows).writerow([record, "", ""])
        new.writestr(record, rows.getvalue())


def moving(old: Path, new: Path) -> Change:
    """Return the change that makes an editable wheel lead to another folder."""

    def change(name: str, content: bytes) -> bytes:
        if old == new or not name.endswith((".py", ".pth")):
            return content
        # A script holds a path as a Python string, and a .pth file holds it as it is.
        spell = (lambda path: repr(str(path))[1:-1]) if name.endswith(".py") else str
        return content.replace(os.fsencode(spell(old)), os.fsencode(spell(new)))

    return change


def origin(wheel: Path) -> str | None:
    """Return the address that a wheel says it was built from."""
    found = _in_dist_info(wheel, "direct_url.json")
    return str(json.loads(found)["url"]) if found else None


def as_editable(wheel: Path, folder: Path) -> Path:
    """Turn a project's ordinary wheel into what `setup.py develop` installs: a path, with the binaries in place."""
    root = folder / "src" if any(folder.glob("src/*.egg-info")) else folder

    def move_out(name: str, content: bytes) -> bytes | None:
        if name.partition("/")[0].endswith((".dist-info", ".data")):
            return content
        if is_binary(Path(name)) and (root / name).parent.is_dir():
            with atomic_write(root / name) as draft:
                draft.write_bytes(content)
        return None

    rewrite(wheel, {f"__editable__.{wheel.name.partition('-')[0]}.pth": os.fsencode(root) + b"\n"}, move_out)
    return wheel


def top_level_modules(wheel: Path) -> tuple[str, ...]:
    """Return the modules that setuptools lists for a wheel. An editable wheel does not hold them itself."""
    names = _in_dist_info(wheel, "top_level.txt").split()
    return tuple(name for name in names if name.isascii() and name.isidentifier())


def _in_dist_info(wheel: Path, filename: str) -> str:
    with zipfile.ZipFile(wheel) as archive:
        names = [
            name for name in archive.namelist() if name.count("/") == 1 and name.endswith(f".dist-info/{filename}")
        ]
        return archive.read(names[0]).decode(errors="replace") if names else ""
