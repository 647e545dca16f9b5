"""Puts unpacked wheels into an environment, and takes wheels out of it.

Large binaries are hard links into the cache. Every other file is a copy, so that an edit stays where it was made.
Nothing is compiled to bytecode, which costs several times the rest: Python does that for what it imports.
"""

from __future__ import annotations

import configparser
import io
import os
import posixpath
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import installer
from conda.base.context import context
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import Hash, RecordEntry
from installer.scripts import Script
from installer.sources import WheelSource
from installer.utils import Scheme, copyfileobj_with_hashing
from packaging.utils import canonicalize_name

from ..conda_api.disk import is_large_binary
from ..conda_api.installed import project_of
from ..errors import Cause, Refusal
from ..model import Package
from ..wheels import Member, Unpacked
from .changing.files import Tree, merge, parents
from .changing.journal import Journal
from .changing.ownership import dist_infos, wheel_record
from .copying import Copy, copying
from .layout import Layout


@contextmanager
def staging_wheels(
    journal: Journal, layout: Layout, wheels: Sequence[tuple[Package, Unpacked]]
) -> Iterator[Callable[[], None]]:
    """Start to lay wheels out in a temporary folder, and yield a function that moves them into the environment.

    If two of them have the same file, the later wheel's is installed.
    """
    site = layout.site_packages
    by_place: dict[str, tuple[str, _Cached | _Generated]] = {}
    for package, wheel in wheels:
        own = _files_of(journal.tree, layout, package, wheel)
        by_place |= {os.path.normcase(path): (path, file) for path, file in own.items()}
    files = dict(by_place.values())
    stage = Tree(journal.scratch / uuid.uuid4().hex[:8])
    may_link = not context.always_copy
    copies = [file.copy(stage.full(path), may_link) for path, file in files.items() if isinstance(file, _Cached)]

    with ExitStack() as stack:
        complete_copies = stack.enter_context(copying(copies))

        def install() -> None:
            if layout.site_packages != site:  # conda has installed a Python that names another folder.
                stack.close()
                link_wheels(journal, layout, wheels)
            elif files:
                complete_copies()
                for path, file in files.items():
                    if isinstance(file, _Generated):
                        file.write(stage.full(path))
                with journal.writing(files):
                    merge(stage.full(""), journal.tree.full(""))

        yield install


def link_wheels(journal: Journal, layout: Layout, wheels: Sequence[tuple[Package, Unpacked]]) -> None:
    """Install unpacked wheels at once."""
    with staging_wheels(journal, layout, wheels) as install:
        install()


def unlink_wheels(journal: Journal, names: Iterable[str]) -> list[str]:
    """Remove every installed version of the named wheels. Return those with no `.dist-info`, for pip to remove."""
    tree = journal.tree
    wanted = list(names)
    # After a change of Python, they lie in the folder of the earlier one.
    infos = [info for info in dist_infos(journal.prefix) if project_of(info) in wanted]
    paths = tree.files(map(tree.relative, infos))
    for info in infos:
        with suppress(FileNotFoundError):
            paths += [path for path, _, _ in wheel_record(info, tree)]
    paths = tree.inside(dict.fromkeys(paths))
    journal.remove(paths)
    # An empty folder would still import, as a namespace package.
    tree.prune(folder for folder in parents(paths) if "site-packages/" in folder)
    return [name for name in wanted if name not in map(project_of, infos)]


def _files_of(tree: Tree, layout: Layout, package: Package, wheel: Unpacked) -> dict[str, _Cached | _Generated]:
    """Return what goes where, by its path from the prefix. The RECORD comes last."""
    prefix = layout.prefix
    site = layout.site_packages
    # The headers' folder is named as the standard library's is: python3.12, python3.14t, and on Windows python or none.
    stdlib = site.parent.name
    headers = prefix / ("Include" if stdlib == "Lib" else f"include/{stdlib}") / package.name
    scripts = prefix / ("Scripts" if layout.windows else "bin")
    folders = {"purelib": site, "platlib": site, "headers": headers, "scripts": scripts, "data": prefix}
    schemes = {scheme: str(folder) for scheme, folder in folders.items()}
    destination = _Destination(schemes, str(layout.python), "win-amd64" if layout.windows else "posix")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # `installer` warns that it skips a wheel's bytecode.
            installer.install(_Source(package, wheel), destination, {"INSTALLER": b"conda-gpu\n"})
        starts = {scheme: tree.relative(folder) for scheme, folder in folders.items()}
        files = {posixpath.normpath(f"{starts[scheme]}/{path}"): file for scheme, path, file in destination.files}
        outside = [path for path in files if path.startswith("../")]
        if outside:
            raise ValueError(f"its file {outside[0]} would lie outside the environment")
    except (InstallerError, ValueError, KeyError, AssertionError, configparser.Error) as error:
        said = error.args[-1] if error.args else "its entry points cannot be read"
        raise Refusal(Cause.INSTALL_FAILED, f"{package.filename} is not a valid wheel: {said}") from None
    return files


@dataclass(frozen=True)
class _Generated:
    content: bytes
    executable: bool

    def write(self, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(target).unlink(missing_ok=True)  # Where names ignore case, a link into the cache may stand there.
        with open(target, "xb", opener=partial(os.open, mode=0o777 if self.executable else 0o666)) as file:
            file.write(self.content)


@dataclass(frozen=True)
class _Cached:
    """A file in the cache. `installer` gets this in place of a stream, so that a file to link is never opened."""

    path: str
    member: Member

    def copy(self, target: str, may_link: bool) -> Copy:
        size = self.member.size
        return Copy(self.path, target, size, self.member.executable, may_link and is_large_binary(target, size))


class _Source(WheelSource):
    def __init__(self, package: Package, wheel: Unpacked) -> None:
        self._files = {m.name: _Cached(f"{wheel.folder}{os.sep}{number}", m) for number, m in enumerate(wheel.members)}
        tops = {name.partition("/")[0] for name in self._files}
        infos = [top for top in tops if top.endswith(".dist-info")]
        own = [info for info in infos if canonicalize_name(info.partition("-")[0]) == package.name]
        if len(own) != 1:
            raise ValueError(f"it has {len(own)} .dist-info folders for {package.name}")
        self._info = own[0]
        # Old wheels spell their name differently in these two.
        self._data = next((top for top in tops if top.endswith(".data")), f"{own[0]}.data")
        super().__init__(package.name, package.version)

    @property
    def dist_info_dir(self) -> str:
        return self._info

    @property
    def data_dir(self) -> str:
        return self._data

    @property
    def dist_info_filenames(self) -> list[str]:
        start = f"{self._info}/"
        return [name.removeprefix(start) for name in self._files if name.startswith(start)]

    def read_dist_info(self, filename: str) -> str:
        return Path(self._files[f"{self._info}/{filename}"].path).read_text(encoding="utf-8", errors="replace")

    def get_contents(self) -> Iterator[Any]:
        return (((name, "", ""), file, file.member.executable) for name, file in self._files.items())


@dataclass
class _Destination(SchemeDictionaryDestination):
    """A destination that only collects the files to write, so that the journal can log them first."""

    files: list[tuple[Scheme, str, _Cached | _Generated]] = field(default_factory=list)

    def write_file(self, scheme: Scheme, path: Any, stream: Any, is_executable: bool) -> RecordEntry:
        if not isinstance(stream, _Cached):
            return super().write_file(scheme, path, stream, is_executable)
        if scheme == "scripts":  # A script gets the environment's Python in its first line.
            return super().write_file(scheme, path, io.BytesIO(Path(stream.path).read_bytes()), True)
        self.files.append((scheme, path, stream))
        kind, _, digest = stream.member.digest.partition("=")
        return RecordEntry(path, Hash(kind, digest) if digest else None, stream.member.size)

    def write_script(self, name: str, module: str, attr: str, section: Any) -> RecordEntry:
        filename, content = Script(name, module, attr, section).generate(self.interpreter, self.script_kind)
        return self.write_to_fs(Scheme("scripts"), filename, io.BytesIO(content), True)

    def write_to_fs(self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        content = io.BytesIO()
        digest, size = copyfileobj_with_hashing(stream, content, self.hash_algorithm)
        self.files.append((scheme, path, _Generated(content.getvalue(), is_executable)))
        return RecordEntry(path, Hash(self.hash_algorithm, digest), size)

    def _compile_bytecode(self, scheme: Scheme, record: RecordEntry) -> None:
        """Do nothing. Even with nothing to compile, `installer`'s own method takes longer than the linking."""
