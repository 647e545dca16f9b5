"""Declares the formats of the files in `data/`, and checks each file as it is loaded."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from ..catalogue.tables import parse_toml
from ..errors import Cause
from ..model import Severity

DATA = Path(__file__).parent / "data"

_Model = TypeVar("_Model")


class SignatureRow(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[signature]]` table. docs/catalogue.md describes the keys."""

    id: str
    examples: tuple[str, ...]
    match: tuple[str, ...] = ()
    not_found: str | None = None
    cause: Cause | None = None
    guesses: tuple[str, ...] = ()
    severity: Severity = "error"
    message: str = ""
    fix: str | None = None
    needs: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    symptom: bool = False
    topic: str = ""
    explains: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (self.match or self.not_found):
            raise ValueError(f"{self.id} needs `match` or `not_found`")
        if self.cause and self.guesses:
            raise ValueError(f"{self.id} has both `cause` and `guesses`")
        if (self.cause or self.guesses) and not self.message:
            raise ValueError(f"{self.id} needs a `message`")


class SignatureFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One file in `signatures/`."""

    signature: tuple[SignatureRow, ...]


class GuessRow(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[guess.NAME]` table."""

    cause: Cause
    message: str
    fix: str | None = None
    needs: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    first_if: tuple[str, ...] = ()


class Causes(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The contents of `causes.toml`."""

    #: The default fix for each cause. Findings are reported in the order of these keys.
    fix: dict[Cause, str]
    #: The explanations that an ambiguous signature can list, by name.
    guess: dict[str, GuessRow]


class Wordings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The contents of `wordings.toml`."""

    #: The phrases with which programs say that a file is missing.
    not_found: tuple[str, ...]
    #: For some kinds of fact, substrings of which every value contains at least one.
    marks: dict[str, tuple[str, ...]]
    #: The regular expression for each kind of fact.
    kinds: dict[str, str]


def load(path: Path, model: type[_Model]) -> _Model:
    """Read a TOML file into `model`. Raises ValueError, which names the file, if the contents do not fit."""
    try:
        return msgspec.convert(parse_toml(path.read_text(encoding="utf-8")), model)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{path.name}: {error}") from None


@cache
def causes() -> Causes:
    return load(DATA / "causes.toml", Causes)


@cache
def wordings() -> Wordings:
    return load(DATA / "wordings.toml", Wordings)


def signature_rows() -> list[SignatureRow]:
    """Return the rows of all signature files, in the order of the files' names."""
    files = sorted((DATA / "signatures").glob("*.toml"))
    return [row for file in files for row in load(file, SignatureFile).signature]
