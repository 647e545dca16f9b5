"""List, hash and unpack the files of a source."""

from __future__ import annotations

import hashlib
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import Alternative, Cause, Refusal

MAX_FILES = 200_000
MAX_UNPACKED_BYTES = 8 << 30
#: A larger file is data, and only its size is hashed.
_MAX_HASHED_BYTES = 4 << 20
#: The folders and files that tools write into a project. They are no part of its source.
_NOT_SOURCE = re.compile(r"\..*|__pycache__|.*\.egg-info|.*\.dist-info|node_modules|.*-lock\.ya?ml|.*\.(log|out|pyc)")
_OUTPUT_FOLDERS = ("build", "dist", "_skbuild", "wandb")
_BINARY = re.compile(r".*\.(so(\.\d+)*|pyd|dll)")


def files_in(folder: Path) -> Iterator[Path]:
    """Yield a project's files in a fixed order, except what tools have written and any environment inside it."""
    count = 0
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        if here != folder and {"conda-meta", "pyvenv.cfg", "conda-lock.yml"}.intersection([*folders, *names]):
            folders.clear()
            continue
        outputs = _OUTPUT_FOLDERS if here == folder else ()
        folders[:] = sorted(name for name in folders if not _NOT_SOURCE.fullmatch(name) and name not in outputs)
        count += len(names)
        if count > MAX_FILES:
            message = f"{folder} has more than the limit of {MAX_FILES:,} files."
            raise Refusal(Cause.BAD_INPUT, message, [Alternative("Move its data elsewhere, and link to that folder.")])
        paths = (here / name for name in sorted(names) if not _NOT_SOURCE.fullmatch(name))
        yield from filter(os.path.isfile, paths)


def is_binary(path: Path) -> bool:
    return bool(_BINARY.fullmatch(path.name))


def hashes(folder: Path) -> dict[str, bytes]:
    """Return a hash of each of a project's files. The binaries that an editable build leaves there do not count."""
    found = {}
    for path in files_in(folder):
        with suppress(OSError):  # The build cannot read it either.
            if not is_binary(path):
                size = path.stat().st_size
                content = path.read_bytes() if size <= _MAX_HASHED_BYTES else b"%d" % size
                if not _is_export(path, content):
                    found[path.relative_to(folder).as_posix()] = hashlib.sha256(content).digest()
    return found


def _is_export(path: Path, content: bytes) -> bool:
    """Say whether a file came of locking the project, or is its image. It would change the hash that the lock holds."""
    return content.startswith(b"# Written by conda-gpu") or path.match("conda_gpu-*.whl") or path.suffix == ".sif"


def digest(files: Mapping[str, bytes]) -> str:
    """Return one sha256 for the result of `hashes`."""
    return hashlib.sha256(
        b"".join(os.fsencode(name) + b"\0" + each for name, each in sorted(files.items()))
    ).hexdigest()


def only_gained_scripts(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> bool:
    """Say whether a build only added Python files, such as a version.py. Any other change may be the user's edit."""
    return before.items() <= after.items() and all(name.endswith(".py") for name in after.keys() - before.keys())


def unpack(archive: Path, folder: Path) -> Path:
    """Unpack a source archive into `folder`, and return the project's folder in it."""
    try:
        if zipfile.is_zipfile(archive):
            _unpack_zip(archive, folder)
        else:
            _unpack_tar(archive, folder)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(":")
        raise Refusal(Cause.BAD_INPUT, f"Cannot unpack {archive.name}: {reason}.") from None
    tops = list(folder.glob("*"))
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder


def _unpack_zip(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        _check_sizes([member.file_size for member in archive.infolist()])
        for member in archive.infolist():
            extracted = Path(archive.extract(member, folder))
            if member.external_attr >> 16 & 0o100:
                extracted.chmod(0o755)


def _unpack_tar(path: Path, folder: Path) -> None:
    def inside_only(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, destination)
        except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):
            return None  # Authors pack links to their own folders by accident.

    with tarfile.open(path) as archive:
        _check_sizes([member.size for member in archive])
        archive.extractall(folder, filter=inside_only)


def _check_sizes(sizes: list[int]) -> None:
    if len(sizes) > MAX_FILES or sum(sizes) > MAX_UNPACKED_BYTES:
        raise ValueError(f"it holds more than the limit of {MAX_FILES:,} files and {MAX_UNPACKED_BYTES >> 30} GiB")
