"""Small conda channels, written on the spot."""

from __future__ import annotations

import hashlib
import io
import json
import os
import tarfile
from pathlib import Path

SUBDIRS = ("noarch", "linux-64", "linux-aarch64", "win-64")


class Channel:
    def __init__(self, folder: Path, subdir: str = "linux-64"):
        self.folder = folder
        self.subdir = subdir
        self.records = {name: {} for name in SUBDIRS}
        for name in SUBDIRS:
            (folder / name).mkdir(parents=True, exist_ok=True)

    @property
    def url(self) -> str:
        return self.folder.as_uri()

    def add(self, name, version, build="0", *, depends=(), constrains=(), files=None, subdir=None) -> Path:
        """Write a real package. `files` maps paths to text or bytes. Files in `bin/` are executable."""
        subdir = subdir or self.subdir
        number = build.rsplit("_", 1)[-1]
        index = {
            "name": name,
            "version": version,
            "build": build,
            "build_number": int(number) if number.isdigit() else 0,
            "depends": list(depends),
            "constrains": list(constrains),
            "subdir": subdir,
        }
        contents = {path: data.encode() if isinstance(data, str) else data for path, data in (files or {}).items()}
        paths = [
            {"_path": path, "path_type": "hardlink", "sha256": _digest("sha256", data), "size_in_bytes": len(data)}
            for path, data in contents.items()
        ]
        contents["info/index.json"] = json.dumps(index).encode()
        contents["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1}).encode()
        archive = self.folder / subdir / f"{name}-{version}-{build}.tar.bz2"
        with tarfile.open(archive, "w:bz2", compresslevel=1) as tar:
            for path, data in contents.items():
                member = tarfile.TarInfo(path)
                member.size = len(data)
                member.mode = 0o755 if path.startswith("bin/") else 0o644
                tar.addfile(member, io.BytesIO(data))
        data = archive.read_bytes()
        hashes = {"md5": _digest("md5", data), "sha256": _digest("sha256", data), "size": len(data)}
        self.records[subdir][archive.name] = index | hashes
        return archive

    def index(self) -> Channel:
        """Write repodata.json. Call it after the last `add`."""
        for subdir, records in self.records.items():
            repodata = {"info": {"subdir": subdir}, "packages": records, "packages.conda": {}}
            _write_newer(self.folder / subdir / "repodata.json", json.dumps(repodata))
        return self


def _write_newer(path: Path, text: str) -> None:
    """Date a rewritten file a second after its last version, or later. libmamba's cache compares whole seconds."""
    earliest = path.stat().st_mtime + 1 if path.exists() else 0
    path.write_text(text)
    if path.stat().st_mtime < earliest:
        os.utime(path, (earliest, earliest))


def _digest(kind: str, data: bytes) -> str:
    return hashlib.new(kind, data).hexdigest()
