"""Make the files with which Docker or Apptainer builds an image of a lock."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from conda import __version__ as conda_version

from ..catalogue.drivers import version_tuple
from ..facts import locks as facts
from ..lockfile import containers
from ..lockfile.containers import PROJECT, Copy, Image
from ..lockfile.record import stored_variables
from ..model import Lock
from ..scrubbing import scrubbed
from ..wheels import own_wheel
from ..wheels.addresses import is_local, local_path
from . import lockfiles
from .container_needs import cuda_requirement, needed_glibc

#: A path that both formats take as it is. They expand variables and wildcards, and each in its own way.
_PLAIN_PATH = re.compile(r"[\w.][\w .+@=,/-]*")
_PLAIN_FORGE = re.compile(r"https?://[\w.:/-]+/conda-forge")


@dataclass(frozen=True)
class Containers:
    """The text of each file, by its name. The plugin's wheel goes with them."""

    texts: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


class _CannotCopy(Exception):
    """A file that the lock needs cannot be named in a container's definition."""


def files(lock: Lock, folder: Path, prefix: str, lock_folder: Path) -> Containers:
    """Return the files that go into `folder`. `prefix` starts their names."""
    if lock.platform not in containers.PLATFORMS:
        return Containers()
    lock_name = f"{prefix}container-{lock.platform}.lock.yml"
    docker_name = f"{prefix}Dockerfile.{lock.platform}"
    apptainer_name = f"{prefix}apptainer-{lock.platform}.def"
    folder = _absolute(folder)
    try:
        image = _image(lock, folder / lock_name, _absolute(lock_folder))
    except _CannotCopy as error:
        return Containers(warnings=(f"No container files are written for {lock.platform}: {error}.",))
    texts = {
        # They get a copy of the lock, so that they stay true to each other when the lock is made again.
        lock_name: lockfiles.text_of([lock], folder),
        docker_name: containers.dockerfile(image, docker_name),
        apptainer_name: containers.apptainer_definition(image, apptainer_name),
    }
    editable = [str(path) for path, is_editable in _local_sources(lock) if is_editable]
    warnings = [f"An image gets a copy of {path}, because it is installed as editable." for path in editable]
    return Containers(texts, tuple(warnings))


def _image(lock: Lock, lock_file: Path, lock_folder: Path) -> Image:
    folder = lock_file.parent
    sources = dict(_local_sources(lock))
    package_files = dict(_package_files(lock, lock_folder))
    try:
        context = Path(os.path.commonpath([folder, *sources, *package_files]))
    except ValueError:
        raise _CannotCopy("the lock's local files are on another drive than the folder of --export") from None

    def copy(path: Path) -> Copy:
        relative = _plain(path.relative_to(context).as_posix())
        return Copy(relative, posixpath.normpath(f"{PROJECT}/{relative}"))

    # An install looks beside its lock for each file.
    beside_lock = copy(folder).target
    carried = [Copy(copy(path).source, f"{beside_lock}/{_plain(place)}") for path, place in package_files.items()]
    return Image(
        platform=lock.platform,
        to_context=Path(os.path.relpath(context, folder)).as_posix(),
        from_context=copy(folder).source,
        lock=copy(lock_file),
        plugin=Copy(copy(folder / own_wheel.FILENAME).source, f"/opt/{own_wheel.FILENAME}"),
        inputs=(*map(copy, _outermost(sources)), *carried),
        editable=tuple(copy(path).target for path in _outermost([p for p, editable in sources.items() if editable])),
        installer=_installer_specs(),
        channel=next((each for each in map(scrubbed, lock.channels) if _PLAIN_FORGE.fullmatch(each)), "conda-forge"),
        options=_options(lock),
        glibc=needed_glibc(lock),
        requirement=cuda_requirement(lock),
        variables={name: value for name, value in stored_variables(lock).items() if name.isidentifier()},
    )


def _local_sources(lock: Lock) -> Iterator[tuple[Path, bool]]:
    """Yield each folder or archive that the lock builds, and whether it is installed as editable."""
    for package in lock.sources:
        if package.recipe and package.recipe.source.is_local:
            yield _absolute(package.recipe.source.location), package.recipe.source.editable
    for deferred in lock.deferred:
        if deferred.is_local:
            yield _absolute(deferred.source), deferred.editable


def _package_files(lock: Lock, lock_folder: Path) -> Iterator[tuple[Path, str]]:
    """Yield each package file that lies below the lock's folder, with the place where an install looks for it."""
    for package in lock.packages:
        if is_local(package.url) and not package.is_direct_source:
            path = _absolute(local_path(package.url))
            if path.is_relative_to(lock_folder):
                yield path, f"{path.parent.name if package.manager == 'conda' else 'wheels'}/{path.name}"


def _outermost(paths: Collection[Path]) -> list[Path]:
    """Leave out each path that lies inside another."""
    return [path for path in sorted(paths) if not any(other in path.parents for other in paths)]


def _installer_specs() -> tuple[str, ...]:
    """Return the specs of a conda that this copy of conda-gpu works with. A later one may not be such a conda."""
    major, minor = version_tuple(conda_version)[:2]
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"conda>=25.7,<{major}.{minor + 1}", f"python={python}", "pip"


def _options(lock: Lock) -> tuple[str, ...]:
    if not any(machine.gpus for machine in lock.machines):
        return ("--cpu",)
    if any(facts.conflict([lock], machine) for machine in lock.machines):
        return ("--allow-unsupported",)
    return ()


def _plain(path: str) -> str:
    if not _PLAIN_PATH.fullmatch(path):
        raise _CannotCopy(f"the path {path!r} has a character that Docker or Apptainer would misread")
    return path


def _absolute(path: Path | str) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))
