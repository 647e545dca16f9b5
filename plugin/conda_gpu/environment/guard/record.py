"""The guard on disk: the environment's record, and the files that bind conda, mamba and pip."""

from __future__ import annotations

import configparser
import hashlib
import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from conda import CondaError
from conda.models.match_spec import MatchSpec

from ...catalogue.ranges import ANY, NONE, both, overlap
from ...errors import Cause, Refusal
from ...lockfile import LOCK_PATH
from ...model import Lock
from ...storage import drafted
from .holds import Hold, conda_holds, pip_constraints

FORMAT = 1
RECORD_PATH = LOCK_PATH.with_name("record.json")
CONSTRAINTS_PATH = LOCK_PATH.with_name("constraints.txt")
#: Bytes.
RECORD_LIMIT = 1 << 20

# mamba takes no comments in that file, so the block's ends are bans on packages that do not exist.
_BEGIN, _END = "conda-gpu-pins-begin <0a0", "conda-gpu-pins-end <0a0"
_BLOCK = re.compile(rf"^{_BEGIN}$.*?^{_END}$\n?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Record:
    """What the guard needs, so that a plain conda command reads neither the lock nor the driver."""

    #: The name of each framework, as a spec.
    frameworks: tuple[str, ...]
    holds: tuple[Hold, ...]
    windows: bool
    lock_sha256: str


def install(prefix: Path, lock: Lock) -> None:
    names = tuple(stack.name for stack in lock.stacks)
    record = Record(names, tuple(conda_holds(lock)), lock.platform.startswith("win-"), _lock_digest(prefix))
    _write(prefix / RECORD_PATH, json.dumps({"format": FORMAT, **asdict(record)}, indent=1) + "\n")
    _write(prefix / CONSTRAINTS_PATH, "".join(f"{line}\n" for line in pip_constraints(lock)))
    bind(prefix, record)


def lift(prefix: Path) -> None:
    _pin(prefix, ())
    for name in ("pip.conf", "pip.ini"):
        _point_pip(prefix / name, None)
    for path in (RECORD_PATH, CONSTRAINTS_PATH):
        (prefix / path).unlink(missing_ok=True)


def read(prefix: Path) -> Record | None:
    """None for an environment with no guard. Raises Refusal for a record that is damaged or of a newer format."""
    path = prefix / RECORD_PATH
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(RECORD_LIMIT))
        if document["format"] > FORMAT:
            raise Refusal(Cause.BAD_INPUT, f"{path} is of a newer format. Update conda-gpu.")
        holds = tuple(Hold(**hold) for hold in document["holds"])
        for hold in holds:
            spec_of(hold)
        return Record(tuple(document["frameworks"]), holds, document["windows"], document["lock_sha256"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except Refusal:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError, CondaError):
        raise Refusal(Cause.BAD_INPUT, f"{path} is damaged.") from None


def lock_is_intact(prefix: Path, record: Record) -> bool:
    return _lock_digest(prefix) == record.lock_sha256


def bind(prefix: Path, record: Record) -> None:
    """Brings the pins and pip's setting up to date: a clone lacks the one, and has a stale path in the other."""
    _pin(prefix, record.holds)
    _point_pip(prefix / ("pip.ini" if record.windows else "pip.conf"), prefix / CONSTRAINTS_PATH)


def spec_of(hold: Hold) -> MatchSpec:
    return MatchSpec(name=hold.name, version=hold.versions, **({"build": hold.build} if hold.build else {}))


def pinned_names(prefix: Path) -> set[str]:
    return {
        line.split()[0] for block in _BLOCK.findall(_text(prefix / "conda-meta/pinned")) for line in block.splitlines()
    }


def user_pins(prefix: Path) -> list[MatchSpec]:
    pins = []
    for line in map(str.strip, _BLOCK.sub("", _text(prefix / "conda-meta/pinned")).splitlines()):
        with suppress(CondaError):  # conda reports a bad line itself.
            pins += [MatchSpec(line)] if line and not line.startswith("#") else []
    return pins


def _pin(prefix: Path, holds: Sequence[Hold]) -> None:
    """Our block comes last and repeats the user's limit on a name, because conda keeps only a name's last line."""
    path = prefix / "conda-meta/pinned"
    theirs = {pin.name: pin for pin in user_pins(prefix)}
    lines = []
    for hold in (hold for hold in holds if hold.versions != ANY):
        versions, build = hold.versions, hold.build
        if (pin := theirs.get(hold.name)) and versions != NONE:
            # A bare name holds a package where it is, which is stricter than we are.
            if pin.is_name_only_spec or not overlap(versions := both(versions, str(pin.version or ANY))):
                continue
            build = build or pin.get_raw_value("build")
        lines.append(" ".join(filter(None, [hold.name, versions, build])))
    text = _BLOCK.sub("", _text(path))
    text += "\n" * bool(text and not text.endswith("\n"))
    _write(path, text + ("\n".join([_BEGIN, *lines, _END, ""]) if lines else ""))


def _point_pip(path: Path, constraints: Path | None) -> None:
    """Sets, or with None takes out, our entry among the constraint files of the environment's own pip."""
    settings = configparser.RawConfigParser()
    with suppress(configparser.Error):  # pip reports a bad file itself.
        settings.read_string(_text(path))
        before = settings.get("install", "constraint", fallback="").split()
        entries = [entry for entry in before if not entry.replace("\\", "/").endswith(str(CONSTRAINTS_PATH))]
        if constraints:
            # pip splits the value at spaces, and reads the file in the locale's encoding.
            plain = str(constraints).isascii() and len(str(constraints).split()) == 1
            entries.append(str(constraints) if plain else constraints.as_uri())
        if entries == before:
            return
        settings.read_dict({"install": {"constraint": " ".join(entries)}})
        if not entries:
            settings.remove_option("install", "constraint")
        text = io.StringIO()
        settings.write(text)
        _write(path, text.getvalue() if any(map(len, settings.values())) else "")


def _lock_digest(prefix: Path) -> str:
    return hashlib.sha256(_text(prefix / LOCK_PATH).encode(errors="replace")).hexdigest()


def _text(path: Path) -> str:
    """Bytes that are not UTF-8 are carried through unchanged."""
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except FileNotFoundError:
        return ""


def _write(path: Path, text: str) -> None:
    """In one step, and only on a change. An empty text removes the file."""
    if not text:
        path.unlink(missing_ok=True)
    elif text != _text(path):
        with drafted(path) as draft:
            draft.write_text(text, encoding="utf-8", errors="surrogateescape")
