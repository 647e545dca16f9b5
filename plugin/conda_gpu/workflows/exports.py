"""--export: files for other installers and for containers. None takes the place of a file that the user made."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .. import lockfile
from ..errors import Alternative, Cause, Refusal
from ..inputs.text import read_text
from ..model import Lock
from ..storage import atomic_write
from ..wheels import own_wheel
from . import containers, lockfiles

_STAMP = "# Written by conda-gpu, which replaces it only while this checksum of the rest holds: "


@dataclass
class Exports:
    folder: Path
    texts: dict[Path, str] = field(default_factory=dict)
    #: Where the plugin's own wheel goes, if any container needs it.
    wheel: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [*self.texts, *([self.wheel] if self.wheel else [])]

    def add(self, lock: Lock, lock_path: Path, prefix: str) -> tuple[str, ...]:
        """Add a lock's files, and return any warnings. `prefix` starts their names."""
        texts = {f"{prefix}{name}": text for name, text in lockfile.exports(lock).items()}
        for_containers = containers.files(lock, self.folder, prefix, lock_path.parent)
        if for_containers.texts:
            self.wheel = self.folder / own_wheel.FILENAME
        for name, text in (texts | for_containers.texts).items():
            self.texts[self.folder / name] = _stamped(text)
        return for_containers.warnings

    def check_replaceable(self, earlier: Iterable[Lock]) -> None:
        """Refuse unless each file that exists is an export that nobody has edited."""
        # conda-gpu 0.1 wrote no checksum. Its files are known by being what the earlier lock gives.
        known = {text for lock in earlier for text in lockfile.exports(lock).values()}
        for path, new in self.texts.items():
            if not path.exists():
                continue
            text = read_text(path, limit=lockfile.SIZE_LIMIT).replace("\r\n", "\n")
            if text not in known and new != _stamped(text) and text != _stamped(text.partition("\n")[2]):
                raise _not_ours(path)
        if self.wheel and self.wheel.exists() and not own_wheel.is_unedited(self.wheel):
            raise _not_ours(self.wheel)

    def write(self) -> None:
        lockfiles.write(self.texts)
        if self.wheel:
            try:
                with atomic_write(self.wheel) as draft:
                    draft.write_bytes(own_wheel.pack())
            except OSError as error:
                raise Refusal(Cause.BAD_INPUT, f"Cannot write {self.wheel}: {error.strerror}.") from None


def _not_ours(path: Path) -> Refusal:
    other = Alternative("Name another folder with --export, or move that file away.")
    message = f"{path} was not written by conda-gpu, or was edited since. It is left as it is."
    return Refusal(Cause.BAD_INPUT, message, [other])


def _stamped(text: str) -> str:
    return f"{_STAMP}{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}\n{text}"
