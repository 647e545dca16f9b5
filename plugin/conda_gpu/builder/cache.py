"""Keep built wheels, each under a key of all that its build depended on."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .. import leases
from ..catalogue.cuda import runtime_of
from ..catalogue.frameworks import framework_of
from ..catalogue.packages import project_name
from ..catalogue.ranges import series
from ..conda_api import disk, settings
from ..model import Lock, Package
from ..storage import hashed_filename
from ..wheels import sha256_of
from ..wheels.source_folders import BUILT
from . import scratch, variables
from .toolchain import NVCC, cards_of, compiles, sees_nvcc, uses_nvcc


@dataclass(frozen=True)
class Built:
    """A folder with the result of one build."""

    folder: Path

    @property
    def wheel(self) -> Path:
        return next(self.folder.glob("*.whl"))

    @property
    def in_place(self) -> Path:
        """The folder with the files that an editable build wrote among its sources."""
        return self.folder / "in-place"

    @property
    def checkout(self) -> Path:
        """The clone that an editable repository was built in. It is copied into the environment."""
        return self.folder / "checkout"

    def seal(self) -> None:
        (self.folder / "sha256").write_text(sha256_of(self.wheel), encoding="ascii")

    def sha256(self) -> str | None:
        """Return the wheel's hash, or None if there is no wheel or it is damaged."""
        with suppress(OSError, ValueError, StopIteration):
            digest = sha256_of(self.wheel)
            if digest == (self.folder / "sha256").read_text(encoding="ascii"):
                return digest
        return None


def built_for(package: Package, lock: Lock) -> list[object]:
    """Return the parts of a lock that a source's wheel works with only. It is built again when they change."""
    assert package.recipe
    parts: list[object] = [lock.platform, series(lock.python)]
    if compiles(package) or package.recipe.framework:
        parts += sorted(
            (each.name, each.version, each.build or "") for each in lock.packages if framework_of(each.name)
        )
    if compiles(package):
        numpy = [each for each in lock.packages if project_name(each.name, each.manager) == "numpy"]
        # What is compiled against NumPy 1 does not load under NumPy 2. The reverse works.
        parts += ["numpy 1" for each in numpy if each.version.startswith("1.")]
    if sees_nvcc(package, lock):
        parts += [runtime_of(lock)[0], *map(str, variables.architectures(package, cards_of(lock.machines)))]
    return parts


def key_of(package: Package, lock: Lock, place: Path | None, in_place: bool) -> str:
    """Return the key of a source's build. `place` is the folder that an editable wheel leads to.

    With `in_place`, it is built there.
    """
    assert package.recipe
    recipe = package.recipe
    names = ("gxx", f"sysroot_{lock.platform}", *([NVCC] if uses_nvcc(package, lock) else []))
    compilers = sorted(each.version for each in lock.toolchain if compiles(package) and each.name in names)
    source = [package.sha256, recipe.commit, recipe.source.location, recipe.source.settings, str(place), in_place]
    switches = sorted(variables.switches(package, lock).items())
    rest = hashed_filename(json.dumps([source, built_for(package, lock), compilers, switches, lock.request.nvcc]))
    return f"{(package.sha256 or '')[:32]}-{rest[:16]}"


def find(key: str) -> Built | None:
    built = Built(_leased(key))
    with suppress(OSError):
        os.utime(built.folder)  # This is the time of its last use.
    return built if built.sha256() else None


def store(key: str, draft: Built) -> Built:
    """Move a finished build into the cache."""
    draft.seal()
    disk.delete(_leased(key))
    return Built(draft.folder.rename(_leased(key)))


def discard(built: Built) -> None:
    if built.folder.parent == _folder():
        disk.delete(built.folder)


@contextmanager
def locked(key: str) -> Iterator[None]:
    """Wait for any other command that is making the same build."""
    # filelock is imported late: it brings in asyncio, and most plans build nothing.
    from filelock import FileLock

    with FileLock(scratch.leased(f"{key}.lock")):
        yield


def log_of(package: Package, key: str, attempt: int) -> Path:
    return settings.cache_dir() / "build-logs" / f"{package.name}-{key[-8:]}-{attempt + 1}.log"


def _leased(key: str) -> Path:
    leases.take(settings.cache_dir(), [key.partition("-")[0]])
    return _folder() / key


def _folder() -> Path:
    folder = settings.cache_dir() / BUILT
    folder.mkdir(parents=True, exist_ok=True)
    return folder
