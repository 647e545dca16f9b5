"""Builds signatures from the data files. A signature is a known message, and what it means."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache

from ..errors import Cause
from ..model import Severity
from .phrases import Phrase, expand_choices
from .schema import SignatureRow, causes, signature_rows, wordings


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    """What a message in a log may mean, and the conditions under which it means that."""

    cause: Cause | None
    message: str
    fix: str
    #: The signatures, causes and deductions that the log must show. An entry `a|b` accepts either.
    needs: Sequence[str]
    #: The signatures, causes and deductions that rule this explanation out.
    unless: Sequence[str]

    def applies(self, evidence: Set[str]) -> bool:
        """Tell whether the conditions hold. `evidence` names the signatures, causes and deductions of the log."""
        if not evidence.isdisjoint(self.unless):
            return False
        return all(evidence & set(need.split("|")) for need in self.needs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Guess(Explanation):
    """One possible cause of an ambiguous message."""

    name: str
    #: Any of this evidence ranks the guess ahead of the others.
    first_if: Sequence[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Signature(Explanation):
    """A known message.

    A signature with no cause and no guesses is a clue. A clue is never reported, but others use its id and its facts.
    """

    id: str
    phrases: Sequence[Phrase]
    examples: Sequence[str]
    severity: Severity
    guesses: Sequence[Guess]
    #: A symptom follows from almost any failure, so it is reported only if the log shows no other error.
    symptom: bool
    #: When several signatures have the same cause and topic, only the first is reported.
    topic: str
    #: The signatures that may follow from this one, and are reported after it whatever their causes.
    explains: Sequence[str]


@cache
def signatures() -> tuple[Signature, ...]:
    """Return all signatures in the order of their files, which runs from specific to vague."""
    return tuple(_signature(row) for row in signature_rows())


def _signature(row: SignatureRow) -> Signature:
    return Signature(
        id=row.id,
        cause=row.cause,
        message=row.message,
        fix=row.fix or _default_fix(row),
        needs=row.needs,
        unless=row.unless,
        phrases=_phrases(row),
        examples=row.examples,
        severity=row.severity,
        guesses=[_guess(name) for name in row.guesses],
        symptom=row.symptom,
        topic=row.topic,
        explains=row.explains,
    )


def _default_fix(row: SignatureRow) -> str:
    if row.cause is None:
        return ""
    if row.severity == "info":
        return "Nothing to do."
    return causes().fix[row.cause]


def _phrases(row: SignatureRow) -> list[Phrase]:
    templates = list(row.match)
    if row.not_found:
        placeholder = f"{{library:{row.not_found}}}"
        templates += [template.replace("{library}", placeholder) for template in wordings().not_found]
    finds_culprit = any(name in f"{row.message}{row.fix}" for name in ("{culprit}", "{culprit_arguments}"))
    texts = [text for template in templates for text in expand_choices(template)]
    return [Phrase(text, wordings().kinds, finds_culprit=finds_culprit) for text in texts]


def _guess(name: str) -> Guess:
    row = causes().guess[name]
    return Guess(
        name=name,
        cause=row.cause,
        message=row.message,
        fix=row.fix or causes().fix[row.cause],
        needs=row.needs,
        unless=row.unless,
        first_if=row.first_if,
    )
