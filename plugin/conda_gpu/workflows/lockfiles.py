"""Read, name and write lockfiles."""

from __future__ import annotations

import glob
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .. import lockfile
from ..conda_api import prefixes
from ..conda_api.installed import read_installed
from ..environment import differences
from ..environment.differences import Difference
from ..errors import Alternative, Cause, Refusal, as_typed, request_as_typed
from ..facts.locks import with_facts, with_serves, with_stacks
from ..inputs.text import read_text
from ..model import Lock
from ..projects import source_entries
from ..solver.request import parse
from ..storage import atomic_write


def read(path: Path | str) -> tuple[Lock, ...]:
    """Read a lock of any tool, and add what today's catalogue knows of its packages."""
    locks = lockfile.loads(read_text(path, limit=lockfile.SIZE_LIMIT), str(path))
    # Another tool's lock has no machines, and does not state its stack.
    return tuple(with_facts(lock if lock.machines else with_stacks(lock)) for lock in locks)


def text_of(locks: Sequence[Lock], folder: Path) -> str:
    """Return the text of a lockfile that goes into `folder`."""
    return lockfile.dumps([with_serves(lock) for lock in locks], folder)


def of_environment(prefix: Path) -> tuple[Lock | None, list[str]]:
    """Return an environment's lock, and any warnings. A damaged lock gives None and a warning."""
    path = prefix / lockfile.LOCK_PATH
    try:
        return read(path)[0] if path.exists() else None, []
    except lockfile.NewerFormat:
        raise
    except Refusal as damaged:
        return None, [f"{damaged.message} What is installed is used instead."]


def changed_since(path: Path, lock: Lock) -> list[Difference]:
    """If `path` is an environment's own lock, return how that environment differs from it."""
    prefix = _environment_of(path)
    return differences.between(lock, read_installed(prefix)) if prefix else []


def staleness_warnings(path: Path, lock: Lock) -> list[str]:
    """Warn if `path` is an environment's own lock, and pip or another tool has changed that environment since."""
    prefix = _environment_of(path)
    try:
        changed = changed_since(path, lock)
    except Refusal as unreadable:
        return [f"{path} may be out of date. {unreadable.message}"]
    if not (prefix and changed):
        return []
    command = f"conda gpu-lock {prefixes.as_option(prefix)}"
    what = differences.in_words(changed)
    return [f"{path} is out of date. In its environment, {what}. To lock that as it stands: {command}"]


def _environment_of(path: Path) -> Path | None:
    parts = path.resolve().parts
    depth = len(lockfile.LOCK_PATH.parts)
    prefix = Path(*parts[:-depth])
    return prefix if parts[-depth:] == lockfile.LOCK_PATH.parts and (prefix / "conda-meta").is_dir() else None


def relock_command(name: str, lock: Lock, specs: Sequence[str], pip: Sequence[str]) -> str:
    """Return the command that locks all of a file's request again, with the `specs` and `pip` that solve here."""
    if not lock.machines:  # Another tool's lock has no request.
        return f"conda gpu-lock {request_as_typed(specs, pip)}"
    # Naming a framework drops the stored limits on Python and CUDA, so those are always repeated.
    others = parse(lock.request).of("other")
    unchanged = {item.text for item in others} | {source_entries.as_typed(item.entry) for item in others}
    typed = request_as_typed(*([text for text in texts if text not in unchanged] for texts in (specs, pip)))
    return f"conda gpu-lock {typed}".strip() + f" --from {as_typed([name])} -o local-conda-lock.yml"


def earlier(output: Path) -> dict[Path, tuple[Lock, ...]]:
    """Read what was written for this -o before: one file, or one for each group of machines."""
    paths = [
        *output.parent.glob(glob.escape(output.name)),
        *sorted(output.parent.glob(f"sm[0-9]*-{glob.escape(output.name)}")),
    ]
    return {path: read(path) for path in paths}


def names(output: Path, groups: Sequence[Sequence[Lock]]) -> list[Path]:
    """Name each group's file after its oldest card. That goes in front, since micromamba goes by the name's end."""
    if len(groups) == 1:
        return [output]
    oldest = [min(g.capability for lock in group for m in lock.machines for g in m.gpus) for group in groups]
    paths = []
    for position, card in enumerate(oldest):
        number = f"-{oldest[: position + 1].count(card)}" if oldest.count(card) > 1 else ""
        paths.append(output.with_name(f"sm{card.major}{card.minor}{number}-{output.name}"))
    return paths


def with_other_platforms(new: Sequence[Lock], earlier: Sequence[Lock]) -> list[Lock] | None:
    """Return the new locks with those that a file has for other platforms. None where those are of another request."""
    platforms = {lock.platform for lock in new}
    others = [lock for lock in earlier if lock.platform not in platforms]
    if not others:
        return list(new)
    origin = new[0].origin
    same = origin == others[0].origin if origin else _texts(new[0]) in map(_texts, earlier)
    if not (same and others[0].machines):
        return None
    return [*(replace(lock, origin=others[0].origin) for lock in new), *others]


def _texts(lock: Lock) -> object:
    return sorted(lock.request.specs), sorted(lock.request.pip)


def beside_downloads(lock: Lock, path: Path) -> list[Lock]:
    """Return what to write at `path`, in a folder that is being filled for `lock`. Empty where it is there already."""
    if not path.exists():
        return [lock]
    try:
        earlier = read(path)
    except Refusal:
        raise left_alone(path, "It is no lock that conda-gpu can read.", "--download-only") from None
    own = next((each for each in earlier if each.platform == lock.platform), None)
    if own and {package.filename for package in own.packages} == {package.filename for package in lock.packages}:
        return []
    whole = None if own else with_other_platforms([lock], earlier)
    if not whole:
        raise left_alone(path, "It locks other packages.", "--download-only")
    return whole


def left_alone(path: Path, why: str, option: str) -> Refusal:
    other = Alternative(f"Name another place with {option}, or move that file away.")
    return Refusal(Cause.BAD_INPUT, f"{path} exists, and is left as it is. {why}", [other])


def write(files: Mapping[Path, str]) -> None:
    """Write each file in one step, so that a failure leaves the earlier file whole."""
    for path, text in files.items():
        try:
            with atomic_write(path) as draft:
                draft.write_text(text, encoding="utf-8", newline="\n")
        except OSError as error:
            raise Refusal(Cause.BAD_INPUT, f"Cannot write {path}: {error.strerror}.") from None


def warnings(path: Path, lock: Lock) -> list[str]:
    found = []
    local = [
        package.name for package in lock.packages if package.url.startswith("file:") and not package.is_direct_source
    ]
    if local:
        found.append(
            f"{path.name} has a file: address for {len(local)} packages, such as {local[0]}. Elsewhere they install "
            "only if the same files are on that machine's own channels and index."
        )
    if lock.deferred or lock.variables or any(package.is_direct_source for package in lock.packages):
        found.append("conda-lock and micromamba leave out this lock's source requirements and variables.")
    if not path.name.endswith(("-lock.yml", "-lock.yaml")):
        found.append(f"micromamba makes an empty environment of {path.name}: it needs a name that ends in -lock.yml.")
    return found
